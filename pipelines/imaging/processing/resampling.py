"""Moves volumes and masks between grids, exactly so for tilted and unevenly spaced ones."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.compiled import kernel
from pipelines.dicom import limits
from pipelines.errors import InputError
from pipelines.imaging.grid import Floats, Grid, Mask, Volume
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
        return Volume(volume.values, grid)
    return Volume(_sampled(volume.values, volume.grid, grid, nearest, outside), grid)


def resample_mask(mask: Mask, grid: Grid) -> Mask:
    """The voxels of `grid` that the mask fills most, as many as keep its volume."""
    if mask.grid.matches(grid):
        return Mask(mask.voxels, grid, mask.corner)
    box = _box_over(mask, grid)
    if mask.is_empty or any(part.start >= part.stop for part in box):
        return Mask(np.zeros((0, 0, 0), bool), grid)
    # One empty voxel all round lets the edge fall halfway, as it does in the whole array.
    wide = mask.box_with(min(mask.grid.spacing_mm) / 2)
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, wide, strict=True)]
    voxels = np.pad(mask.voxels, margins).astype(np.float32)
    share = _sampled(voxels, mask.grid.cropped(wide), grid.cropped(box), False, 0.0)
    return Mask.of(_fullest(share, grid, box), grid, tuple(part.start for part in box))


def _fullest(share: NDArray[np.float32], grid: Grid, box: tuple[slice, ...]) -> NDArray[np.bool_]:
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
    return resample(volume, even_grid(volume.grid), outside=outside)


def warm() -> None:
    values, grid = np.zeros((1, 1, 1), np.float32), Grid.axial((1, 1, 1), (1, 1, 1))
    _sampled(values, grid, grid, False, 0.0)


def _check_size(voxels: float) -> None:
    if voxels > limits.MAX_VOXELS:
        raise InputError(f"Resampling would give more than {limits.MAX_VOXELS:,} voxels")


def _box_over(mask: Mask, grid: Grid) -> tuple[slice, ...]:
    """Every slice's corners count, since neither grid need be straight."""
    slices, rows, columns = mask.box
    corners = product(
        range(slices.start - 1, slices.stop + 1),
        (rows.start - 1, rows.stop),
        (columns.start - 1, columns.stop),
    )
    indices = grid.to_index(mask.grid.to_patient(list(corners)))
    starts = np.clip(np.floor(indices.min(axis=0)) - 1, 0, grid.shape).astype(int).tolist()
    stops = np.clip(np.ceil(indices.max(axis=0)) + 2, 0, grid.shape).astype(int).tolist()
    return tuple(map(slice, starts, stops))


def _sampled(
    values: NDArray[Any], source: Grid, target: Grid, nearest: bool, outside: float
) -> NDArray[np.float32]:
    _check_size(float(np.prod(target.shape, dtype=float)))
    # Both grids are put in terms of depth along the source's normal, its rows and its columns.
    basis = np.linalg.inv(np.stack([source.normal, source.row_step_mm, source.column_step_mm]))
    knots = source.to_patient([(at, 0, 0) for at in range(max(len(values), 2))]) @ basis
    steps = np.stack([target.row_step_mm, target.column_step_mm]) @ basis
    out = np.empty(target.shape, np.float32)
    values = np.require(values, np.float32, ["C", "W"])
    origins = target.origins_mm @ basis

    def fill(slab: slice) -> None:
        _fill(values, knots, origins[slab], steps, nearest, float(outside), out[slab])

    if out.size < _WORTH_THREADS:
        fill(slice(None))
    else:
        depth = -(-len(out) // (4 * thread_count()))
        in_threads(fill, (slice(at, at + depth) for at in range(0, len(out), depth)))
    return out


@kernel
def _fill(
    values: NDArray[np.float32],
    knots: Floats,
    origins: Floats,
    steps: Floats,
    nearest: bool,
    outside: float,
    out: NDArray[np.float32],
) -> None:
    slices, rows, columns = values.shape
    below = 0
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            start_z = origins[k, 0] + j * steps[0, 0]
            start_y = origins[k, 1] + j * steps[0, 1]
            start_x = origins[k, 2] + j * steps[0, 2]
            low, high = np.inf, -np.inf
            per_mm = low_y = low_x = drift_y = drift_x = 0.0
            for i in range(out.shape[2]):
                depth = start_z + i * steps[1, 0]
                if not low <= depth <= high:
                    while below > 0 and depth < knots[below, 0]:
                        below -= 1
                    while below < len(knots) - 2 and depth > knots[below + 1, 0]:
                        below += 1
                    low, high = knots[below, 0], knots[below + 1, 0]
                    low_y, low_x = knots[below, 1], knots[below, 2]
                    drift_y, drift_x = knots[below + 1, 1] - low_y, knots[below + 1, 2] - low_x
                    per_mm = 1 / (high - low)
                along = (depth - low) * per_mm
                z = below + along
                y = start_y + i * steps[1, 1] - low_y - along * drift_y
                x = start_x + i * steps[1, 2] - low_x - along * drift_x
                if not (
                    -0.5 <= z <= slices - 0.5
                    and -0.5 <= y <= rows - 0.5
                    and -0.5 <= x <= columns - 0.5
                ):
                    out[k, j, i] = outside
                    continue
                z0, z1, dz = _neighbours(z, slices, nearest)
                y0, y1, dy = _neighbours(y, rows, nearest)
                x0, x1, dx = _neighbours(x, columns, nearest)
                a = values[z0, y0, x0] + dx * (values[z0, y0, x1] - values[z0, y0, x0])
                b = values[z0, y1, x0] + dx * (values[z0, y1, x1] - values[z0, y1, x0])
                c = values[z1, y0, x0] + dx * (values[z1, y0, x1] - values[z1, y0, x0])
                d = values[z1, y1, x0] + dx * (values[z1, y1, x1] - values[z1, y1, x0])
                near, far = a + dy * (b - a), c + dy * (d - c)
                out[k, j, i] = near + dz * (far - near)


@kernel
def _neighbours(at: float, size: int, nearest: bool) -> tuple[np.uint64, np.uint64, np.float32]:
    """Unsigned indices spare Numba its check for negative ones."""
    at = min(max(at, 0.0), size - 1.0)
    if nearest:
        index = np.uint64(int(at + 0.5))
        return index, index, np.float32(0)
    first = int(at)
    return np.uint64(first), np.uint64(min(first + 1, size - 1)), np.float32(at - first)
