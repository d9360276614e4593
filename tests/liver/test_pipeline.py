import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import resample, resample_mask
from pipelines.liver.classes import CLASSES
from pipelines.liver.model import shipped_model
from pipelines.liver.phantom import ellipse_in, paint_abdomen, write_phantom
from pipelines.phantoms.anatomy import ellipsoid, smooth_noise
from tests.support.imaging import edit
from tests.support.liver import answer, has_cyst_note, lesions_in, with_tissue, write_scans

CENTRE_MM, KIDNEY_MM = (-80, 0, 0), (52, 56, 0)


@pytest.fixture(scope="module")
def healthy():
    return paint_abdomen(8, []).volume


def with_ball(volume, centre_mm, radius_mm, hu):
    share = ellipsoid(volume.grid, centre_mm, radius_mm)
    return with_tissue(volume, share, hu), Mask.of(share > 0.5, volume.grid)


@pytest.mark.parametrize("drawn", ["outline", "ellipse", "caliper"])
def test_several_regions_get_measurements_classes_and_votes(tmp_path, drawn):
    truth = write_phantom(tmp_path, 11, labels=["cyst", "hcc", "haemangioma"], drawn=drawn)
    entry = answer(tmp_path)
    cyst, *solid = lesions_in(entry)
    measured = cyst["measurements"]
    assert measured["volume_ml"] == pytest.approx(truth["volume_ml"], rel=0.3)
    assert measured["mean_hu"] == pytest.approx(
        truth["mean_hu"],
        abs=0.01 if drawn == "outline" else 9,  # An outline takes in the blurred rim.
    )
    assert measured["liver_hu"] == pytest.approx(truth["liver_hu"], abs=1)
    assert measured["contrast_hu"] == measured["mean_hu"] - measured["liver_hu"]
    assert [has_cyst_note(region) for region in (cyst, *solid)] == [True, False, False]
    assert tuple(cyst["probabilities"]) == CLASSES
    assert sum(cyst["probabilities"].values()) == pytest.approx(1)
    assert list(cyst["details"]["votes"].values()) == ["cyst"] * 5
    assert "Metastasis is not among the classes" in entry["summary"]
    assert entry["conclusion"] in ("hcc", "haemangioma")


def test_a_patient_gets_the_cyst_note_only_when_asked_and_never_the_phantom_model(tmp_path):
    write_phantom(tmp_path, 1, slices=8)
    asked, unasked = (answer(tmp_path, asked=ask, patient=True) for ask in (True, False))
    assert has_cyst_note(asked["regions"][0]) and not has_cyst_note(unasked["regions"][0])
    assert asked["model"] is None and not asked["regions"][0]["probabilities"]
    assert "No classifier is installed" in asked["notes"][-1]
    assert asked["regions"][0]["measurements"] == unasked["regions"][0]["measurements"]


def test_a_lesion_is_measured_in_every_phase_after_breathing_has_moved_it(tmp_path):
    scans = {
        phase: paint_abdomen(8, ["hcc"], phase=phase) for phase in ("plain", "arterial", "portal")
    }
    moved = [
        replace(
            scan.volume, grid=replace(scan.volume.grid, origins_mm=scan.volume.grid.origins_mm + by)
        )
        for scan, by in zip(scans.values(), [(9, -12, 0), (-7, 8, 0), (0, 0, 0)], strict=True)
    ]
    lesion = scans["portal"].regions[0]
    entry = answer(write_scans(tmp_path, *moved, marks=[ellipse_in(lesion, "")], on=2))
    region, liver = entry["regions"]
    measured, plain_hu = region["measurements"], scans["plain"].liver_hu
    assert entry["details"]["phase"] == "portal venous"
    assert measured["liver_hu"] == pytest.approx(plain_hu + 50, abs=1)
    assert measured["portal_venous_hu"] == measured["mean_hu"]
    # The lesion does not enhance, so only a misplaced sample would differ.
    for key in ("non_enhanced_hu", "arterial_hu"):
        assert measured[key] == pytest.approx(measured["mean_hu"], abs=3)
    assert liver["measurements"]["non_enhanced_hu"] == pytest.approx(plain_hu, abs=1)
    assert region["details"]["features"] and region["probabilities"]


@pytest.mark.parametrize(
    ("phase", "description", "named"),
    [
        ("arterial", "Routine", "arterial"),
        ("portal", "Non-contrast", "portal venous"),
        ("portal", "Post contrast 3 min", "delayed"),
        ("plain", "Post contrast", "non-enhanced"),
    ],
)
def test_the_aorta_names_the_phase_and_only_a_plain_one_gets_a_class(
    tmp_path, phase, description, named
):
    scan = paint_abdomen(8, ["hcc"], phase=phase, slices=9)
    outlines = {"Lesion": scan.regions[0]}
    entry = answer(
        write_scans(tmp_path, scan.volume, descriptions=[description], outlines=outlines)
    )
    assert entry["details"]["phase"] == named
    assert bool(entry["regions"][0]["probabilities"]) == (phase == "plain")
    overruled = any("but the aorta measures" in note for note in entry["notes"])
    assert overruled == (description in ("Non-contrast", "Post contrast"))


@pytest.mark.parametrize(
    ("liver_hu", "kvp", "grade", "words"),
    [
        (62, 120, None, "does not suggest steatosis"),
        (49, 120, None, "above the threshold for moderate"),
        (33, 120, "moderate", "Starekova"),
        (12, 120, "severe", "Starekova"),
        (33, 100, None, "this scan's is 100 kV"),
    ],
)
def test_steatosis_is_graded_only_at_120_kv(tmp_path, liver_hu, kvp, grade, words):
    scan = paint_abdomen(8, [], slices=5, liver_hu=liver_hu)
    edit(write_scans(tmp_path, scan.volume).rglob("*.dcm"), KVP=kvp)
    entry = answer(tmp_path)
    (liver,) = entry["regions"]
    assert liver["measurements"]["mean_hu"] == pytest.approx(liver_hu, abs=1)
    assert liver["details"]["steatosis"] == grade and words in liver["notes"][0]
    assert ("steatosis" in entry["report_text"]) == bool(grade)


def test_a_candidate_gets_the_cyst_note_and_gives_way_to_a_mark(tmp_path):
    scan = paint_abdomen(8, ["cyst"], phase="portal", slices=10)
    (found,) = lesions_in(answer(write_scans(tmp_path / "unmarked", scan.volume)))
    assert found["origin"] == "automatic" and has_cyst_note(found) and not found["probabilities"]
    assert found["measurements"]["volume_ml"] == pytest.approx(scan.regions[0].volume_ml, rel=0.25)
    write_scans(tmp_path / "marked", scan.volume, marks=[ellipse_in(scan.regions[0], "")])
    assert [one["label"] for one in lesions_in(answer(tmp_path / "marked"))] == ["Lesion 1"]


def test_the_studys_own_liver_outline_is_used(tmp_path, healthy):
    own = with_ball(healthy, CENTRE_MM, 28, 0)[1]
    outlines = {"liver": own, "liver_vessels": with_ball(healthy, CENTRE_MM, 9, 0)[1]}
    (liver,) = answer(write_scans(tmp_path, healthy, outlines=outlines))["regions"]
    assert liver["measurements"]["volume_ml"] == pytest.approx(own.volume_ml, rel=0.02)
    assert liver["origin"] == "manual" and "already holds" in liver["notes"][-1]


@pytest.mark.parametrize("case", ["fat", "dense", "uneven", "nodule", "necrosis", "fatty liver"])
def test_mimics_of_a_cyst_do_not_get_its_note(tmp_path, healthy, case):
    mottled = 10 + 9 * smooth_noise(healthy.grid, 3, np.random.default_rng(0))
    hu = {"fat": -40, "dense": 26, "uneven": mottled}.get(case, 10)
    if case == "necrosis":
        healthy, _ = with_ball(healthy, CENTRE_MM, 32, 30)
    if case == "fatty liver":
        healthy = paint_abdomen(8, [], liver_hu=24).volume
    volume, mask = with_ball(healthy, CENTRE_MM, 20, hu)
    if case == "nodule":
        volume, _ = with_ball(volume, (-80, 0, 8), 6, 45)
    (region,) = lesions_in(answer(write_scans(tmp_path, volume, outlines={"Lesion": mask})))
    assert region["details"]["in_liver"] and not has_cyst_note(region)
    if case == "fat":
        assert not region["probabilities"] and "far from" in region["notes"][0]


def test_a_small_ellipse_deep_in_a_large_cyst_gets_the_note(tmp_path, healthy):
    volume, _ = with_ball(healthy, (-98, 0, 0), 28, 8)
    marks = [ellipse_in(with_ball(healthy, (-98, 0, 0), 8, 8)[1], "")]
    (region,) = lesions_in(answer(write_scans(tmp_path, volume, marks=marks)))
    assert has_cyst_note(region) and region["measurements"]["contrast_hu"] < -35


def test_a_renal_cyst_is_not_a_liver_lesion(tmp_path, healthy):
    volume, renal = with_ball(healthy, KIDNEY_MM, 11, 6)
    volume, hepatic = with_ball(volume, CENTRE_MM, 12, 6)
    write_scans(tmp_path / "both", volume, outlines={"Cyst 1": renal, "Cyst 2": hepatic})
    entry = answer(tmp_path / "both")
    outside, inside = lesions_in(entry)
    assert has_cyst_note(inside) and inside["probabilities"]
    assert not has_cyst_note(outside) and not outside["probabilities"]
    assert "contrast_hu" not in outside["measurements"] and entry["conclusion"] is None
    assert [one["label"] for one in answer(tmp_path / "both", asked=False)["regions"]] == ["Cyst 2"]
    write_scans(tmp_path / "named", volume, outlines={"Renal cyst": hepatic})
    assert "liver" in answer(tmp_path / "named", asked=False)


@pytest.mark.parametrize("part", ["head", "thighs"])
def test_another_body_part_is_not_taken_for_the_liver(tmp_path, part):
    grid = Grid.axial((12, 110, 180), (5, 2, 2), (-179, -109, -27.5))
    volume = Volume(np.full(grid.shape, -1000, "f4"), grid)
    layers = {
        "head": [(0, 92, 30), (0, 86, 900), (0, 80, 35)],
        "thighs": [(x, *ring) for x in (-88, 88) for ring in ((84, -100), (74, 50), (14, 900))],
    }
    for x_mm, radius_mm, hu in layers[part]:
        volume = with_tissue(volume, ellipsoid(grid, (x_mm, 0, 0), (radius_mm, radius_mm, 3e3)), hu)
    volume, mask = with_ball(volume, (-45, 0, 0), 12, 6)
    write_scans(tmp_path / "silent", volume, outlines={"Cyst": mask})
    assert "confirmed to lie in the liver" in answer(tmp_path / "silent", asked=False)
    (region,) = answer(tmp_path / "silent")["regions"]
    assert not has_cyst_note(region) and not region["probabilities"]
    assert "No liver was found" in answer(write_scans(tmp_path / "unmarked", volume))
    write_scans(tmp_path / "told", volume, body_part=part.upper()[:5], outlines={"Cyst": mask})
    assert "another body part" in answer(tmp_path / "told")


def test_small_regions_are_handled_openly(tmp_path, healthy):
    volume, tiny = with_ball(healthy, (-60, -30, 2.5), 3, 8)
    volume, small = with_ball(volume, (-90, 10, 2.5), 8, 8)
    write_scans(tmp_path, volume, outlines={"Lesion 1": tiny, "Lesion 2": small})
    # The shipped model saw only larger regions, and would find this one far from them.
    shipped = shipped_model()
    lenient = replace(shipped, arrays=shipped.arrays | {"reaches": 9 * shipped.array("reaches")})
    entry = answer(tmp_path, model=lenient)
    first, second = lesions_in(entry)
    assert not first["probabilities"] and "too small" in first["notes"][0]
    assert len(second["details"]["features"]) < 89
    assert second["probabilities"], second["notes"]
    assert "of the 89 texture features" in second["notes"][1]


def test_a_coronal_series_is_understood(tmp_path, healthy):
    volume, mask = with_ball(healthy, CENTRE_MM, 14, 6)
    grid = Grid.from_steps((60, 66, 318), [(0, 4, 0), (0, 0, -1), (1, 0, 0)], (-158.5, -118, 32.5))
    write_scans(tmp_path, resample(volume, grid), outlines={"Lesion": resample_mask(mask, grid)})
    assert has_cyst_note(answer(tmp_path)["regions"][0])


def test_serving_imports_no_scikit_learn(tmp_path):
    write_phantom(tmp_path, 1, slices=6)
    script = (
        "import sys, pathlib; from tests.support.liver import answer\n"
        "print(answer(pathlib.Path(sys.argv[1]))['conclusion'], 'sklearn' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert said.split() == ["cyst", "False"]
