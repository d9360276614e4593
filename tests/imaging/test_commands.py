import json

from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind
from pipelines.registry import pipeline_names
from pipelines.tables import read_table
from testbed.cli import coread
from tests.support.imaging import image, write


def test_inspect_as_json_with_a_sites_override(tmp_path):
    folder, config = tmp_path / "study", tmp_path / "coread.toml"
    write(folder, *(image(Kind.DWI, b_value=b) for b in (50, 800)))
    write(folder, number=2, description="Sekvens 7")
    (folder / "notes.txt").write_text("not an image at all")
    config.write_text('[[series_kinds]]\ndescription = "sekvens"\nkind = "stir"\n')
    done = coread("inspect", folder, "--json", "--pixels", "--config", config, cwd=tmp_path)
    rows = json.loads(done.stdout)
    assert [(row["kind"], row["b_value"], row["slices"]) for row in rows] == [
        ("dwi", 50, 4),
        ("dwi", 800, 4),
        ("stir", None, 4),
    ]
    assert rows[0]["series_uid"] == rows[1]["series_uid"] != rows[2]["series_uid"]
    assert rows[0]["value_range"] == [100, 100]
    assert "notes.txt: Not a DICOM file" in done.stderr


def test_inspect_answers_why_a_study_was_not_analysed(tmp_path):
    write(tmp_path, image(Kind.T2), description="T2 \a\x1b[2J")[2].unlink()
    write(tmp_path, number=2, description="localizer")
    shown = coread("inspect", tmp_path, cwd=tmp_path).stdout
    for expected in ("missing slices after: 2", "A localiser", "No pipeline wants this study"):
        assert expected in shown
    assert all(f"if sent to COREAD_{name.upper()}: " in shown for name in pipeline_names())
    assert "\x1b" not in shown
    assert "PHANTOM-1" not in shown


def test_inspect_fails_where_there_is_no_study(tmp_path):
    done = coread("inspect", tmp_path, check=False, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "coread inspect: No DICOM study was found\n")


def test_phantom_writes_cases_truth_and_a_sheet(tmp_path):
    coread("phantom", "alt", "--out", tmp_path, "--seed", 5, "--count", 2)
    truth, sheet = (
        json.loads((tmp_path / "truth.json").read_text()),
        read_table(tmp_path / "cases.csv"),
    )
    assert [case["seed"] for case in truth] == [5, 6]
    assert sheet.text("label") == [case["label"] for case in truth]
    studies = [read_study([folder]) for folder in sheet.paths("study")]
    assert all(study.is_phantom for study in studies)
    assert studies[0].patient.id != studies[1].patient.id
