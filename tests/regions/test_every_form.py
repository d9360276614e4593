"""One random lesion gives the same voxels in every form of outline and mask."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pipelines.batch.dicom_cases import load_outlined_series
from pipelines.batch.image_files import beside, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import resample_mask
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image, PhantomStudy
from testbed.itk import to_image
from tests.support.outline_forms import FORMS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def random_lesion(random):
    """Ragged, with holes, on an oblique grid, and with a satellite some slices away."""
    shape = (12, *random.integers(33, 44, 2).tolist())
    axes = Rotation.random(random_state=random).as_matrix()
    spacing_mm = random.uniform((2, 0.5, 0.5), (6, 2, 2))
    steps = np.array([np.cross(axes[0], axes[1]), axes[1], axes[0]]) * spacing_mm[:, None]
    grid = Grid.from_steps(shape, steps, random.uniform(-200, 200, 3))
    voxels = np.zeros(shape, bool)
    field = ndimage.gaussian_filter(random.normal(size=(5, 22, 22)), (0.7, 1.5, 1.5))
    voxels[1:6, 4:26, 5:27] = field > np.quantile(field, 0.45)
    at, row, column = random.integers((7, 2, 2), (11, 28, 28))
    voxels[at, row : row + 3, column : column + 3] = True
    return Mask.of(voxels, grid)


def mask_files(folder, mask):
    image = sitk.Cast(to_image(Volume(mask.full().astype(np.float32), mask.grid)), sitk.sitkUInt8)
    low, size = mask.corner[::-1], mask.voxels.shape[::-1]
    variants = {
        "whole": image,
        "cropped": sitk.RegionOfInterest(image, size, low),
        "turned": sitk.DICOMOrient(image, "SAR"),
        "of-255": image * 255,
        "float": sitk.Cast(image, sitk.sitkFloat32),
    }
    for name, variant in variants.items():
        for suffix in (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"):
            sitk.WriteImage(variant, path := folder / f"{name}{suffix}")
            yield path
    canonical = nibabel.as_closest_canonical(nibabel.load(folder / "whole.nii"))
    saved = nibabel.Nifti1Image(canonical.get_fdata(), canonical.affine)
    nibabel.save(saved, path := folder / "nibabel.nii.gz")
    yield path


@pytest.mark.parametrize("seed", range(4))
def test_every_form_gives_the_same_voxels(tmp_path, seed):
    lesion = random_lesion(np.random.default_rng(seed))
    volume = Volume(100 + 100 * lesion.full().astype(np.float32), lesion.grid)
    (stack,) = PhantomStudy("FORMS").write(tmp_path / "images", [Image(volume, Kind.T1)]).stacks
    lesion, found = Mask(lesion.voxels, stack.grid, lesion.corner), {}
    for number, (name, write) in enumerate(FORMS.items()):
        path = write(tmp_path / f"{number}.dcm", stack, lesion)
        found[name] = load_outlined_series(tmp_path / "images", path, StructureQuery())[1]
    for path in mask_files(tmp_path, lesion):
        drawn = beside(read_label(path, StructureQuery())[0], stack.grid)
        found[path.name] = resample_mask(drawn, stack.grid)
    wrong = {name: int((mask.full() != lesion.full()).sum()) for name, mask in found.items()}
    assert {name: count for name, count in wrong.items() if count} == {}
