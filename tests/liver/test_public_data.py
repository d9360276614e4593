"""Real CT: a patient with HCC, and two scans with model-labelled organs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread
from scipy import ndimage
from skimage.draw import ellipse

from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_study
from pipelines.liver.method.enhancement import enhanced_aorta_hu
from pipelines.liver.method.parenchyma import find_liver
from pipelines.liver.method.survey import Survey
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import Mark, Shape
from testbed.itk import from_image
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
    (region,) = entry["regions"]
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


def test_a_real_enhanced_scan_is_declined_with_its_headers_or_without(data, tmp_path):
    folder = data / "abdomen-ct/example_ct_dicom"
    assert "contrast-enhanced" in answer(folder)
    volume = read_study([folder]).stacks[0].load()
    write_scans(tmp_path, volume, marks=[oval(volume.grid, 10, 300, 180, 12, 12)])
    assert "contrast-enhanced" in answer(tmp_path)


@pytest.fixture(scope="module")
def labelled(data):
    """A non-enhanced abdomen, and its organs by TotalSegmentator's numbers."""
    image, organs = (
        from_image(sitk.ReadImage(data / "abdomen-ct" / name, sitk.sitkFloat32))
        for name in ("example_ct_sm.nii.gz", "example_seg.nii.gz")
    )
    return image, organs.values


def test_small_regions_are_placed_in_the_liver_or_out_of_it(labelled):
    image, organs = labelled
    survey, random = Survey.of(image, image.grid.origins_mm), np.random.default_rng(0)
    assert enhanced_aorta_hu(survey) is None
    liver = find_liver(survey, np.zeros(survey.hu.shape, bool))
    assert liver.level_hu == pytest.approx(np.median(image.values[organs == 5]), abs=4)

    def share_placed_in_liver(organ):
        points = np.argwhere(ndimage.binary_erosion(organs == organ))
        masks = (
            Mask(np.ones((3, 3, 3), bool), image.grid, tuple(at - 1))
            for at in random.choice(points, 40)
        )
        return np.mean([liver.share_around(survey.voxels_of(mask)) >= 0.4 for mask in masks])

    shares = {organ: share_placed_in_liver(organ) for organ in (5, 1, 2, 3, 6, 7)}
    assert shares.pop(5) >= 0.9
    assert max(shares.values()) <= 0.05  # Spleen, both kidneys, stomach and pancreas.


def test_an_arterial_phase_is_told_by_its_aorta(labelled):
    image, organs = labelled
    arterial = replace(image, values=image.values + np.float32(200) * (organs == 52))
    assert enhanced_aorta_hu(Survey.of(arterial, image.grid.origins_mm)) == pytest.approx(
        240, abs=25
    )
