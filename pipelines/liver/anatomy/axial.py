"""A CT of any plane, tilt and thickness as the even, axial slices that the networks take."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging import Grid, Mask, Volume, resample

AIR_HU = -1024.0

_LARGEST_MM = (2500, 1000, 1000)
_SLAB_VOXELS = 2_000_000


def corners_mm(grid: Grid, box: tuple[slice, ...] = np.s_[:, :, :]) -> Floats:
    """The centres of the voxels at the corners of a box."""
    spans = (range(size)[part] for size, part in zip(grid.shape, box, strict=True))
    return grid.to_patient([*product(*((span[0], span[-1]) for span in spans))])


def box_around(grid: Grid, points_mm: Floats, margin_mm: float = 0.0) -> tuple[slice, ...]:
    """The box of a grid that holds the points. It has at least one voxel."""
    indices, margins = grid.to_index(points_mm), margin_mm / np.array(grid.spacing_mm)
    starts = np.clip(np.floor(indices.min(axis=0) - margins), 0, np.subtract(grid.shape, 1))
    stops = np.clip(np.ceil(indices.max(axis=0) + margins) + 1, starts + 1, grid.shape)
    return tuple(map(slice, starts.astype(int).tolist(), stops.astype(int).tolist()))


def axial_grid(points_mm: Floats, spacing_mm: tuple[float, float, float]) -> Grid:
    """From foot to head, front to back and right to left, centred on the points' extent."""
    low, high = points_mm.min(axis=0)[::-1], points_mm.max(axis=0)[::-1]
    if (high - low > _LARGEST_MM).any():
        raise InputError("The CT's pixel spacing or positions make it larger than any patient")
    steps = np.floor((high - low) / spacing_mm + 1e-3)
    origin_mm = (low + high - steps * spacing_mm) / 2
    return Grid.axial(tuple(steps.astype(int) + 1), spacing_mm, origin_mm[::-1])


def averaged_onto(volume: Volume, grid: Grid, box: tuple[slice, ...] = np.s_[:, :, :]) -> Volume:
    """The volume's box on a coarser axial grid, with no aliasing and no copy of the whole."""
    own, first = volume.grid.cropped(box), box[0].start or 0
    steps_mm = np.stack([own.normal * own.spacing_mm[0], own.row_step_mm, own.column_step_mm])
    reach = np.linalg.norm(steps_mm[:, ::-1] / grid.spacing_mm, axis=1)
    depth, down, along = np.clip(np.floor(1 / reach + 0.35), 1, own.shape).astype(int).tolist()
    rows, columns = own.rows // down, own.columns // along
    groups = np.array_split(np.arange(own.shape[0]), -(-own.shape[0] // depth))
    binned = np.empty((len(groups), rows, columns), np.float32)
    for plane, group in zip(binned, groups, strict=True):
        slab = volume.values[first + group[0] : first + group[-1] + 1, box[1], box[2]]
        slab = slab[:, : rows * down, : columns * along]
        lines = slab.sum(axis=0, dtype=np.float32).reshape(rows, down, -1).sum(axis=1)
        plane[:] = sum(lines[:, at::along] for at in range(along)) / (len(group) * down * along)
    origins_mm = own.to_patient([(at.mean(), (down - 1) / 2, (along - 1) / 2) for at in groups])
    steps = own.row_step_mm * down, own.column_step_mm * along
    coarse = Grid(origins_mm, *steps, rows, columns, float(own.thicknesses_mm.sum()))
    # Whatever a scanner pads the corners with is air.
    return resample(Volume(binned.clip(AIR_HU, out=binned), coarse), grid, outside=AIR_HU)


def mask_on(grid: Grid, shares: Volume) -> Mask:
    """The voxels of a finer grid where `shares` is over a half."""
    coarse = Mask.of(shares.values > 0.5, shares.grid)
    if coarse.is_empty:
        return Mask(coarse.voxels, grid)
    box = box_around(grid, corners_mm(shares.grid, coarse.box), max(shares.grid.spacing_mm))
    part = grid.cropped(box)
    # The scan's end slices may lie just beyond those of `shares`.
    first, last = shares.grid.to_patient([(-1, 0, 0), (len(shares.values), 0, 0)])
    origins_mm = np.vstack([first, shares.grid.origins_mm, last])
    longer = Volume(
        np.pad(shares.values, ((1, 1), (0, 0), (0, 0)), "edge"),
        replace(shares.grid, origins_mm=origins_mm),
    )
    voxels = np.empty(part.shape, bool)
    depth = max(_SLAB_VOXELS // voxels[0].size, 1)
    for start in range(0, len(voxels), depth):
        slab = np.s_[start : start + depth, :, :]
        voxels[slab] = resample(longer, part, box=slab).values > 0.5
    return Mask.of(voxels, grid, tuple(side.start for side in box), copy=False)


def share_on(grid: Grid, mask: Mask) -> Volume:
    """How much of each voxel of a coarser axial grid a mask fills."""
    if mask.is_empty:
        return Volume(np.zeros(grid.shape, np.float32), grid)
    box = mask.box_with(2 * max(grid.spacing_mm))
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, box, strict=True)]
    voxels: Any = np.pad(mask.voxels, margins)
    return Volume(averaged_onto(Volume(voxels, mask.grid.cropped(box)), grid).values.clip(0), grid)
