"""Moves volumes and masks between grids, exactly so for tilted and unevenly spaced ones."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Values
from pipelines.dicom import limits
from pipelines.dicom.loading import StoredValues
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.interpolation import sample_slices
from pipelines.parallel import in_threads, thread_count

_TOLERANCE_MM = 0.02
_SURELY = 0.25
"""A voxel with less of a mask than this is outside it; one that lacks less is inside."""
_WORTH_THREADS = 500_000


def resample(
    volume: Volume,
    grid: Grid,
    *,
    box: tuple[slice, ...] | None = None,
    nearest: bool = False,
    outside: float = 0.0,
) -> Volume:
    """The volume on `grid`, or on the `box` of it. Linear unless `nearest`.

    A voxel reaches half a step beyond its centre; past the outermost ones the value is `outside`.
    """
    grid = grid if box is None else grid.cropped(box)
    if volume.grid.matches(grid, tolerance_mm=1e-4):
        return Volume(np.asarray(volume.values), grid)
    if isinstance(volume.values, StoredValues):
        near = _box_over(grid, tuple(slice(0, size) for size in grid.shape), volume.grid)
        if any(part.start >= part.stop for part in near):
            return Volume(np.full(grid.shape, outside, np.float32), grid)
        volume = volume.cropped(near)
    return Volume(_sampled(volume.values, volume.grid, grid, nearest, outside), grid)


def resample_mask(mask: Mask, grid: Grid) -> Mask:
    """The voxels of `grid` that the mask fills most, as many as keep its volume."""
    if mask.grid.matches(grid):
        return Mask(mask.voxels, grid, mask.corner)
    box = _box_over(mask.grid, mask.box, grid)
    if mask.is_empty or any(part.start >= part.stop for part in box):
        return Mask(np.zeros((0, 0, 0), bool), grid)
    # One empty voxel all round lets the edge fall halfway, as it does in the whole array.
    wide = mask.box_with(min(mask.grid.spacing_mm) / 2)
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, wide, strict=True)]
    voxels = np.pad(mask.voxels, margins).astype(np.float32)
    share = _sampled(voxels, mask.grid.cropped(wide), grid.cropped(box), False, 0.0)
    return Mask.of(_fullest(share, grid, box), grid, tuple(part.start for part in box))


def _fullest(share: Values, grid: Grid, box: tuple[slice, ...]) -> Flags:
    """A fixed cut at one half would gain or lose whole slices where the two grids are parallel."""
    inside = share > 1 - _SURELY
    doubtful = np.argwhere((share >= _SURELY) & ~inside)
    if not len(doubtful):
        return inside
    depths_mm = grid.thicknesses_mm[box[0]]
    owed_mm = (share.sum(axis=(1, 2), dtype=float) - inside.sum(axis=(1, 2))) @ depths_mm
    # Of equally full voxels, the nearest to the middle go first, which keeps the shape compact.
    distances_mm = np.linalg.norm((doubtful - doubtful.mean(axis=0)) * grid.spacing_mm, axis=1)
    ranked = doubtful[np.lexsort((distances_mm, -share[tuple(doubtful.T)].round(3)))]
    own_mm = depths_mm[ranked[:, 0]]
    inside[tuple(ranked[own_mm.cumsum() - own_mm / 2 < owed_mm].T)] = True
    return inside


def is_even(grid: Grid) -> bool:
    """Whether the slices are evenly spaced and square to their normal."""
    slices = len(grid.origins_mm)
    step_mm = (grid.origins_mm[-1] - grid.origins_mm[0]) @ grid.normal / max(slices - 1, 1)
    expected = grid.origins_mm[0] + np.arange(slices)[:, None] * step_mm * grid.normal
    return bool(np.abs(grid.origins_mm - expected).max() <= _TOLERANCE_MM)


def even_grid(grid: Grid, spacing_mm: tuple[float, float, float] | None = None) -> Grid:
    """An evenly spaced, orthogonal grid that covers `grid`; the same one if it already is."""
    if spacing_mm is None and is_even(grid):
        return grid
    own_mm = np.array(grid.spacing_mm)
    axes = np.stack([grid.normal, grid.row_step_mm / own_mm[1], grid.column_step_mm / own_mm[2]])
    origins = (grid.origins_mm - grid.origins_mm[0]) @ axes.T
    low = origins.min(axis=0)
    extent_mm = origins.max(axis=0) - low + own_mm * (0, grid.rows - 1, grid.columns - 1)
    steps_mm = own_mm if spacing_mm is None else np.array(spacing_mm)
    shape = np.round(extent_mm / steps_mm) + 1
    _check_size(float(shape.prod()))
    origin_mm = grid.origins_mm[0] + low @ axes
    return Grid.from_steps(tuple(map(int, shape)), axes * steps_mm[:, None], origin_mm)


def evened(volume: Volume, *, outside: float = 0.0) -> Volume:
    """The volume resampled onto its `even_grid`."""
    return resample(volume, even_grid(volume.grid), outside=outside)


def warm() -> None:
    """Loads the resampling kernel, so that the first analysis need not wait for it."""
    values, grid = np.zeros((1, 1, 1), np.float32), Grid.axial((1, 1, 1), (1, 1, 1))
    _sampled(values, grid, grid, False, 0.0)


def _check_size(voxels: float) -> None:
    if voxels > limits.MAX_VOXELS:
        raise InputError(f"Resampling would give more than {limits.MAX_VOXELS:,} voxels")


def _box_over(source: Grid, box: tuple[slice, ...], grid: Grid) -> tuple[slice, ...]:
    """Every slice's corners count, since neither grid need be straight."""
    slices, rows, columns = box
    corners = product(
        range(slices.start - 1, slices.stop + 1),
        (rows.start - 1, rows.stop),
        (columns.start - 1, columns.stop),
    )
    indices = grid.to_index(source.to_patient(list(corners)))
    starts = np.clip(np.floor(indices.min(axis=0)) - 1, 0, grid.shape).astype(int).tolist()
    stops = np.clip(np.ceil(indices.max(axis=0)) + 2, 0, grid.shape).astype(int).tolist()
    return tuple(map(slice, starts, stops))


def _sampled(
    values: NDArray[Any], source: Grid, target: Grid, nearest: bool, outside: float
) -> Values:
    _check_size(float(np.prod(target.shape, dtype=float)))
    # Both grids are put in terms of depth along the source's normal, its rows and its columns.
    basis = np.linalg.inv(np.stack([source.normal, source.row_step_mm, source.column_step_mm]))
    knots = source.to_patient([(at, 0, 0) for at in range(max(len(values), 2))]) @ basis
    steps = np.stack([target.row_step_mm, target.column_step_mm]) @ basis
    out = np.empty(target.shape, np.float32)
    values = np.require(values, np.float32, ["C", "W"])
    origins = target.origins_mm @ basis

    def fill(slab: slice) -> None:
        sample_slices(values, knots, origins[slab], steps, nearest, float(outside), out[slab])

    if out.size < _WORTH_THREADS:
        fill(slice(None))
    else:
        depth = -(-len(out) // (4 * thread_count()))
        in_threads(fill, (slice(at, at + depth) for at in range(0, len(out), depth)))
    return out
