"""Lesions that a reader has marked, on either visit or in the prior's report."""

from dataclasses import replace

import numpy as np
import pytest

from pipelines.cno.anatomy import ScanConditions
from pipelines.cno.phantom import position_mm
from pipelines.cno.pipeline import Cno
from pipelines.contract import Prior
from tests.support.cno import A, changes, knee, marked, measured, request_for, run, write_scans

LOW = replace(A, centre_mm=(0.0, 0.0, -42.0))


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Lesion A, then A with a new one, then neither. The seeds are 1, 2 and 3."""
    return write_scans(tmp_path_factory.mktemp("knee"), knee(1, [A]), knee(2, [A, LOW]), knee(3))


@pytest.mark.parametrize("caliper", [True, False])
def test_marks_say_which_lesions_to_follow(tmp_path, visits, caliper):
    findings = run(marked(tmp_path, visits[1], 2, caliper=caliper), visits[0])
    assert (findings.conclusion, changes(findings)) == ("stable", [("right", "unchanged")])
    (region,) = findings.as_json()["regions"]
    assert region["origin"] == ("semiautomatic" if caliper else "manual")
    assert set(region["intervals"]) == ({"volume_ml", "prior_volume_ml"} if caliper else set())
    assert "Not marked, and so not counted: signal rose in 1 place" in findings.summary


def test_the_monitors_preview_is_the_outline_that_is_reported(tmp_path, visits):
    study = marked(tmp_path, visits[0], 1)
    (placed,) = Cno().select(request_for(study)).inputs.marks.marks
    preview = Cno().outline_caliper(placed.mark.points_mm, study.stacks[0].load())
    assert preview.volume_ml == run(study).regions[0].mask.volume_ml > 1


def test_a_different_drawing_is_no_change(tmp_path, visits):
    first = marked(tmp_path, visits[0], 1, caliper=False, scale=0.7)
    findings = run(marked(tmp_path, visits[1], 2, caliper=False), first)
    assert changes(findings) == [("right", "unchanged")]
    assert "The prior's own outline held" in findings.regions[0].notes[-1]


@pytest.mark.parametrize("change", [{"volume_ml": 8.0}, {"ratio": 3.6}])
def test_growth_and_brightening(tmp_path, change):
    first, second = write_scans(tmp_path, knee(1, [A]), knee(2, [replace(A, **change)]))
    first = marked(tmp_path, first, 1)
    assert changes(run(second, first)) == [("right", "larger or brighter")]
    assert changes(run(first, second)) == [("right", "smaller or fainter")]


def test_a_mark_where_the_lesion_was_shows_that_it_has_gone(tmp_path, visits):
    healed = marked(tmp_path, visits[2], 3, scale=0.5)
    findings = run(healed, visits[0])
    values = measured(findings.regions[0])
    assert findings.conclusion == "improved" and values["volume_ml"] < values["prior_volume_ml"] / 5


def test_a_lesion_in_anatomy_covered_once_is_not_called_stable(tmp_path):
    high = replace(A, centre_mm=(0.0, 0.0, 110.0))
    first, second = write_scans(tmp_path, knee(1, [high], level_mm=0), knee(2, [high], level_mm=50))
    second = marked(tmp_path, second, 2, high)
    findings = run(second, first)
    assert (findings.conclusion, changes(findings)) == (
        "indeterminate",
        [("right", "not assessed")],
    )
    assert any("not covered twice" in note for note in findings.notes)
    assert run(first, second).conclusion == "indeterminate"


@pytest.mark.parametrize("was_marked", [True, False])
def test_findings_of_release_0_1_1_serve_as_a_prior(visits, was_marked):
    centre_mm = np.round(position_mm(A, ScanConditions(seed=1)), 1).tolist()
    region = {
        "label": "Lesion 4",
        "tracking_uid": "2.25.4",
        "series_uid": visits[0].stacks[0].series_uid,
        "measurements": {"volume_ml": 2.9, "signal_ratio": 2.0},
        "details": {"centre_mm": centre_mm, "radius_mm": 8.8, "marked": was_marked},
    }
    prior = Prior(visits[0], {"regions": [region], "details": {"next_lesion_number": 5}})
    (gone,) = run(visits[2], prior).regions
    assert (gone.tracking_uid, measured(gone)["volume_ml"]) == ("2.25.4", 0)
    # That release listed fluid and discs too, so its own finds are not taken for oedema.
    assert gone.label == ("Lesion 4" if was_marked else "Signal change 4")
    assert (gone.site is not None) == was_marked
