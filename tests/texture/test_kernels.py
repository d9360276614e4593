"""Each kernel on random small inputs, against a library or a plain loop."""

import numpy as np
import pytest
import pywt
import SimpleITK as sitk
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage

from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.texture.features.discretisation import MAX_LEVELS, Levels, PaddedRegion
from pipelines.texture.features.glcm import cooccurrence_features, cooccurrence_matrix
from pipelines.texture.features.mesh import mesh_area_and_volume
from pipelines.texture.features.shape import shape_2d_features
from pipelines.texture.filters.laplacian import laplacian_of_gaussian
from pipelines.texture.filters.wavelet import wavelet_bands
from pipelines.texture.interpolation import interpolate
from pipelines.texture.parameters import parameters_of
from pipelines.texture.radiomics import extract_features
from pipelines.texture.settings import ImageSettings
from testbed.pyradiomics import disagreements, extractor

randoms = st.integers(0, 2**32).map(np.random.default_rng)


def shapes(least, most):
    return st.tuples(*[st.integers(least, most)] * 3)


def whole(array):
    return tuple(slice(0, size) for size in array.shape)


@pytest.fixture(scope="module")
def unfiltered():
    """For each setting, our parameters and the peer's, with every class."""
    classes = dict.fromkeys(("shape", "firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"))
    settings = [
        {},
        {"force2D": True},
        {"distances": [1, 2], "gldm_a": 1},
        {"weightingNorm": "euclidean"},
        {"binCount": 7, "weightingNorm": "no_weighting"},
    ]
    files = [{"featureClass": classes, "setting": {"binWidth": 1, **one}} for one in settings]
    return [(parameters_of(file), extractor(file)) for file in files]


@given(randoms, shapes(2, 9), st.floats(0.3, 1), st.sampled_from([1, 3, 10]), st.integers(0, 4))
def test_unfiltered_features_of_any_region(unfiltered, random, shape, density, spread, setting):
    inside = random.random(shape) < density
    inside[0, 0, :2] = inside[-1, -1, -1] = True
    values = random.normal(0, spread, shape)
    spacing = tuple(random.uniform(0.5, 1.5, 3).tolist())
    images = [sitk.GetImageFromArray(np.pad(a, 1)) for a in (values, inside.astype(np.uint8))]
    for image in images:
        image.SetSpacing(spacing[::-1])
    (parameters, peer), grid = unfiltered[setting], Grid.axial(shape, spacing)
    ours = extract_features(Volume(values, grid), Mask.of(inside, grid), parameters)
    theirs = peer(*images)
    assert len(theirs) == 107
    assert not disagreements(ours, theirs)


@given(randoms, st.integers(2, 12), st.integers(2, 12))
def test_marching_squares_are_those_of_pyradiomics(random, rows, columns):
    from radiomics import cShape

    inside, spacing = random.random((rows, columns)) < 0.6, random.uniform(0.5, 4, 2)
    inside[0, 0] = inside[-1, -1] = True
    ours = shape_2d_features(inside, tuple(spacing.tolist()))
    found = [ours[name] for name in ("Perimeter", "MeshSurface", "MaximumDiameter")]
    assert found == pytest.approx(cShape.calculate_coefficients2D(np.pad(inside, 1), spacing))


def test_every_marching_cube_is_that_of_pyradiomics():
    from radiomics import cShape

    spacing = np.array([3.1, 1.3, 0.7])
    for case in range(1, 256):
        padded = np.pad(np.unpackbits(np.uint8(case)).reshape(2, 2, 2).astype(bool), 1)
        expected = cShape.calculate_coefficients(padded, spacing)[:2]
        assert mesh_area_and_volume(padded, spacing) == pytest.approx(expected), case


@given(randoms, shapes(1, 7), st.tuples(*[st.integers(-4, 4)] * 3))
def test_cooccurrence_at_any_offset(random, shape, offset):
    greys = random.choice([0, 1, 2, 5, 900], shape)
    assume(greys.any())
    levels = Levels.of(PaddedRegion(greys > 0, reach=(4, 4, 4)), greys[greys > 0])
    expected = np.zeros((len(levels.greys),) * 2)
    for at in np.argwhere(greys):
        if other := np.pad(greys, 4)[tuple(at + offset + 4)]:
            expected[tuple(levels.greys.searchsorted([greys[tuple(at)], other]))] += 1
    np.testing.assert_array_equal(cooccurrence_matrix(levels, offset), expected + expected.T)
    assert np.isnan(cooccurrence_features(levels, [offset])).all() == (not expected.any())


def test_an_offset_beyond_the_margin_is_refused():
    levels = Levels.of(PaddedRegion(np.ones((1, 3, 3), dtype=bool)), np.arange(1, 10))
    with pytest.raises(ValueError, match="reach"):
        cooccurrence_features(levels, [(0, 2, 0)])


def test_too_many_grey_levels_are_refused():
    region = PaddedRegion(np.ones((1, 1, MAX_LEVELS + 1), dtype=bool))
    with pytest.raises(InputError, match="grey levels"):
        Levels.binned(region, np.arange(MAX_LEVELS + 1.0), 1)


@given(randoms, shapes(4, 14), st.floats(1.5, 6))
def test_the_laplacian_is_that_of_itk(random, shape, sigma_mm):
    values, spacing = random.normal(0, 100, shape), tuple(random.uniform(0.7, 5, 3).tolist())
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(spacing[::-1])
    expected = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, sigma_mm, True))
    box = tuple(slice(1, size - 2) for size in shape)
    for part in (box, whole(values)):
        found = laplacian_of_gaussian(values, spacing, sigma_mm, part)
        np.testing.assert_allclose(found, expected[part], atol=1e-4)


@given(randoms, shapes(1, 9), st.sampled_from(["coif1", "haar", "bior2.2"]), st.sampled_from("fd"))
def test_the_wavelet_bands_are_those_of_pywavelets(random, shape, wavelet, precision):
    values = random.normal(size=shape).astype(precision)
    even = np.pad(values, [(0, size % 2) for size in shape], "wrap")
    (expected,) = pywt.swtn(even, wavelet, level=1, axes=(2, 1, 0))
    bands = dict(wavelet_bands(values, whole(values), ImageSettings(wavelet=wavelet)))
    for name, band in expected.items():
        ours = bands["wavelet-" + name.replace("a", "L").replace("d", "H")]
        np.testing.assert_allclose(ours, band[whole(values)], atol=20 * np.finfo(precision).eps)


@given(randoms, shapes(2, 50), st.booleans())
def test_interpolation_is_that_of_scipy_on_the_whole_volume(random, shape, turned):
    volume = Volume(random.normal(size=shape).astype(np.float32), Grid.axial(shape, (1, 1, 1)))
    steps = np.diag(random.uniform(0.3, 2, 3))[:, ::-1] + turned * random.uniform(0, 0.1, (3, 3))
    target = Grid.from_steps((3, 4, 5), steps, random.uniform(-1, shape[::-1]))
    places = volume.grid.to_index(target.to_patient(np.moveaxis(np.indices((3, 4, 5)), 0, -1)))
    expected = ndimage.map_coordinates(
        volume.values, np.moveaxis(places, -1, 0), float, mode="mirror"
    )
    found, beyond = interpolate(volume, target)
    np.testing.assert_array_equal(beyond, (np.round(places) // shape != 0).any(axis=-1))
    np.testing.assert_allclose(found[~beyond], expected[~beyond], atol=1e-9)
