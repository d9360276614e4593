"""The public sarcomas with their outlines."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pipelines.alt.method.fat import muscle_and_fat
from pipelines.batch.dicom_cases import load_outlined_series
from pipelines.batch.picking import StructureQuery
from pipelines.imaging.grid import Mask, Volume
from pipelines.regions.growing.estimate import MR, Method
from pipelines.regions.marks import Mark
from pipelines.texture.lattice import HeaderGrid
from testbed import DATA
from testbed.fat import calipers_on_bright
from testbed.itk import from_image

THIGH = DATA / "sarcoma-thigh"

Case = tuple[Volume, Mask]


def sarcoma(number: str) -> list[Path]:
    """The files of one sarcoma's image and mask."""
    return [DATA / f"sarcoma-t1/nifti/STS_{number}_{kind}.nii.gz" for kind in ("image", "mask")]


def sarcoma_files() -> list[list[Path]]:
    return [sarcoma(path.name[4:7]) for path in sorted(DATA.glob("sarcoma-t1/nifti/*_image*"))]


def read_sarcomas() -> Iterator[Case]:
    for paths in sarcoma_files():
        volume, drawn = (from_image(sitk.ReadImage(path)) for path in paths)
        yield volume, Mask.of(drawn.values, volume.grid)


def blind_to(number: int) -> Method:
    """Growing on MR by the one network that never saw this one of `read_sarcomas`."""
    return replace(MR, networks=(MR.networks[number % len(MR.networks)],))


def calipers_on_muscle(volume: Volume, tumour: Mask) -> Iterator[Mark]:
    """Across the three thickest muscles round a tumour on T1."""
    muscle, _ = muscle_and_fat(volume, tumour)
    lean = np.abs(ndimage.uniform_filter(volume.values, (1, 3, 3)) / muscle - 1) < 0.35
    clear = ~ndimage.binary_dilation(tumour.full(), iterations=5)
    return calipers_on_bright(volume, lean & clear, 0, 3)


def thigh() -> tuple[sitk.Image, sitk.Image]:
    volume, mask, *_ = load_outlined_series(
        THIGH / "MR_T1", THIGH / "MR_T1", StructureQuery(segment="GTV_Mass")
    )
    images = [sitk.GetImageFromArray(a) for a in (volume.values, mask.full().astype(np.uint8))]
    for image in images:
        image.CopyInformation(HeaderGrid.covering(volume.grid).blank())
    return images[0], images[1]
