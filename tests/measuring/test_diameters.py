import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pipelines.imaging import Grid, Mask
from pipelines.measuring import diameters_of
from pipelines.phantoms import ellipsoid
from pipelines.regions import Mark, Shape

GRID = Grid.axial((24, 90, 120), (3, 1.1, 0.8), (-48, -49, -34))


@pytest.mark.parametrize("seed", range(6))
def test_an_ellipsoid_has_its_axes_as_diameters_on_any_grid(seed):
    random = np.random.default_rng(seed)
    frame = Rotation.random(rng=random).as_matrix()
    steps = np.array([[3], [1.1], [0.8]]) * frame
    grid = Grid.from_steps((24, 90, 120), steps, -np.array([11.5, 45, 60]) @ steps)
    turned = Rotation.from_rotvec(random.uniform(0, 3) * frame[0]).apply(frame)
    radii_mm = random.uniform([10, 25, 8], [30, 40, 20])
    positions = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    mask = Mask.of(np.linalg.norm(positions @ turned.T / radii_mm, axis=-1) < 1, grid)
    found = diameters_of(mask)
    assert found.lengths_mm[:2] == pytest.approx(2 * radii_mm[1:], abs=1.6)
    assert found.lengths_mm[2] == pytest.approx(2 * radii_mm[0], abs=3)
    axes = np.diff([found.long_axis, found.short_axis, found.across_slices], axis=1)[:, 0]
    assert axes @ axes.T == pytest.approx(np.diag(np.square(found.lengths_mm)), abs=1e-6)


def test_the_readers_own_lines_are_the_axes_however_the_outline_grew():
    mask = Mask.of(ellipsoid(GRID, (0, 0, 0), (40, 30, 30)) > 0.5, GRID)
    ends = np.array([[0, -10, 5], [0, 10, 5], [-38.5, 0, 5], [38.5, 0, 5.0]])
    ellipse = diameters_of(mask, Mark(Shape.ELLIPSE, ends))
    assert (ellipse.index, *ellipse.lengths_mm[:2]) == (13, 77, 20)
    line = diameters_of(mask, Mark(Shape.LINE, ends[2:]))
    assert line.lengths_mm[:2] == pytest.approx((77, 59), abs=1.5)
    coronal = Mark(Shape.LINE, np.array([[0, 0, -30], [0, 0, 30.0]]))
    assert diameters_of(mask, coronal).lengths_mm[0] == pytest.approx(80, abs=1.5)


def test_one_voxel_is_as_large_as_a_voxel():
    lengths_mm = diameters_of(Mask(np.ones((1, 1, 1), bool), GRID, (3, 4, 5))).lengths_mm
    assert lengths_mm == pytest.approx((1.1, 0.8, 3), abs=0.01)
