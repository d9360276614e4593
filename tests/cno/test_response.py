import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pipelines.cno.anatomy import MARROW, ScanConditions
from pipelines.cno.method.response import change_of
from pipelines.cno.phantom import position_mm, study_of
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image
from tests.support.cno import A, B, changes, knee, marked, measured, run, write_scans


@pytest.fixture(scope="module")
def course(child):
    """Lesion A is marked at the first visit only, and B never."""
    (first, second, third), visits, folder = child
    first = marked(folder, first, visits[0])
    baseline = run(first)
    follow_up = run(second, first, baseline)
    return baseline, follow_up, run(third, second, follow_up)


def test_a_course_of_three_visits(course):
    assert [findings.conclusion for findings in course] == [None, "worse", "improved"]
    assert changes(course[0]) == [("right", None)]
    assert changes(course[1]) == [("left", "new"), ("right", "unchanged")]
    assert changes(course[2]) == [("right", "resolved")]
    assert len({(one.regions[0].label, one.regions[0].tracking_uid) for one in course}) == 1


def test_only_what_was_marked_is_coded_as_marrow_oedema(course):
    lesion, change = course[1].regions
    assert (lesion.finding.meaning, lesion.site.meaning) == ("Edema", "Bone marrow")
    assert (change.label, change.finding.meaning, change.site) == (
        "Signal change 2",
        "Signal change",
        None,
    )


def test_lesions_are_measured_where_they_are(course, child):
    visit = child[1][1]
    for region in course[1].regions:
        truth, values = {"right": A, "left": B}[region.side], measured(region)
        assert np.linalg.norm(region.details["centre_mm"] - np.array(position_mm(truth, visit))) < 3
        assert values["volume_ml"] == pytest.approx(truth.volume_ml * visit.growth**3, rel=0.4)
        assert values["signal_ratio"] == pytest.approx(truth.ratio * MARROW, rel=0.25)


def test_veins_under_the_skin_are_not_failed_fat_suppression(course):
    assert not any("Fat suppression" in note for one in course for note in one.notes)


def test_totals_add_up_for_the_patient_and_each_station(course):
    baseline, follow_up, last = (one.details["totals"] for one in course)
    lesion, change = (measured(one) for one in course[1].regions)
    assert follow_up["oedema_ml"] == lesion["volume_ml"]
    assert follow_up["prior_oedema_ml"] == baseline["oedema_ml"]
    assert follow_up["signal_gain_ml"] == change["volume_ml"]
    assert last["oedema_change_ml"] == pytest.approx(-follow_up["oedema_ml"], rel=0.01)
    stations = [one["totals"] for one in course[1].details["stations"]]
    assert sum(one["oedema_ml"] or 0 for one in stations) == follow_up["oedema_ml"]
    assert "Marked oedema totals 0 mL, from" in course[2].report_text


def test_the_report_names_the_prior_its_evidence_and_each_station(course):
    findings = course[1]
    assert "2025-07-01" in findings.summary and findings.details["prior_date"] == "2025-07-01"
    assert findings.model.provenance == "rule"
    assert "not validated on CNO patients" in findings.model.sentence
    assert [one["conclusion"] for one in findings.details["stations"]] == ["stable", "worse"]
    before, after = findings.key_images[0].panels[2:]
    assert not before.overlays and after.overlays and before.window == after.window


volumes_ml, ratios = st.floats(1, 200), st.floats(1, 6)


@given(volumes_ml, ratios, volumes_ml, ratios)
def test_the_word_follows_the_numbers(before_ml, before_ratio, now_ml, now_ratio):
    word = change_of((before_ml, before_ratio), (now_ml, now_ratio))
    if word == "unchanged":
        assert 0.74 < now_ml / before_ml < 1.34 and 0.79 < now_ratio / before_ratio < 1.26
    elif word == "larger or brighter":
        assert now_ml > before_ml or now_ratio > before_ratio
    else:
        assert word == "smaller or fainter" and (now_ml < before_ml or now_ratio < before_ratio)


def test_swapping_the_visits_flips_the_answer(child):
    first, second, _ = child[0]
    findings = run(first, second)
    assert findings.conclusion == "improved"
    assert changes(findings) == [("left", "resolved")]


def test_a_new_lesion_outweighs_one_that_resolved(child):
    first, _, third = child[0]
    findings = run(third, first)
    assert findings.conclusion == "worse"
    assert changes(findings) == [("left", "new"), ("right", "resolved")]
    assert "The change is mixed" in findings.summary


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_any_plane(tmp_path, plane):
    small = replace(A, volume_ml=2.0)
    volumes = (knee(seed, oedema, plane=plane) for seed, oedema in enumerate([(), (), (small,)]))
    first, again, ill = write_scans(tmp_path, *volumes, kind=Kind.T2, fat_suppressed=True)
    assert run(again, first).conclusion == "stable"
    assert changes(run(ill, first)) == [("right", "new")]


def test_an_effusion_and_failed_fat_suppression_are_not_disease(tmp_path):
    after = knee(4, effusion_mm=4, failed_suppression=True)
    findings = run(*reversed(write_scans(tmp_path, knee(1, effusion_mm=0.5), after)))
    assert findings.conclusion == "stable"
    assert re.search(
        r"under 2 mL, or under \d+% of muscle's signal, can be missed", findings.summary
    )
    assert any("Fat suppression" in note for note in findings.notes)


def test_a_lesion_is_compared_when_it_falls_in_another_station(tmp_path):
    high = replace(A, centre_mm=(0.0, 0.0, 95.0))
    studies = [
        study_of(1, seed).write(
            tmp_path, [Image(knee(seed, oedema, level_mm=at), Kind.STIR) for at in levels_mm]
        )
        for seed, oedema, levels_mm in ((0, [], (140, -20)), (1, [high], (200, 40)))
    ]
    assert changes(run(*reversed(studies))) == [("right", "new")]


def test_unlike_images_are_indeterminate_with_the_reason(tmp_path):
    scan = knee(1, [A])
    noise = np.random.default_rng(0).uniform(50, 150, scan.values.shape).astype(np.float32)
    axial, noisy, study = write_scans(
        tmp_path, knee(2, plane="axial"), Volume(noise, scan.grid), scan
    )
    for prior, reason in ((axial, "another plane"), (noisy, "could not be registered")):
        findings = run(study, prior)
        assert findings.conclusion == "indeterminate" and reason in findings.summary


def test_a_bladder_and_moving_bowel_are_not_disease(tmp_path):

    rng = np.random.default_rng(3)
    grid = Grid.axial((30, 110, 110), (5, 2, 2))
    anatomy = ndimage.gaussian_filter(rng.standard_normal(grid.shape), (1, 2, 2))
    z, y, x = (axis * mm for axis, mm in zip(np.indices(grid.shape), grid.spacing_mm, strict=True))
    volumes = []
    for bladder_mm in (15, 42):
        values = 100 * np.exp(0.25 * anatomy / anatomy.std()) + rng.normal(0, 5, grid.shape)
        loops = ndimage.gaussian_filter(rng.standard_normal(grid.shape), (1, 2, 2))
        values[(np.hypot(y - 60, x - 60) < 40) & (loops > 0.7 * loops.std())] = 400
        values[np.sqrt((z - 75) ** 2 + (y - 150) ** 2 + (x - 150) ** 2) < bladder_mm] = 600
        volumes.append(Volume(values.astype(np.float32), grid))
    assert run(*reversed(write_scans(tmp_path, *volumes))).conclusion == "stable"


@pytest.mark.parametrize(
    ("centres_mm", "half_axes_mm", "fluid", "conclusion"),
    [
        ([0], (62, 105), True, "indeterminate"),
        ([0], (62, 105), False, "worse"),
        ([-62, 62], (62, 60), True, "worse"),
    ],
    ids=["a small child's trunk", "a trunk with still organs", "knees that touch"],
)
def test_an_unmarked_change_does_not_decide_among_organs_that_changed(
    tmp_path, centres_mm, half_axes_mm, fluid, conclusion
):
    rng = np.random.default_rng(3)
    grid = Grid.axial((24, 90, 150), (5, 2, 2), (-150, -90, -60))
    x, y, z = np.moveaxis(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    body = sum(np.hypot(y / half_axes_mm[0], (x - at) / half_axes_mm[1]) < 1 for at in centres_mm)
    anatomy = ndimage.gaussian_filter(rng.standard_normal(grid.shape), (1, 2, 2))
    before = 100 * body * np.exp(0.15 * anatomy / anatomy.std())
    now = np.where(np.sqrt((x - 60) ** 2 + y**2 + z**2) < 12, 230, before)
    now[fluid & (np.sqrt((x + 50) ** 2 + y**2 + z**2) < 14)] = 600
    volumes = (np.abs(rng.normal(one, 4)).astype(np.float32) for one in (before, now))
    findings = run(*reversed(write_scans(tmp_path, *(Volume(one, grid) for one in volumes))))
    assert (findings.conclusion, len(findings.regions)) == (conclusion, 1)


def test_a_lesion_on_missing_slices_has_not_resolved(tmp_path):
    first, second = write_scans(tmp_path, knee(1, [A]), knee(2, [A]))
    (stack,) = second.stacks
    index = round(stack.grid.to_index(position_mm(A, ScanConditions(seed=2)))[0])
    kept = [frame.instance.path for at, frame in enumerate(stack.frames) if abs(at - index) > 1]
    findings = run(read_studies(kept)[0], first)
    assert findings.conclusion == "stable"
    assert any("Slices are missing" in note for note in findings.notes)
