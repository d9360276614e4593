"""Reads NIfTI-1 and NIfTI-2 as nibabel does: the sform places the voxels, and else the qform."""

import bz2
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.loadsave import load
from nibabel.nifti1 import Nifti1Pair
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import apply_read_scaling
from numpy.typing import NDArray
from zlib_ng import gzip_ng, zlib_ng

from pipelines.batch.headers import ImageFile, check_size, grid_of
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid

_MM_IN_UNIT = {1: 1000.0, 3: 0.001}
_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
# Inflating a scan takes longer than its features, and zlib-ng does it in a third of zlib's time.
_OPENERS: dict[str, Any] = {".gz": gzip_ng.open, ".bz2": bz2.open}
_ZLIB_ERRORS: tuple[Any, Any] = zlib.error, zlib_ng.error
_DAMAGE = ImageFileError, HeaderDataError, ValueError, EOFError, OSError, *_ZLIB_ERRORS


def read_nifti(path: Path, role: str) -> ImageFile:
    """Reads a NIfTI file, which a refusal calls by its `role`."""
    try:
        image: Any = load(path)
        if not isinstance(image, Nifti1Pair):
            raise InputError(f"the {role} is not NIfTI, and does not say which side is left")
        size = (*image.shape, 1, 1, 1, 1)
        check_size(size[:4], math.prod(size[4:]), role)
        if image.header.get_data_dtype().kind not in "iuf":
            raise InputError(f"the {role} has colours or several values for each voxel")
        stored: Any = image.dataobj
        values = _values(stored).reshape(*size[:3], -1).transpose(2, 1, 0, 3)
        grid = _grid(path, image.header, values.shape[:3], role)
    except InputError:
        raise
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InputError(f"the {role} file is damaged, or not what its name says") from None
    step = abs(float(stored.slope)) if stored.dtype.kind in "iu" else 0.0
    return ImageFile(np.ascontiguousarray(values), grid, value_step=step)


def _values(stored: Any) -> NDArray[Any]:
    path = Path(stored.file_like)
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
        stream.seek(stored.offset)
        content = stream.read(math.prod(stored.shape) * stored.dtype.itemsize)
        stream.read(1)  # gzip compares its checksum only at the end
    raw = np.frombuffer(content, stored.dtype).reshape(stored.shape, order="F")
    values: NDArray[Any] = apply_read_scaling(raw, stored.slope, stored.inter)
    # Scaled values are single precision in ITK, and so in PyRadiomics.
    is_single = values.dtype.kind == "f" and stored.dtype.itemsize < 8
    return values.astype(np.float32 if is_single else values.dtype.newbyteorder("="), copy=False)


def _grid(path: Path, header: Any, shape: tuple[int, ...], role: str) -> Grid:
    if header["sform_code"] or header["qform_code"]:
        columns = np.array(header.get_best_affine()[:3].T, dtype=float) * _RAS_TO_LPS
    else:
        columns = np.eye(4, 3) * np.where(header["pixdim"][1:4] > 0, header["pixdim"][1:4], 1)
    columns *= _MM_IN_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    steps_mm, origin_mm = columns[2::-1], columns[3]
    spacing_mm = np.linalg.norm(steps_mm, axis=1)
    with np.errstate(invalid="ignore"):
        grid = grid_of(shape, spacing_mm, steps_mm / spacing_mm[:, None], origin_mm, role)
    return _to_the_last_bit(grid, path, role)


def _to_the_last_bit(grid: Grid, path: Path, role: str) -> Grid:
    """ITK's numbers where they describe the same grid, so that ties fall as in PyRadiomics."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NiftiImageIO")
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return grid
    if (count := reader.GetDimension()) < 3:
        return grid
    axes = np.reshape(reader.GetDirection(), (count, count))[:3, :3].T[::-1]
    spacing_mm, origin_mm = np.array(reader.GetSpacing()[2::-1]), np.array(reader.GetOrigin()[:3])
    if not Grid.from_steps(grid.shape, axes * spacing_mm[:, None], origin_mm).matches(
        grid, tolerance_mm=1e-3
    ) or not np.allclose(spacing_mm, grid.spacing_mm, rtol=1e-4):
        return grid
    return grid_of(grid.shape, spacing_mm, axes, origin_mm, role)
