import json
import os

import pytest

from testbed.cli import coread
from tests.support.toy import Case


@pytest.fixture
def analyze(toys, tmp_path):
    def run(*arguments, check=True):
        out = tmp_path / "out"
        done = coread("analyze", *arguments, "--out", out, env=os.environ | toys, check=check)
        findings = out / "findings.json"
        return done, json.loads(findings.read_text()) if findings.exists() else None

    return run


def test_an_outlined_mri_is_measured_without_an_ask(data, analyze, tmp_path):
    _, (entry,) = analyze(data / "sarcoma-thigh")
    assert (entry["pipeline"], entry["status"], entry["model"]) == ("alt", "done", None)
    assert entry["regions"][0]["measurements"]["volume_ml"] == pytest.approx(365, rel=0.02)
    assert sorted(path.name for path in (tmp_path / "out").glob("*.dcm")) == entry["files"]
    assert len(entry["files"]) == 3


def test_an_unwanted_study_and_a_stray_file_are_explained(analyze, tmp_path):
    case = Case(tmp_path / "in")
    (case.images / "notes.txt").write_text("not DICOM")
    done, findings = analyze(case.images)
    assert findings == []
    assert "nobody asked" in done.stdout
    assert "notes.txt" in done.stderr


def test_an_ask_with_no_mark_is_answered(analyze, tmp_path):
    _, (entry,) = analyze(Case(tmp_path / "in").images, "--pipeline", "volume")
    assert (entry["status"], len(entry["files"])) == ("declined", 2)
    assert "caliper" in entry["advice"]


def test_the_latest_study_is_reported_against_the_one_before(analyze, tmp_path):
    cases = [Case(tmp_path / "in" / str(year), year=year) for year in (2024, 2026, 2025)]
    _, (entry,) = analyze(tmp_path / "in", "--pipeline", "follow")
    assert (entry["study_uid"], entry["prior_study_uid"]) == (cases[1].uid, cases[2].uid)


def test_patients_analysed_side_by_side_give_the_same_findings(analyze, tmp_path):
    for patient, years in (("A", (2020, 2026)), ("B", (2021, 2024)), ("C", (2025,))):
        for year in years:
            Case(tmp_path / "in" / f"{patient}{year}", patient, year=year)
    found = []
    for workers in (1, 3):
        (config := tmp_path / "coread.toml").write_text(f"[work]\nworkers = {workers}")
        found.append(analyze(tmp_path / "in", "--pipeline", "follow", "--config", config)[1])
    assert [bool(entry["prior_study_uid"]) for entry in found[0]] == [True, False, True]
    assert found[0] == found[1]


def test_one_failure_costs_no_other_study(analyze, tmp_path):
    for description in ("raise", "fine"):
        Case(tmp_path / "in" / description, description, description=description).outline()
    done, findings = analyze(tmp_path / "in", "--pipeline", "unruly", check=False)
    assert done.returncode == 1
    assert sorted(entry["status"] for entry in findings) == ["done", "failed"]


def test_a_process_that_dies_ends_the_command_with_the_cause(analyze, tmp_path):
    for description in ("die", "fine"):
        Case(tmp_path / "in" / description, description, description=description).outline()
    (config := tmp_path / "coread.toml").write_text("[work]\nworkers = 2")
    done, _ = analyze(tmp_path / "in", "--pipeline", "unruly", "--config", config, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "killed" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["missing"], "No such file"), (["."], "No DICOM"), ([".", "--pipeline", "lung"], "'lung'")],
)
def test_bad_input_gets_one_line(analyze, tmp_path, arguments, cause):
    done, _ = analyze(tmp_path / arguments[0], *arguments[1:], check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr
