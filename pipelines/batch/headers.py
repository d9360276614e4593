"""What an image file's header must say, whatever its format, and the grid that it describes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.dicom.limits import MAX_VOXELS
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid
from pipelines.texture.lattice import HeaderGrid

# Cosines between axes: what single precision leaves, and what two decimals leave.
_SQUARE, _ROUNDED = 1e-5, 0.015


@dataclass(frozen=True, eq=False)
class ImageFile:
    """The content of a NIfTI, NRRD or MetaImage file."""

    values: NDArray[Any]
    """(slice, row, column, channel), and perhaps read-only."""
    grid: Grid
    fields: Mapping[str, str] = field(default_factory=dict)
    """What 3D Slicer says of its segments."""
    value_step: float = 0.0
    """Between two values that the file can store, where it scales whole numbers."""


def check_size(size: tuple[int, ...], channels: int, role: str) -> None:
    """Raises `InputError` for a file that is too large or holds several volumes.

    `size` is in the file's order, with any volumes after the three axes.
    """
    if math.prod(size) * channels > MAX_VOXELS:
        raise InputError(f"the {role} has more than {MAX_VOXELS:,} voxels")
    if math.prod(size[3:]) > 1:
        raise InputError(f"the {role} holds {math.prod(size[3:])} volumes, not one")


def grid_of(
    shape: tuple[int, ...], spacing_mm: Floats, axes: Floats, origin_mm: Floats, role: str
) -> Grid:
    """Builds the grid that a header describes.

    Axes that rounding left a hair from square are squared; a tilted stack stays tilted.
    """
    if not np.isfinite([*spacing_mm, *axes.ravel(), *origin_mm]).all() or spacing_mm.min() <= 0:
        raise InputError(f"the {role} file does not say where its voxels lie")
    lengths = np.linalg.norm(axes, axis=1)
    if np.abs(axes @ axes.T - np.eye(3)).max() < _SQUARE:
        return HeaderGrid.laid(shape, spacing_mm, axes, origin_mm)
    axes, spacing_mm = axes / lengths[:, None], spacing_mm * lengths
    skew = np.abs(axes @ axes.T - np.eye(3))
    if skew.max() < _ROUNDED:
        left, _, right = np.linalg.svd(axes)
        square = left @ right
        middle_mm = (np.array(shape) - 1) / 2 * spacing_mm
        return HeaderGrid.laid(shape, spacing_mm, square, origin_mm + middle_mm @ (axes - square))
    if skew[1, 2] < _ROUNDED and abs(np.linalg.det(axes)) > 0.5:
        return Grid.from_steps(shape, axes * spacing_mm[:, None], origin_mm)
    degrees = math.degrees(math.asin(min(skew.max(), 1)))
    raise InputError(
        f"the {role}'s axes are {degrees:.1f} degrees from square; resample it to a square grid"
    )
