import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.imaging.bias import correct_bias
from pipelines.imaging.grid import Grid, Volume
from testbed.pyradiomics import usual_n4
from testbed.shading import corrected, residual, shaded


@pytest.mark.parametrize(("case", "seed"), [("STS_008", 11), ("STS_024", 12)])
def test_a_field_is_removed_as_well_as_by_simpleitk(data, case, seed):
    clean = sitk.ReadImage(data / f"sarcoma-t1/nifti/{case}_image.nii.gz")
    image = shaded(clean, seed)
    ours = residual(corrected(image), clean)
    assert ours < 1.1 * residual(usual_n4(image), clean)
    assert ours < 0.4 * residual(image, clean)


def test_given_the_same_voxels_and_levels_it_is_the_n4_of_itk():
    clean = 300 + limb((10, 36, 36))[0] + np.random.default_rng(0).normal(0, 10, (10, 36, 36))
    image = shaded(sitk.GetImageFromArray(clean), 4)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([50, 50, 50])
    theirs = n4.Execute(image, image > 0)
    assert residual(corrected(image), theirs) < 0.02 * residual(image, theirs)


def limb(shape=(20, 120, 120)):
    """Muscle within fat, around a bright lesion; and each of the three."""
    z, y, x = np.ix_(*(np.linspace(-1, 1, size) for size in shape))
    radius = np.hypot(y, x) + 0 * z
    lesion = np.hypot(np.hypot(y - 0.1, x + 0.15), z / 2) < 0.3
    fat = (radius > 0.6) & (radius < 0.75)
    muscle = (radius <= 0.6) & ~lesion
    return 300.0 * muscle + 900 * fat + 700 * lesion, (muscle, fat, lesion)


@pytest.mark.parametrize("noise", [5, 30])
def test_a_noisy_phantom_is_flattened_and_keeps_its_lesion(noise):
    clean, parts = limb()
    values = sitk.GetArrayFromImage(shaded(sitk.GetImageFromArray(clean), 5))
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *clean.shape))
    noisy = np.hypot(values + real, imaginary).astype(np.float32)
    result = correct_bias(Volume(noisy, Grid.axial(clean.shape, (5, 1.5, 1.5))))
    assert result.values.dtype == np.float32
    flattened = values * result.values / noisy
    body = clean > 0
    before, after = (np.log(image[body] / clean[body]).std() for image in (values, flattened))
    assert after < 0.3 * before
    muscle, _, lesion = (flattened[part].mean() for part in parts)
    assert lesion / muscle == pytest.approx(700 / 300, rel=0.05)


def test_the_correction_does_not_depend_on_the_scanners_scale():
    values = sitk.GetArrayFromImage(shaded(sitk.GetImageFromArray(limb()[0]), 6))
    grid = Grid.axial(values.shape, (5, 1.5, 1.5))
    plain, scaled = (correct_bias(Volume(values * np.float32(k), grid)) for k in (1, 1 / 4096))
    np.testing.assert_allclose(scaled.values * 4096, plain.values, rtol=1e-4)


def test_one_slice_is_corrected():
    clean = sitk.GetImageFromArray(limb()[0][10:11])
    image = shaded(clean, 7)
    assert residual(corrected(image), clean) < 0.4 * residual(image, clean)


@pytest.mark.parametrize("value", [0, 5, -3, np.nan])
@pytest.mark.parametrize("shape", [(1, 1, 1), (6, 20, 20)])
def test_an_image_with_nothing_to_estimate_is_unchanged(value, shape):
    volume = Volume(np.full(shape, value, dtype=np.float32), Grid.axial(shape, (1, 1, 1)))
    np.testing.assert_array_equal(correct_bias(volume).values, volume.values)
