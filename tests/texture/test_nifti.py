"""NIfTI as nibabel saves it."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pipelines.batch.image_files import beside, read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.errors import InputError
from pipelines.texture.radiomics import extract_features

VALUES = np.random.default_rng(0).integers(100, 900, (24, 22, 12)).astype(np.float64)
LABELS = np.zeros(VALUES.shape)
LABELS[4:10, 3:9, 2:6] = 1
LABELS[12:20, 12:19, 5:10] = 3
OBLIQUE = nibabel.affines.from_matvec(
    Rotation.from_euler("xz", [12, 31], degrees=True).as_matrix() * [0.9, 0.9, 4], [-80.3, 12, 7]
)


def save(path, values, affine=OBLIQUE, *, kind=nibabel.Nifti1Image, dtype=None, change=None):
    image = kind(values, affine, dtype=dtype or values.dtype)
    if change:
        change(image)
    nibabel.save(image, path)
    return path


def assert_placed(grid, affine, tolerance_mm):
    corners = np.array([[0, 0, 0], [23, 0, 0], [0, 21, 0], [23, 21, 11]])
    expected = nibabel.affines.apply_affine(affine, corners) * [-1, -1, 1]
    np.testing.assert_allclose(grid.to_patient(corners[:, ::-1]), expected, atol=tolerance_mm)


def stale_qform(image):
    image.set_qform(np.diag([2, 2, 2, 1]), code=1, update_affine=False)


def only_qform(image):
    image.set_qform(OBLIQUE, code=1)
    image.set_sform(None, code=0)


def in_metres(image):
    image.set_sform(OBLIQUE * [[0.001], [0.001], [0.001], [1]])
    image.header.set_xyzt_units("meter")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.nii.gz", {}),
        ("a.nii.bz2", {"kind": nibabel.Nifti2Image}),
        ("a.hdr", {"kind": nibabel.Nifti1Pair}),
        ("a.nii", {"dtype": np.int64}),
        ("a.nii", {"dtype": np.int16}),
        ("a.nii", {"dtype": np.uint8}),
        ("a.nii", {"change": stale_qform}),
        ("a.nii", {"change": only_qform}),
        ("a.nii", {"change": in_metres}),
    ],
)
def test_every_form_gives_the_same_voxels_in_the_same_place(tmp_path, name, options):
    volume = read_image(save(tmp_path / name, VALUES[..., None], **options))
    np.testing.assert_allclose(volume.values, VALUES.T, atol=1.6)
    assert_placed(volume.grid, OBLIQUE, 1e-3)
    path = save(tmp_path / name, LABELS, **options)
    for number in (1, 3):
        mask, _ = read_label(path, StructureQuery(label=str(number), number=number))
        assert np.array_equal(mask.full(), number == LABELS.T)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.integers(2, 6))
def test_rounded_axes_are_squared_and_stay_in_place(tmp_path_factory, seed, decimals):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("nifti")
    axes = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1], 3)
    exact = nibabel.affines.from_matvec(axes * rng.uniform(1, 4, 3), rng.uniform(-99, 99, 3))
    grid = read_image(save(folder / "a.nii", VALUES, exact.round(decimals))).grid
    assert_placed(grid, exact, 1e-3 + 40 * 10.0**-decimals)
    assert abs(grid.row_step_mm @ grid.column_step_mm) < 1e-4 and grid.tilt_deg < 0.01


def test_a_mask_rounded_otherwise_than_its_image_gives_the_same_features(tmp_path):
    volume = read_image(save(tmp_path / "a.nii", VALUES))
    masks = (
        read_label(save(tmp_path / "m.nii", LABELS, affine), StructureQuery())[0]
        for affine in (OBLIQUE, OBLIQUE.round(3))
    )
    exact, rounded = (extract_features(volume, beside(mask, volume.grid)) for mask in masks)
    assert exact == rounded


def test_a_tilted_stack_keeps_its_tilt_and_volume(tmp_path):
    tilted = np.diag([2.0, 2, 2, 1])
    tilted[1, 2] = 0.5
    volume = read_image(save(tmp_path / "a.nii", VALUES, tilted))
    assert_placed(volume.grid, tilted, 1e-4)
    mask, _ = read_label(save(tmp_path / "m.nii", LABELS, tilted), StructureQuery())
    assert extract_features(volume, mask)["original_shape_VoxelVolume"] == pytest.approx(144 * 8)


def test_the_grid_is_itks_to_the_last_bit_where_itk_reads_the_file(tmp_path):
    path = save(tmp_path / "a.nii", VALUES)
    grid, theirs = read_image(path).grid, sitk.ReadImage(path)
    assert tuple(grid.header_spacing_mm[::-1]) == theirs.GetSpacing()
    assert tuple(grid.header_axes[::-1].T.ravel()) == theirs.GetDirection()


@pytest.mark.parametrize("dtype", [np.int16, ">i2", ">f4"])
def test_a_file_of_several_gzip_members_has_the_values_that_nibabel_reads(tmp_path, dtype):
    header = nibabel.Nifti1Header(endianness=">" if isinstance(dtype, str) else "<")
    content = nibabel.Nifti1Image(VALUES / 7, OBLIQUE, header, dtype=dtype).to_bytes()
    path = tmp_path / "a.nii.gz"
    path.write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    expected = np.asarray(nibabel.load(path).dataobj).astype(np.float32)
    np.testing.assert_array_equal(read_image(path).values, expected.T)


@pytest.mark.parametrize("place", [-6, -300], ids=["checksum", "stream"])
def test_a_changed_byte_in_a_compressed_file_is_noticed(tmp_path, place):
    path = save(tmp_path / "a.nii.gz", np.tile(VALUES, (3, 3, 3)))
    content = bytearray(path.read_bytes())
    content[place] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


def test_what_cannot_be_measured_is_refused_by_its_cause(tmp_path):
    sheared = np.eye(4)
    sheared[0, 1] = 0.2
    with pytest.raises(InputError, match=r"axes are 11\.3 degrees from square"):
        read_image(save(tmp_path / "a.nii", VALUES, sheared))
    with pytest.raises(InputError, match="probability map"):
        read_label(save(tmp_path / "m.nii", LABELS / 3), StructureQuery())
    mask, _ = read_label(
        save(tmp_path / "m.nii", np.where(LABELS, 1, np.nan), np.eye(4)), StructureQuery()
    )
    assert mask.voxels.sum() == np.count_nonzero(LABELS)
    with pytest.raises(InputError, match="without the image's spacing"):
        beside(mask, read_image(save(tmp_path / "a.nii", VALUES, np.diag([2, 2, 2, 1]))).grid)
    (tmp_path / "text.nii").write_text("not an image")
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "text.nii")
