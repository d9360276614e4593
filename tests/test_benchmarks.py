import pytest

from benchmarks.__main__ import topics
from benchmarks.harness import Row
from benchmarks.tables import PAGE, table_line, with_table


@pytest.mark.parametrize("topic", topics())
def test_the_docs_have_a_place_for_each_topic(topic):
    assert "| new |" in with_table(PAGE.read_text("utf-8"), topic, ["| new |"])


def test_writing_replaces_one_table_and_leaves_the_rest():
    other = "<!-- ab -->\n| kept |\n<!-- /ab -->\n"
    page = f"Before\n<!-- a -->\n| old |\n<!-- /a -->\nAfter\n{other}"
    line = table_line(Row(what=r"a\1", ours=0.5, peer_name="It", peer=2194))
    assert line == r"| a\1 | 0.5 s | It: 2190 s | 4388.0× |  |"
    wanted = f"Before\n<!-- a -->\n\n{line}\n\n<!-- /a -->\nAfter\n{other}"
    assert with_table(page, "a", [line]) == wanted == with_table(wanted, "a", [line])
    with pytest.raises(LookupError, match="<!-- b -->"):
        with_table(page, "b", [line])
