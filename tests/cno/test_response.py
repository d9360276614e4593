from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pipelines.cno.anatomy import ScanConditions
from pipelines.cno.phantom import position_mm, study_of
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image
from testbed.cno import write_visits
from tests.support.cno import A, B, changes, knee, run, write_scans


def measured(region):
    return {item.key: item.value for item in region.measurements}


@pytest.fixture(scope="module")
def course(child):
    first, second, third = child[0]
    baseline = run(first)
    follow_up = run(second, first, baseline)
    return baseline, follow_up, run(third, second, follow_up)


def test_a_course_of_three_visits(course):
    assert [findings.conclusion for findings in course] == [None, "worse", "improved"]
    assert changes(course[0]) == [("right", None)]
    assert changes(course[1]) == [("left", "new"), ("right", "unchanged")]
    assert changes(course[2]) == [("left", "unchanged"), ("right", "resolved")]


def test_lesions_keep_their_tracking_uid_and_label(course):
    names = [{one.side: (one.label, one.tracking_uid) for one in f.regions} for f in course]
    assert names[0]["right"] == names[1]["right"] == names[2]["right"]
    assert names[1]["left"] == names[2]["left"]
    assert [names[2][side][0] for side in ("right", "left")] == ["Lesion 1", "Lesion 2"]


def test_lesions_are_measured_where_they_are(course, child):
    visit = child[1][1]
    for region in course[1].regions:
        truth, mask = {"right": A, "left": B}[region.side], region.mask
        centre_mm = mask.grid.to_patient(np.argwhere(mask.voxels).mean(axis=0) + mask.corner)
        assert np.linalg.norm(centre_mm - position_mm(truth, visit)) < 2.5
        values = measured(region)
        assert values["volume_ml"] == pytest.approx(truth.volume_ml * visit.growth**3, rel=0.25)
        assert values["signal_ratio"] == pytest.approx(truth.ratio, rel=0.25)


def test_the_report_names_the_prior_its_evidence_and_each_station(course):
    findings = course[1]
    assert "2025-07-01" in findings.summary and findings.details["prior_date"] == "2025-07-01"
    assert findings.model.provenance == "rule"
    assert "not validated on CNO patients" in findings.model.sentence
    assert [one["conclusion"] for one in findings.details["stations"]] == ["stable", "worse"]
    before, after = findings.key_images[0].panels[:2]
    assert not before.overlays and after.overlays and before.window == after.window


def test_swapping_the_visits_flips_the_answer(child):
    first, second, _ = child[0]
    findings = run(first, second)
    assert findings.conclusion == "improved"
    assert changes(findings) == [("left", "resolved"), ("right", "unchanged")]


def test_a_new_lesion_outweighs_one_that_resolved(child):
    first, _, third = child[0]
    findings = run(third, first)
    assert findings.conclusion == "worse"
    assert changes(findings) == [("left", "new"), ("right", "resolved")]


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_any_plane(tmp_path, plane):
    small = replace(A, volume_ml=1.0)
    volumes = (knee(seed, oedema, plane=plane) for seed, oedema in enumerate([(), (), (small,)]))
    first, again, ill = write_scans(tmp_path, *volumes, kind=Kind.T2, fat_suppressed=True)
    assert run(again, first).conclusion == "stable"
    assert changes(run(ill, first)) == [("right", "new")]


@pytest.mark.parametrize("change", [{"volume_ml": 4.5}, {"ratio": 6.0}])
def test_growth_and_brightening(tmp_path, change):
    first, second = write_scans(tmp_path, knee(1, [A]), knee(2, [replace(A, **change)]))
    assert changes(run(second, first)) == [("right", "larger or brighter")]
    assert changes(run(first, second)) == [("right", "smaller or fainter")]


def test_an_effusion_and_failed_fat_suppression_are_not_disease(tmp_path):
    after = knee(4, effusion_mm=4, failed_suppression=True)
    findings = run(*reversed(write_scans(tmp_path, knee(1, effusion_mm=0.5), after)))
    assert findings.conclusion == "stable"
    assert any("Fat suppression" in note for note in findings.notes)


def test_a_lesion_in_anatomy_covered_once_is_not_assessed(tmp_path):
    high = replace(A, centre_mm=(0.0, 0.0, 110.0))
    first, second = write_scans(tmp_path, knee(1, [high], level_mm=0), knee(2, [high], level_mm=50))
    findings = run(second, first)
    assert (findings.conclusion, changes(findings)) == ("stable", [("right", "not assessed")])
    assert any("not covered twice" in note for note in findings.notes)
    assert run(first, second).conclusion == "stable"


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
        assert changes(findings) == [("right", "not assessed")]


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


@pytest.mark.parametrize("source", ["thigh-marrow", "brain"])
def test_real_anatomy_rescanned(data, tmp_path, source):
    first, again, ill = write_visits(source, 900, tmp_path)
    answers = [run(*pair).conclusion for pair in ((again, first), (ill, first), (first, ill))]
    assert answers == ["stable", "worse", "improved"]


def test_the_real_thigh_is_stable_against_itself_though_its_tumour_is_bright(data):
    first, second = (read_studies([data / "sarcoma-thigh" / "MR_T2" / "image"])[0] for _ in "ab")
    assert run(second, first).conclusion == "stable"


def test_a_lesion_on_missing_slices_has_not_resolved(tmp_path):
    first, second = write_scans(tmp_path, knee(1, [A]), knee(2, [A]))
    (stack,) = second.stacks
    index = round(stack.grid.to_index(position_mm(A, ScanConditions(seed=2)))[0])
    kept = [frame.instance.path for at, frame in enumerate(stack.frames) if abs(at - index) > 1]
    findings = run(read_studies(kept)[0], first)
    assert findings.conclusion == "stable"
    assert any("Slices are missing" in note for note in findings.notes)
