"""Normalising an image, and resampling it and a lesion to cubic voxels."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats, row_ends
from pipelines.compiled import kernel
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import is_even, resample_mask
from pipelines.texture.interpolation import interpolate, is_beyond
from pipelines.texture.lattice import HeaderGrid, lattice_around, nearest
from pipelines.texture.names import NORMALISED_SD, SPACING_MM

_statistics: WeakKeyDictionary[Volume, tuple[float, float]] = WeakKeyDictionary()


def prepare(volume: Volume, mask: Mask) -> tuple[Floats, Mask]:
    """The normalised image around a lesion, and the lesion on the same grid."""
    if mask.is_empty:
        raise InputError("the mask is empty")
    shared = mask.grid.matches(volume.grid, tolerance_mm=1e-4)
    if not shared and _reaches_beyond(mask, volume.grid):
        raise InputError("the mask reaches outside the image")
    mean, deviation = _mean_and_deviation(volume)
    if is_even(volume.grid):
        volume = Volume(volume.values, HeaderGrid.covering(volume.grid))

    lesion, beyond_mask_grid = _onto_lattice(mask, volume.grid)
    if sum(extent > 1 for extent in lesion.voxels.shape) < 2:
        raise InputError(f"the region is too small: at most a line of {SPACING_MM:g} mm voxels")
    image, beyond = interpolate(volume, lesion.grid)
    image -= mean
    image *= NORMALISED_SD / deviation
    # ITK's word on which voxels lie beyond the image settles those exactly on its edge.
    image[beyond_mask_grid if shared and beyond_mask_grid is not None else beyond] = 0
    return image, lesion


def _onto_lattice(mask: Mask, image_grid: Grid) -> tuple[Mask, Flags | None]:
    """The mask on its lattice and, for an even grid, which of the voxels lie beyond that."""
    grid = HeaderGrid.covering(mask.grid)
    if not is_even(mask.grid):
        evened = resample_mask(mask, grid)
        return resample_mask(mask, lattice_around(evened, grid, image_grid.spacing_mm)), None
    if isinstance(image_grid, HeaderGrid) and np.allclose(image_grid.spacing_mm, SPACING_MM):
        # An image that has the right voxels already is not resampled, whatever its mask's grid.
        mask, grid = Mask.of(nearest(mask, grid, image_grid) == 1, image_grid), image_grid
        if mask.is_empty:
            return mask, None
    lattice = lattice_around(mask, grid, image_grid.spacing_mm)
    labels = nearest(mask, grid, lattice)
    return Mask.of(labels == 1, lattice), labels == 2


def _reaches_beyond(mask: Mask, grid: Grid) -> bool:
    ends_mm = mask.grid.to_patient(row_ends(mask.voxels) + mask.corner)
    return bool(is_beyond(grid.to_index(ends_mm), grid.shape).any())


def _mean_and_deviation(volume: Volume) -> tuple[float, float]:
    """Of the whole image, so they are kept for its other lesions."""
    if volume not in _statistics:
        values = volume.values.ravel()
        mean, squares = _mean_and_squares(values)
        if not math.isfinite(squares):
            raise InputError("the image holds values that are not finite")
        if squares <= 0:
            raise InputError("the image has the same value everywhere")
        _statistics[volume] = mean, math.sqrt(squares / (len(values) - 1))
    return _statistics[volume]


@kernel
def _mean_and_squares(values: NDArray[Any]) -> tuple[float, float]:
    first = np.float64(values[0])
    total = squares = 0.0
    for index in range(len(values)):
        away = np.float64(values[index]) - first
        total += away
        squares += away * away
    return float(first + total / len(values)), squares - total * total / len(values)
