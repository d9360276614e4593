import shutil
from importlib import import_module

import pytest

from validation.figures import SARCOMAS, DataSet, Figure, Used, median, share, single
from validation.page import ROOT, Page, row_of, table


def test_the_page_holds_the_kept_results_of_every_study():
    page = Page()
    assert sorted(path.stem for path in ROOT.glob("validation/results/*")) == page.studies()
    assert page.path.read_text() == page.text(), "run python -m validation --page"


@pytest.mark.parametrize("study", Page().studies())
def test_each_study_can_be_loaded(study):
    assert callable(import_module(f"validation.studies.{study}").run)


def test_a_new_study_adds_its_rows_in_their_places_and_changes_no_others(tmp_path):
    shutil.copytree(ROOT / "validation", tmp_path / "validation")
    (tmp_path / "docs").mkdir()
    page = Page(tmp_path)
    before = page.text()
    (tmp_path / "validation/studies/new.py").write_text('"""A new one.\n\nIts method."""')
    painted = DataSet("Painted", is_phantom=True)
    for right in (2, 9):
        page.record(
            "new",
            [
                Figure("Simulated", share([1] * 20), painted, 20, Used.YES),
                Figure("Found", share([1] * right + [0]), SARCOMAS, 10, Used.NO, ".0%"),
            ],
        )
        page.write()
    after = page.path.read_text()
    real, phantoms = after.split("\n## Phantoms\n")
    assert "### A new one\n\nStudy `new`. Its method." in real and after.count("| Found |") == 1
    assert "| **Sarcomas, unseen, n=10** | |\n|---|---|\n| Found | 90% (55% to 100%) |" in real
    assert "| **Painted, seen, n=20** | |\n| Simulated | 1.00 (0.83 to 1.00) |" in phantoms
    assert "| Simulated |" not in real
    assert set(before.splitlines()) <= set(after.splitlines())


def test_a_row_gives_its_patients_where_they_differ_from_its_headings():
    figures = [Figure(f"Of {n}", single(1), SARCOMAS, n, Used.PARTLY) for n in (6, 18, 18)]
    heading, _, *rows = table(map(row_of, figures)).splitlines()
    assert heading == "| **Sarcomas, partly seen, n=18** | |"
    assert rows == ["| Of 6 | 1.00, n=6 |", "| Of 18 | 1.00 |", "| Of 18 | 1.00 |"]


def test_a_medians_interval_is_the_tabulated_one():
    assert f"{median(range(1, 21)):.1f}" == "10.5 (6.0 to 15.0)"
    assert f"{median(range(1, 6)):.1f}" == "3.0"


def test_the_page_gives_what_a_study_measures_now(data):
    rows = map(row_of, import_module("validation.studies.habitat_maps").run())
    text = Page().path.read_text()
    assert [f"| {row['what']} | {row['value']} |" in text for row in rows] == [True] * 3
