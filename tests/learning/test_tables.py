import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines import tables
from pipelines.errors import InputError
from pipelines.tables import YES_NO, read_table, write_table

CLEAN = "id,label,volume_ml\n007,yes,1234.5\n008,no,-0.25\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("expect", [(), ("id", "label")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "id;label;volume_ml\n007;yes;1.234,5\n008;no;−0,25\n",
        "id;label;volume_ml\n007;yes;1\u00a0234,5\n008;no;-0,25\n",
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("id,label,volume_ml", "ID , Label,Volume (mL)").replace("yes", "YES."),
        CLEAN.replace("yes", "1.0"),
        "Label,,\n,,\n# A remark\n" + CLEAN,
        "Exported by,the registry\n" + CLEAN,
        CLEAN + "Total,,1234.25\n",
        CLEAN.replace("008", "id,label,volume_ml\n008"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text, expect):
    table = read(text, expect=expect)
    assert table.text("id") == ["007", "008"]
    assert table.choices("label", YES_NO) == [True, False]
    assert table.is_numeric("volume_ml")
    assert table.numbers("volume_ml").tolist() == [1234.5, -0.25]


@pytest.mark.parametrize(
    "text",
    [
        "name,label\nLee,ALT\nSum,lipoma\n",
        "name,label\nLee,0\nKim,1\nSUM,1\n",
        "name,label,age\nLee,0,20\nKim,1,25\nSum,1,45\n",
        "name,label,age\nLee,ALT,20\nKim,ALT,25\nTotal,,50\n",
        "name,label\nLee,ALT\nSum,\n",
        "name\nLee\nSum\n",
        "name,age\nSum,0\n",
    ],
)
def test_a_last_row_named_sum_is_a_case(read, text, caplog):
    table = read(text, expect=["name"])
    assert len(table) == text.count("\n") - 1 and not table.left_out and not caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "id,label,ml\na,x,1\nb,y,2\nc,y,4\nTotal:,,7\n",
        "id,label\na,x\nb,y\nc,y\nTOTAL,3\n",
        "id;ml\na;1,5\nb;2\nc;4\nSum;7,5\n",
        "id,ml\na,1\nb,2\nc,4\n# d\n",
    ],
)
def test_totals_and_comments_are_left_out_with_a_word(read, text, caplog):
    table = read(text, expect=["id"])
    assert table.text("id") == ["a", "b", "c"]
    (sentence,) = table.left_out
    assert sentence.startswith("Line 5 is left out") and sentence in caplog.text


def test_expected_names_find_the_header_of_a_single_column(read):
    assert read("Cases of 2024\naccession\nA1\n", expect=["accession"]).text("accession") == ["A1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;x\n1;1,234\n2;5\n", "line 2, column 'x': '1,234' could be a decimal or a thousand"),
        ("a;x\n1,5;1.234\n2,5;5\n", "line 2, column 'x': '1.234' could be a decimal"),
        ("a,x\n\n1,2\n2,inf\n", "line 4, column 'x': 'inf' is not a number"),
        ("a,x\n1,1_000\n", "'1_000' is not a number"),
        ("a,x\n1,\n2,3\n", "line 2, column 'x': the cell is empty"),
        ("a,x\n1,2\n1,2\n3,4,5\n", "line 4: 3 cells under a header of 2"),
        ("a,b,x\n1,2,3\n1,2,3\n4,5", "line 4: 2 cells under a header of 3"),
        ('a,x\n1,2\n"3,4\n5,6\n', "line 3: check its quote marks"),
        ("x,x\n1,2\n", "2 columns named 'x'"),
        ("a,b\n1,2\n", "no column named 'x'"),
        ("a,x\n", "no rows"),
        ("\n", "is empty"),
        ("a,x\nü,2\n".encode("cp1252"), "not UTF-8"),
        ("a,x\n1,2\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_by_line_and_value(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).numbers("x")


def test_other_cells_settle_an_ambiguous_decimal_comma(read):
    assert read("a;x\n0,5;1,234\n").numbers("x").tolist() == [1.234]


@pytest.mark.parametrize("cell", ["12 ml", "(12.5)", "12-", "12%"])
def test_a_column_of_dressed_numbers_is_refused_not_overlooked(read, cell):
    table = read(f"date,x\n31.01.2024,{cell}\n")
    assert table.is_numeric("x") and not table.is_numeric("date")
    with pytest.raises(InputError, match="is not a number"):
        table.numbers("x")


def test_missing_values_and_phantom_marks(read):
    table = read("x,coread_phantom\nNA,1\n,0\n2,\n")
    assert np.isnan(table.numbers("x", missing_ok=True)).tolist() == [True, True, False]
    assert table.phantom_rows().tolist() == [True, False, False]
    assert not read(CLEAN).phantom_rows().any()


def test_a_table_past_the_limits_is_refused_however_well_it_packs(tmp_path, read, monkeypatch):
    with pytest.raises(InputError, match="too large"):
        read("x" * 3_000_000)
    monkeypatch.setattr(tables, "MAX_CHARACTERS", 100_000)
    (path := tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000))
    with pytest.raises(InputError, match="too large"):
        read_table(path)
    path.write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(InputError, match="not a readable CSV"):
        read_table(path)


def test_written_text_is_never_a_formula_and_reads_back_as_it_was(tmp_path):
    texts = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "-12.5", "'quoted"]
    write_table(path := tmp_path / "out.csv", ["=id", "n"], [(text, -1.5) for text in texts])
    starts = [line[0] for line in path.read_text().splitlines()]
    assert starts == ["'"] * 5 + ["-", "'"]
    assert read_table(path).text("'=id") == texts


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text(CLEAN)
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["x"], ([1 / n] for n in (1, 0)))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == CLEAN


@given(
    st.lists(
        st.tuples(
            st.text('ab;|,"\n=é1', min_size=1).map(lambda text: f"x{text}x"),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    )
)
def test_any_table_survives_writing_and_reading(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "rows.csv.gz"
    write_table(path, ["name", "value"], rows)
    table = read_table(path, expect=["name"])
    assert list(zip(table.text("name"), table.numbers("value"), strict=True)) == rows
