import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pipelines.cno.anatomy import KNEES_MM, leg_pose
from pipelines.cno.method.alignment import align
from pipelines.cno.method.scan import depth_in, prepare
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.raster import Raster, apply, translation
from pipelines.imaging.processing.registration import Registration, register_rigid
from pipelines.imaging.reading import read_studies

seeds = st.integers(0, 10_000)


def pose(rng, centre_mm, degrees=6, mm=8):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    return translation(centre_mm + rng.uniform(-mm, mm, 3)) @ turn @ translation(-centre_mm)


def displaced(volume, transform):
    return Registration(np.linalg.inv(transform), 0, 0, 0).moved(volume)


@given(seeds)
def test_warping_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    moving = Raster(rng.random((6, 9, 11), dtype=np.float32), np.diag([4, 1.5, 1.2, 1]))
    like = Raster(np.empty((5, 7, 8), np.float32), np.diag([5, 2, 2, 1.0]))
    transform = pose(rng, like.centre_mm, 20, 4)
    expected = ndimage.affine_transform(
        moving.values, moving.to_index @ transform @ like.to_mm, 0, (5, 7, 8), order=1, cval=np.nan
    )
    np.testing.assert_allclose(moving.warped(like, transform, reach=0), expected, atol=1e-5)


@given(seeds, st.floats(1, 6))
def test_a_working_copy_of_uneven_slices_keeps_every_value_in_place(seed, voxel_mm):
    depths_mm = np.cumsum(np.random.default_rng(seed).choice([2.0, 2.0, 2.0, 4.0], 20))
    grid = Grid(
        np.outer(depths_mm, [0, 0.1, 1]), np.array([0, 1.0, 0]), np.array([1.0, 0, 0]), 24, 30
    )
    ramp = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) @ [1, 2, 3]
    raster = Raster.of(Volume(ramp.astype(np.float32), grid), voxel_mm)
    points_mm = apply(raster.to_mm, np.moveaxis(np.indices(raster.values.shape), 0, -1))
    np.testing.assert_allclose(raster.values, points_mm @ [1, 2, 3], atol=1e-2)


@given(seeds)
def test_depth_is_near_the_exact_distance(seed):
    flags = np.random.default_rng(seed).random((8, 14, 14)) > 0.01
    flags[3, 4, 5] = False
    raster = Raster(np.empty(flags.shape, np.float32), np.diag([5, 3, 3, 1.0]))
    exact_mm = ndimage.distance_transform_edt(flags, (5, 3, 3))
    ratios = (depth_in(flags, raster)[flags] + 1.5) / exact_mm[flags]
    assert ratios.min() > 0.999 and ratios.max() < 1.2


@pytest.mark.parametrize("contrast", [lambda v: 3 * v, lambda v: np.exp(-v / 2)])
def test_motion_is_recovered_whatever_the_contrast(contrast):
    rng = np.random.default_rng(1)
    values = ndimage.gaussian_filter(rng.standard_normal((24, 64, 64)), (1.5, 3, 3))
    values = (values / values.std() + 4).astype(np.float32)
    fixed = Volume(values, Grid.axial(values.shape, (4, 2, 2)))
    truth = pose(rng, np.array([64, 64, 48]), 4, 5)
    found = register_rigid(fixed, displaced(Volume(contrast(values), fixed.grid), truth))
    corners_mm = np.array([[20, 20, 10], [110, 110, 80]])
    assert np.abs(apply(found.transform, corners_mm) - apply(truth, corners_mm)).max() < 0.3
    assert found.similarity > 0.8 > found.similarity_before


@pytest.mark.parametrize("shape", [(1, 32, 32), (10, 32, 32)])
def test_images_without_structure_are_left_where_they_are(shape):
    flat = Volume(np.ones(shape, np.float32), Grid.axial(shape, (4, 2, 2)))
    found = register_rigid(flat, flat)
    assert (found.transform == np.eye(4)).all() and found.similarity == found.shift_mm == 0


def test_a_real_t1_returns_to_its_t2(data):
    t2, t1 = (stack.load() for stack in read_studies([data / "sarcoma-thigh"])[0].stacks)
    centre_mm = Raster.of(t2, 8).centre_mm
    truth = pose(np.random.default_rng(2), centre_mm)
    found = register_rigid(t2, displaced(t1, truth))
    assert np.linalg.norm(apply(found.transform - truth, centre_mm + 30)) < 1
    assert found.similarity > 1.5 * found.similarity_before


def test_each_leg_is_followed_through_its_own_motion_and_growth(child):
    studies, visits, _ = child
    alignment = align(*(prepare(study.stacks[0].load()) for study in studies[:2]))
    femur_mm = np.array([[0, 0, 45], [10, -10, 30], [0, 0, 150]])
    for side in KNEES_MM:
        first, second = (femur_mm @ m.T + at for m, at in (leg_pose(v, side) for v in visits[:2]))
        assert np.linalg.norm(alignment(first) - second, axis=1).max() < 2.5
        np.testing.assert_allclose(alignment.inverse(alignment(first)), first, atol=0.05)
