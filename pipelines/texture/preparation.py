"""Normalising an image, resampling or cropping it around a lesion, and resegmenting the lesion."""

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, row_ends
from pipelines.compiled import kernel
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import is_even, resample_mask
from pipelines.texture.filters.boxes import widened
from pipelines.texture.interpolation import interpolate_by, is_beyond
from pipelines.texture.lattice import (
    HeaderGrid,
    check_voxels,
    lattice_around,
    lattice_spacing,
    nearest,
)
from pipelines.texture.settings import ExtractionSettings

_statistics: WeakKeyDictionary[Volume, tuple[float, float]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class IntegerVolume(Volume):
    """A volume that was stored as integers, to which PyRadiomics cuts what it resamples.

    Its values may still be integers: converting a whole scan takes longer than a lesion's features.
    """

    stored: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class PreparedLesion:
    """An image and a lesion on one even grid."""

    image: NDArray[Any]
    """In single precision where PyRadiomics works in that, and else in double."""
    lesion: Mask
    outline: Flags
    """Within the lesion's box, the voxels whose shape is measured."""


def prepare(
    volume: Volume, mask: Mask, settings: ExtractionSettings, *, filters: bool = True
) -> PreparedLesion:
    """Does what `settings` ask before any filter. Without `filters`, no surroundings are kept."""
    if mask.is_empty:
        raise InputError("the mask is empty")
    shared = mask.grid.matches(volume.grid, tolerance_mm=1e-4)
    if not shared and _reaches_beyond(mask, volume.grid):
        raise InputError("the mask reaches outside the image")
    values, grid = volume.values, volume.grid
    if settings.normalize:
        mean, deviation = _mean_and_deviation(volume)
        if settings.remove_outliers:
            reach = np.float64(settings.remove_outliers * deviation)
            values = values.clip(mean - reach, mean + reach)
    source = Volume(values, HeaderGrid.covering(grid) if is_even(grid) else grid)

    beyond: Flags | None = None
    if isinstance(source.grid, HeaderGrid) and _has_the_spacing(source.grid, mask, settings):
        lesion = Mask(mask.voxels, source.grid, mask.corner) if shared else _onto(source.grid, mask)
        image, lesion = _cropped(values, _checked(lesion, settings), settings, filters=filters)
    else:
        lattice, lesion, beyond_mask_grid = _onto_lattice(mask, settings)
        _checked(lesion, settings)
        image, beyond = interpolate_by(
            settings.interpolator or "sitkBSpline",
            source,
            lattice,
            to_be_cut=isinstance(volume, IntegerVolume) and not settings.normalize,
        )
        # ITK's word on which voxels lie beyond the image settles those exactly on its edge.
        beyond = beyond_mask_grid if shared and beyond_mask_grid is not None else beyond
    if settings.normalize:
        image = np.subtract(image, mean, dtype=float)
        image *= settings.normalize_scale / deviation
    elif isinstance(volume, IntegerVolume):
        image = image.astype(float) if beyond is None else _cut(image, volume.stored)
    else:
        image = image.astype(values.dtype, copy=False)
    if beyond is not None:
        image[beyond] = 0
    if not settings.normalize and not np.isfinite(image).all():
        raise InputError("the image holds values that are not finite")
    return _resegmented(image, lesion, settings)


def _has_the_spacing(grid: HeaderGrid, mask: Mask, settings: ExtractionSettings) -> bool:
    """An image that has the right voxels already is not resampled, whatever its mask's grid."""
    if settings.spacing_mm is None:
        return True
    wanted_mm = lattice_spacing(mask, HeaderGrid.covering(mask.grid), settings.spacing_mm)
    return np.allclose(grid.header_spacing_mm, wanted_mm)


def _onto(grid: HeaderGrid, mask: Mask) -> Mask:
    if not is_even(mask.grid):
        return resample_mask(mask, grid)
    return Mask.of(nearest(mask, HeaderGrid.covering(mask.grid), grid) == 1, grid)


def _cropped(
    values: NDArray[Any], lesion: Mask, settings: ExtractionSettings, *, filters: bool
) -> tuple[NDArray[Any], Mask]:
    check_voxels(lesion.voxels.shape)
    if filters and not (settings.pre_crop or settings.spacing_mm):
        return values, lesion
    box = widened(lesion.box, [settings.pad_distance * filters] * 3, values.shape)
    first, second, third = (at - part.start for at, part in zip(lesion.corner, box, strict=True))
    return values[box], Mask(lesion.voxels, lesion.grid.cropped(box), (first, second, third))


def _onto_lattice(
    mask: Mask, settings: ExtractionSettings
) -> tuple[HeaderGrid, Mask, Flags | None]:
    """The lattice, the mask on it and, for an even grid, which of its voxels lie beyond that."""
    grid, even = HeaderGrid.covering(mask.grid), is_even(mask.grid)
    evened = mask if even else resample_mask(mask, grid)
    lattice = lattice_around(evened, grid, settings.spacing_mm or (0, 0, 0), settings.pad_distance)
    if not even:
        return lattice, resample_mask(mask, lattice), None
    labels = nearest(mask, grid, lattice)
    return lattice, Mask.of(labels == 1, lattice), labels == 2


def _cut(image: NDArray[Any], stored: np.dtype[Any]) -> NDArray[Any]:
    """To whole numbers, towards zero, as ITK stores an interpolated value."""
    return np.asarray(np.trunc(image.clip(np.iinfo(stored).min, np.iinfo(stored).max)))


def _checked(lesion: Mask, settings: ExtractionSettings, when: str = "") -> Mask:
    axes = sum(extent > 1 for extent in lesion.voxels.shape)
    if axes < settings.minimum_dimensions:
        form = ("a single voxel", "a line of voxels", "a plane of voxels")[axes]
        raise InputError(f"the region is too small{when}: at most {form}")
    if (voxels := np.count_nonzero(lesion.voxels)) <= (settings.minimum_size or 0):
        raise InputError(f"the region is too small{when}: {voxels} voxels, not over minimumROISize")
    return lesion


def _resegmented(image: NDArray[Any], lesion: Mask, settings: ExtractionSettings) -> PreparedLesion:
    if settings.resegment_range is None:
        return PreparedLesion(image, lesion, lesion.voxels)
    values = image[lesion.box][lesion.voxels]
    zero, unit = {
        "absolute": (0.0, 1.0),
        "relative": (0.0, values.max()),
        "sigma": (values.mean(), values.std()),
    }[settings.resegment_mode]
    low, high, *_ = *(zero + unit * end for end in sorted(settings.resegment_range)), math.inf
    inside = lesion.voxels.copy()
    inside[lesion.voxels] = (values >= low) & (values <= high)
    kept = _checked(Mask.of(inside, lesion.grid, lesion.corner), settings, " after resegmentation")
    # PyRadiomics measures the shape of the drawn mask only within the box of what is kept.
    outline = kept.voxels if settings.resegment_shape else lesion.full()[kept.box]
    return PreparedLesion(image, kept, outline)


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
