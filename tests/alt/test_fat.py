"""No lipoma images are public, so real subcutaneous fat stands in for a real lipoma."""

import numpy as np
import pytest

from pipelines.alt.method.fat import composition_of
from pipelines.alt.phantom import paint_thigh
from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.imaging.bias import correct_bias
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.reading import read_studies
from testbed.lesions import thickest_fat
from tests.support.alt import measure_study


def judge(thigh):
    return composition_of(correct_bias(thigh.volume), thigh.tumour)


@pytest.mark.parametrize("seed", range(20, 26))
def test_a_phantoms_septa_are_no_nodule_but_its_nodule_is(seed):
    options = {"label": "alt", "superficial": seed % 2 == 1, "matrix": 96}
    plain = judge(paint_thigh(seed, **options))
    assert plain.why_no_class is None and plain.fat_share > 0.7
    assert "nodule" in judge(paint_thigh(seed, nodule=True, **options)).why_no_class


def block(slice_mm=2.0):
    """Muscle with a layer of fat, holding a fatty cube of 40 mm."""
    grid = Grid.axial((int(60 / slice_mm), 100, 100), (slice_mm, 1, 1))
    values = np.full(grid.shape, 300, np.float32)
    values[:, :15] = 1000
    inside = np.zeros(grid.shape, bool)
    inside[int(10 / slice_mm) : int(50 / slice_mm), 40:80, 30:70] = True
    values[inside] = 1000
    return Volume(values, grid), Mask.of(inside, grid)


@pytest.mark.parametrize(("diameter_mm", "found"), [(7, False), (12, True), (20, True)])
def test_a_nodule_counts_from_a_centimetre_and_is_measured(diameter_mm, found):
    volume, lesion = block()
    offsets_mm = (np.indices(volume.grid.shape).T - (15, 60, 50)) * (2, 1, 1)
    volume.values[diameter_mm / 2 >= np.linalg.norm(offsets_mm, axis=-1).T] = 350
    nodules = composition_of(volume, lesion).nodules
    assert bool(nodules) is found
    assert not found or nodules.volume_ml == pytest.approx(np.pi * diameter_mm**3 / 6000, rel=0.15)


def test_thick_septa_and_a_dark_end_slice_are_no_nodule():
    volume, lesion = block(slice_mm=6.0)
    volume.values[:, 40:80, 48:54] = volume.values[lesion.corner[0], 40:80, 30:70] = 300
    assert composition_of(volume, lesion).why_no_class is None


def test_with_no_fat_to_compare_with_nothing_is_called_fatty():
    volume, lesion = block()
    volume.values[:, :15] = 330
    assert "could not be confirmed" in composition_of(volume, lesion).why_no_class


def test_all_18_real_sarcomas_are_withheld_and_the_fat_beside_them_is_not(data):
    shares = {}
    for path in sorted((data / "sarcoma-t1" / "nifti").glob("*_image.nii.gz")):
        volume = read_image(path)
        drawn = read_label(path.with_name(path.name.replace("image", "mask")), StructureQuery())[0]
        tumour = Mask(drawn.voxels, volume.grid, drawn.corner)
        corrected = correct_bias(volume)
        composition = composition_of(corrected, tumour)
        assert composition.why_no_class
        shares[path.name[:7]] = composition.fat_share
        # These images were scaled so that fat is about 1000.
        assert composition_of(corrected, thickest_fat(volume, tumour, 600)).why_no_class is None
    # One is half fat, around a large solid part.
    assert shares.pop("STS_013") > 0.4
    assert len(shares) == 17 and max(shares.values()) < 0.15


def test_the_real_thigh_is_judged_by_its_own_fat_under_real_shading(data):
    measured = measure_study(read_studies([data / "sarcoma-thigh"])[0])
    tumour = measured.lesions[0].lesion.mask
    assert composition_of(measured.corrected, tumour).fat_share < 0.05
    middle = np.s_[16:24, ::2, ::2]
    grid = Grid.axial((8, 256, 256), np.multiply(measured.volume.grid.spacing_mm, (1, 2, 2)))
    raw, corrected = (Volume(v.values[middle], grid) for v in (measured.volume, measured.corrected))
    muscle = np.median(measured.volume.values[tumour.box][tumour.voxels])
    fat = thickest_fat(raw, Mask.of(tumour.full()[middle], grid), 1.7 * muscle)
    assert fat.volume_ml > 3 and composition_of(corrected, fat).why_no_class is None
