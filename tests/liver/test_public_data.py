"""Real CT: patients with HCC, scans with model-labelled organs, and one with experts' labels."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread
from scipy import ndimage
from skimage.draw import ellipse

from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_study
from pipelines.liver.anatomy.survey import Survey
from pipelines.liver.method.parenchyma import lies_in_liver
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import Mark, Shape
from testbed.livers import read_volume
from tests.support.learning import coread_here
from tests.support.liver import answer, has_cyst_note, with_tissue, write_scans


def oval(grid, index, row, column, down, along):
    ends = [
        (row - down, column),
        (row + down, column),
        (row, column - along),
        (row, column + along),
    ]
    return Mark.on_slice(grid, index, Shape.ELLIPSE, ends, "coread liver")


@pytest.mark.parametrize(
    "place",
    [(8, 215, 115, 45.3, 35.6), (8, 218, 78, 9.4, 12.2), (6, 125, 300, 14.5, 20.3)],
    ids=str,
)
def test_an_ellipse_gives_the_viewers_attenuation_and_no_probabilities(data, tmp_path, place):
    """On the tumour, its darkest part, and the left lobe."""
    (stack,) = read_study([data / "liver-ct/HCC_007"]).stacks
    mark = write_presentation_state(tmp_path / "mark.dcm", stack, [oval(stack.grid, *place)])
    assert (
        coread_here("analyze", data / "liver-ct/HCC_007", mark, "--out", tmp_path / "out") is None
    )
    (entry,) = json.loads((tmp_path / "out/findings.json").read_text())
    image = dcmread(stack.frames[place[0]].instance.path)
    shown = (image.pixel_array * image.RescaleSlope + image.RescaleIntercept)[ellipse(*place[1:])]
    region, _ = entry["regions"]
    assert region["measurements"]["mean_hu"] == pytest.approx(shown.mean(), abs=0.1)
    assert region["measurements"]["sd_hu"] == pytest.approx(shown.std(), abs=0.1)
    assert 52 < region["measurements"]["liver_hu"] < 65
    assert entry["model"] is entry["conclusion"] is None and not region["probabilities"]
    assert not has_cyst_note(region)


def test_a_cyst_painted_into_a_real_liver_gets_the_note(data, tmp_path):
    volume = read_study([data / "liver-ct/HCC_007"]).stacks[0].load().cropped(np.s_[3:11, :, :])
    share = ellipsoid(volume.grid, volume.grid.to_patient((3, 125, 300)), 13)
    marks = [oval(volume.grid, 3, 125, 300, 15, 15)]
    entry = answer(write_scans(tmp_path, with_tissue(volume, share, 8), marks=marks))
    assert has_cyst_note(entry["regions"][0])


def test_oral_contrast_is_not_taken_for_an_enhanced_aorta(data):
    entry = answer(data / "liver-ct/HCC_009")
    (liver,) = entry["regions"]
    assert entry["details"]["phase"] == "non-enhanced" and 30 < entry["details"]["aorta_hu"] < 55
    assert liver["label"] == "Liver" and liver["origin"] == "automatic"
    assert 2300 < liver["measurements"]["volume_ml"] < 2900
    assert 45 < liver["measurements"]["spleen_hu"] < 56
    assert liver["details"]["steatosis"] is None  # Half of this liver is tumour.


def test_a_short_enhanced_stack_gets_attenuation_but_no_volume(data):
    """The arms lie at the sides, and cast a dark band across the liver."""
    entry = answer(data / "abdomen-ct/example_ct_dicom")
    (liver,) = entry["regions"]
    assert entry["details"]["phase"] == "portal venous"
    assert "volume_ml" not in liver["measurements"] and "cut off" in entry["summary"]
    assert 90 < liver["measurements"]["mean_hu"] < 105
    assert any("does not show that the rest of the liver is clear" in n for n in entry["notes"])


@pytest.fixture(scope="module")
def unseen(data):
    """A scan that no weights came from, and the experts' labels."""
    return [read_volume(f"liver-lesions/D_08_{part}") for part in ("image", "labels")]


def test_an_unseen_liver_is_outlined_and_its_lesions_are_offered(unseen, tmp_path):
    volume, labels = unseen
    entry = answer(write_scans(tmp_path, volume))
    *candidates, liver = entry["regions"]
    truth_ml = Mask.of(labels.values, labels.grid).volume_ml
    assert liver["measurements"]["volume_ml"] == pytest.approx(truth_ml, rel=0.06)
    assert liver["measurements"]["mean_hu"] == pytest.approx(86, abs=3)
    assert 3 <= len(candidates) <= 6 and "andidate" not in entry["report_text"]
    assert candidates[0]["measurements"]["longest_diameter_mm"] == pytest.approx(28, abs=4)
    assert all(one["origin"] == "automatic" and not one["probabilities"] for one in candidates)
    assert entry["conclusion"] is None


def test_a_scan_that_lies_otherwise_than_its_headers_say_gets_no_liver(unseen):
    volume = unseen[0].cropped(np.s_[::2, ::2, ::2])
    assert Survey.of(volume).why_no_liver is None
    for values in (volume.values[..., ::-1], volume.values[:, ::-1, ::-1], volume.values + 1024):
        assert Survey.of(replace(volume, values=values)).why_no_liver


def test_a_liver_beyond_the_field_of_view_is_cut_off(unseen):
    volume = unseen[0].cropped(np.s_[::2, ::2, ::2])
    assert not Survey.of(volume).is_cut_off
    assert Survey.of(volume.cropped(np.s_[:, :, 50:])).is_cut_off
    assert Survey.of(volume.cropped(np.s_[:-6, :, :])).is_cut_off


def test_small_regions_are_placed_in_the_liver_or_out_of_it(data):
    image, organs = (read_volume(f"abdomen-ct/example_{name}") for name in ("ct_sm", "seg"))
    survey, random = Survey.of(image), np.random.default_rng(0)

    def share_placed_in_liver(organ):
        points = np.argwhere(ndimage.binary_erosion(organs.values == organ))
        masks = (
            Mask(np.ones((3, 3, 3), bool), image.grid, tuple(at - 1))
            for at in random.choice(points, 10)
        )
        return np.mean([lies_in_liver(survey, survey.voxels_of(mask)) for mask in masks])

    assert share_placed_in_liver(5) == 1
    assert share_placed_in_liver(4) <= 0.1  # The gallbladder, whose wall may be taken for liver.
    # Spleen, both kidneys, stomach and pancreas.
    assert [share_placed_in_liver(organ) for organ in (1, 2, 3, 6, 7)] == [0] * 5
