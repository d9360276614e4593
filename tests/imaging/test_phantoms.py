import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.anatomy import bias_field, ellipsoid, smooth_noise, with_rician_noise
from pipelines.phantoms.encoding import Image, PhantomStudy, Series, Vendor
from testbed.itk import from_image
from tests.support.imaging import grid_at, image
from tests.support.validators import dciodvfy_errors

GRID = Grid.axial((24, 60, 70), (2.5, 1, 0.8), (-28, -30, -30))


@pytest.mark.parametrize(
    ("vendor", "enhanced"), [*((vendor, False) for vendor in Vendor), (Vendor.PHILIPS, True)]
)
def test_studies_are_valid_marked_and_repeatable(tmp_path, vendor, enhanced):
    one = grid_at([0])
    groups = [
        *([image(kind, grid=one)] for kind in (Kind.STIR, Kind.WATER, Kind.CT)),
        [image(Kind.DWI, grid=one, b_value=800), image(Kind.ADC, grid=one, level=1e-3)],
    ]
    series = [Series(images, enhanced=enhanced, contrast=True) for images in groups]
    phantom = PhantomStudy("PHANTOM-1", vendor=vendor, body_part="THIGH", laterality="L")
    study, again = (phantom.write(tmp_path / name, series) for name in "ab")
    assert study.is_phantom
    assert {stack.laterality for stack in study.stacks} == {"L"}
    for instance, twin in zip(study.instances, again.instances, strict=True):
        assert dciodvfy_errors(instance.path) == []
        assert instance.path.read_bytes() == twin.path.read_bytes()


def test_simpleitk_reads_the_same_volume(tmp_path):
    values = np.rint(ellipsoid(GRID, (5, -8, 3), (12, 9, 15)) * 1100 - 1000)
    study = PhantomStudy("PHANTOM-1").write(tmp_path, [Image(Volume(values, GRID), Kind.CT)])
    theirs = from_image(sitk.ReadImage([instance.path for instance in study.instances]))
    assert theirs.grid.matches(GRID)
    np.testing.assert_array_equal(theirs.values, values)


def test_an_ellipsoid_has_its_volume_and_soft_edges():
    share = ellipsoid(
        GRID, (1, 2, 3), (20, 12, 16), axes=[[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]]
    )
    assert share.sum() * 2 == pytest.approx(4 / 3 * np.pi * 20 * 12 * 16, rel=0.01)
    assert ((share > 0.1) & (share < 0.9)).any()
    assert not ellipsoid(GRID, (500, 0, 0), 10).any()


def test_noise_and_shading():
    random = np.random.default_rng(0)
    air = with_rician_noise(np.zeros(GRID.shape, np.float32), 10, random)
    assert air.mean() == pytest.approx(10 * np.sqrt(np.pi / 2), rel=0.01)
    assert smooth_noise(GRID, 3, random).std() == pytest.approx(1, abs=0.1)
    assert np.abs(np.log(bias_field(GRID, random, strength=0.3))).max() == pytest.approx(0.3, 1e-4)
