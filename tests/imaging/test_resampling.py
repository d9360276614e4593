import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import even_grid, is_even, resample, resample_mask
from pipelines.phantoms.anatomy import ellipsoid, positions_mm
from testbed.itk import from_image, to_image

SEEDS = st.integers(0, 2**32 - 1)


def random_grid(random, *, even, shape=(22, 36, 40)):
    axes = Rotation.random(random_state=random).as_matrix() * random.choice([-1, 1], (3, 1))
    steps = axes * random.uniform([1.5, 1, 1], [3, 1.5, 1.5])[:, None]
    along = np.arange(shape[0]) if even else np.cumsum(random.uniform(0.6, 1.4, shape[0]))
    origins = np.outer(along - along.mean(), steps[0] + (0 if even else 0.4 * steps[1]))
    origins -= np.array(shape[1:]) / 2 @ steps[1:]
    return Grid(origins, steps[1], steps[2], *shape[1:])


def ramp(grid):
    return np.tensordot(np.float32([1, -2, 3]), positions_mm(grid), 1)


@given(SEEDS, st.booleans())
def test_even_grids_agree_with_simpleitk(seed, nearest):
    random = np.random.default_rng(seed)
    source, target = (random_grid(random, even=True) for _ in range(2))
    volume = Volume(random.random(source.shape, np.float32), source)
    expected = sitk.Resample(
        to_image(volume),
        to_image(Volume(ramp(target), target)),
        interpolator=sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
        defaultPixelValue=-1,
    )
    ours = resample(volume, target, nearest=nearest, outside=-1)
    assert ours.grid.matches(from_image(expected).grid, tolerance_mm=1e-6)
    np.testing.assert_allclose(ours.values, from_image(expected).values, atol=1e-5)


@given(SEEDS)
def test_a_ramp_is_exact_between_tilted_uneven_grids(seed):
    random = np.random.default_rng(seed)
    source, target = (random_grid(random, even=False) for _ in range(2))
    box = np.s_[3:20, 5:30, 2:33]
    ours = resample(Volume(ramp(source), source), target, box=box)
    indices = source.to_index(np.moveaxis(positions_mm(ours.grid), 0, -1))
    within = ((indices >= 0) & (indices <= np.array(source.shape) - 1)).all(axis=-1)
    assert within.mean() > 0.3
    np.testing.assert_allclose(ours.values[within], ramp(target)[box][within], atol=1e-3)


@given(SEEDS)
def test_a_mask_keeps_its_place_and_volume(seed):
    random = np.random.default_rng(seed)
    source, target = (random_grid(random, even=False) for _ in range(2))
    drawn, expected = (ellipsoid(grid, (1, -2, 1), (9, 10, 11)) > 0.5 for grid in (source, target))
    mask = Mask.of(drawn, source)
    for grid in (even_grid(source), target):
        moved = resample_mask(mask, grid)
        assert moved.volume_ml == pytest.approx(mask.volume_ml, rel=0.03)
    assert (moved.full() & expected).sum() > 0.9 * expected.sum()
    assert is_even(even_grid(source))
    assert not is_even(source)


def test_a_mask_half_a_slice_off_keeps_its_volume():
    grid = Grid.axial((8, 20, 20), (4, 1, 1))
    mask = Mask(np.ones((3, 10, 10), bool), grid, (2, 5, 5))
    moved = resample_mask(mask, Grid.axial(grid.shape, (4, 1, 1), (0, 0, 2)))
    assert moved.volume_ml == pytest.approx(mask.volume_ml, rel=0.02)
    assert resample_mask(mask, Grid.axial(grid.shape, (4, 1, 1), (500, 0, 0))).is_empty


def test_large_volumes_are_filled_by_every_thread_and_huge_ones_refused():
    source = Grid.axial((10, 20, 20), (5, 5, 5))
    fine = even_grid(source, (0.5, 1, 1))
    np.testing.assert_allclose(
        resample(Volume(ramp(source), source), fine).values, ramp(fine), atol=1e-3
    )
    with pytest.raises(InputError, match="voxels"):
        even_grid(source, (0.01, 0.01, 0.01))
