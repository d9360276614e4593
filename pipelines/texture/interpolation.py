"""Interpolation of an image. The cubic B-spline reads only the part of it that it needs."""

from itertools import product
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.separable import SPLINE_REACH, mix, spline_weights
from pipelines.texture.filters.boxes import Box, widened
from pipelines.texture.lattice import HeaderGrid, resampled

_REACH_TO_THE_LAST_BIT = 40
_REACH_OF_THE_OTHERS = 8
"""The widest of them are the windowed sincs, with a radius of five voxels."""
_TIE, _TIES_BY_CHANCE = 1e-8, 1e-5
_ORDERS = {"sitkNearestNeighbor": 0, "sitkLinear": 1}


def interpolate(volume: Volume, target: Grid) -> tuple[Floats, Flags]:
    """The volume, mirrored at its edges, on an even grid; and which voxels lie beyond it."""
    shape = volume.values.shape
    places = _parallel_places(volume.grid, target)
    if places is None:
        return _interpolate_anywhere(volume, target, order=3)
    taps = [spline_weights(place, size) for place, size in zip(places, shape, strict=True)]
    block = volume.values[tuple(span for _, span in taps)]
    values: NDArray[Any] = np.require(block, np.result_type(block, np.float32), ["W"])
    for axis in sorted(range(3), key=lambda axis: len(places[axis]) / values.shape[axis]):
        values = mix(taps[axis][0], values, axis)
    slices, rows, columns = (is_beyond(p, size) for p, size in zip(places, shape, strict=True))
    return values, slices[:, None, None] | rows[:, None] | columns


def interpolate_by(
    interpolator: str, volume: Volume, target: HeaderGrid, *, to_be_cut: bool = False
) -> tuple[Floats, Flags]:
    """Like `interpolate`, by any of ITK's interpolators.

    Where a spline that is `to_be_cut` to whole numbers passes through them, rounding error decides
    between two. Only ITK's own spline, though slower, then decides as in PyRadiomics.
    """
    if interpolator == "sitkBSpline":
        values, beyond = interpolate(volume, target)
        if not to_be_cut:
            return values, beyond
        whole = values.round()
        ties = (np.abs(values - whole) < _TIE) & (whole != 0) & ~beyond
        if not isinstance(volume.grid, HeaderGrid) or ties.mean() < _TIES_BY_CHANCE:
            return np.where(ties, whole, values), beyond
        return _spline_of_itk(volume.values, volume.grid, target), beyond
    if isinstance(volume.grid, HeaderGrid):
        box = _box_under(target, volume.grid, _REACH_OF_THE_OTHERS)
        image = _in_place(sitk.GetImageFromArray(volume.values[box]), box, volume.grid)
        values = resampled(image, target, interpolator, sitk.sitkFloat64, beyond=-np.inf)
        return values, np.isneginf(values)
    if interpolator not in _ORDERS:
        raise InputError(f"{interpolator} is not supported on tilted or unevenly spaced slices")
    return _interpolate_anywhere(volume, target, _ORDERS[interpolator])


def _spline_of_itk(values: NDArray[Any], grid: HeaderGrid, target: HeaderGrid) -> Floats:
    box = _box_under(target, grid, _REACH_TO_THE_LAST_BIT)
    fit = sitk.BSplineDecompositionImageFilter()
    fit.SetSplineOrder(3)
    spline = _in_place(fit.Execute(sitk.GetImageFromArray(values[box].astype(float))), box, grid)
    return resampled(spline, target, "sitkBSplineResampler", sitk.sitkFloat64, beyond=0)


def _box_under(target: Grid, grid: Grid, reach: int) -> Box:
    """The voxels of `grid` within `reach` of those that the target covers."""
    corners = grid.to_index(target.to_patient(list(product(*((0, n - 1) for n in target.shape)))))
    spans = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in corners.T)
    return widened(spans, [reach] * 3, grid.shape)


def _in_place(part: sitk.Image, box: Box, grid: HeaderGrid) -> sitk.Image:
    """A part of an image at its own indices, which decide how ITK's resampling rounds."""
    image = sitk.Image([span.stop for span in box[::-1]], part.GetPixelID())
    image[box[::-1]] = part
    return grid.place(image)


def _parallel_places(source: Grid, target: Grid) -> list[Floats] | None:
    """The source index of the target's planes along each axis, if the axes of both are the same."""
    edges = [np.outer(np.arange(size), np.eye(3)[axis]) for axis, size in enumerate(target.shape)]
    indices = source.to_index(target.to_patient(np.concatenate(edges)))
    places = []
    for axis, line in enumerate(np.split(indices, np.cumsum(target.shape[:2]))):
        if np.abs(line - line[0])[:, np.arange(3) != axis].max() > 1e-6:
            return None
        places.append(line[:, axis])
    return places


def is_beyond(places: Floats, size: int | tuple[int, ...]) -> Flags:
    """Tells which fractional indices lie outside an array of this size."""
    return np.asarray((places < -0.5) | (places >= np.subtract(size, 0.5)))


def _interpolate_anywhere(volume: Volume, target: Grid, order: int) -> tuple[Floats, Flags]:
    """Interpolates by index, so tilted and uneven slices need no first resampling to blur them."""
    from scipy import ndimage

    shape = volume.values.shape
    indices = np.moveaxis(np.indices(target.shape, dtype=np.int32), 0, -1)
    places = np.array([volume.grid.to_index(target.to_patient(plane)) for plane in indices])
    first = np.clip(places.min(axis=(0, 1, 2)) - SPLINE_REACH, 0, np.subtract(shape, 1)).astype(int)
    ends = np.maximum(places.max(axis=(0, 1, 2)) + SPLINE_REACH + 1, 1).astype(int)
    block = volume.values[tuple(map(slice, first, ends))]
    values = ndimage.map_coordinates(
        block,
        np.moveaxis(places - first, -1, 0),
        float,
        order,
        "mirror" if order > 1 else "nearest",
    )
    return values, np.asarray(is_beyond(places, shape).any(axis=-1))
