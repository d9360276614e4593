"""An outline as filled parallel planes, and those planes as a mask on any grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Flags, Floats, row_ends
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask
from pipelines.regions.geometry.polygons import fill_contours

MAX_VOXELS = 200_000_000
MAX_SIDE = 4096
MAX_CONTOURS = 10_000

_SAME_PLANE_MM = 0.1
_ON_SLICE = 0.1
_ON_PIXEL = 0.05


@dataclass(frozen=True)
class FilledPlane:
    """The pixels that an outline fills in one plane."""

    origin_mm: Floats
    pixels: Flags
    corner: tuple[int, int]
    """Where `pixels` begins, in rows and columns from the origin."""

    @classmethod
    def cropped(cls, origin_mm: Floats, image: Flags) -> FilledPlane:
        rows, columns = np.flatnonzero(image.any(axis=1)), np.flatnonzero(image.any(axis=0))
        if not len(rows):
            return cls(origin_mm, image[:0, :0].copy(), (0, 0))
        box = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(origin_mm, box.copy(), (int(rows[0]), int(columns[0])))


@dataclass(frozen=True)
class Planes:
    """An outline as parallel filled planes, which belong to no grid."""

    planes: tuple[FilledPlane, ...]
    row_step_mm: Floats
    column_step_mm: Floats
    step_mm: float | None = None
    """Between the slices that the planes lie on, where that is known."""
    continuous: bool = False
    """Whether they stand for all that lies between them, however far apart they are."""

    @property
    def steps_mm(self) -> Floats:
        """(2, 3): from row to row, and from column to column."""
        return np.stack([self.row_step_mm, self.column_step_mm])

    @property
    def normal(self) -> Floats:
        normal = np.cross(self.column_step_mm, self.row_step_mm)
        return np.asarray(normal / np.linalg.norm(normal))

    def has_pixels_of(self, grid: Grid) -> bool:
        """Whether its rows and columns have the directions and spacing of the grid's."""
        drift = np.abs(
            [self.row_step_mm - grid.row_step_mm, self.column_step_mm - grid.column_step_mm]
        )
        return bool(drift.max() * max(grid.rows, grid.columns) <= _ON_PIXEL * min(grid.spacing_mm))

    def slice_mm_on(self, grid: Grid) -> float:
        """The spacing of the grid's slices where the planes lie, as it may be uneven."""
        slices = grid.to_index([plane.origin_mm for plane in self.planes])[:, 0]
        return float(np.median(grid.thicknesses_mm.take(np.round(slices).astype(int), mode="clip")))


@dataclass(frozen=True)
class Layers:
    """The filled planes of an outline in one array, in order, with no room for gaps."""

    voxels: Flags
    origins_mm: Floats
    """Of each layer's first pixel."""


def layers_of(outline: Planes) -> Layers:
    """Stacks the filled planes of an outline in one array."""
    filled = [plane for plane in outline.planes if plane.pixels.any()]
    steps = outline.steps_mm
    origins = np.array([plane.origin_mm for plane in filled])
    groups = _group(origins @ outline.normal)
    offsets = np.zeros((len(filled), 3), dtype=int)
    offsets[:, 1:] = np.round((origins - origins[0]) @ np.linalg.pinv(steps))
    for layer, members in enumerate(groups):
        offsets[members, 0] = layer
    voxels, low = _stack_up(filled, offsets)
    first = [members[0] for members in groups]
    return Layers(voxels, origins[first] + (low[1:] - offsets[first, 1:]) @ steps)


def planes_of_contours(contours: Sequence[Floats], grid: Grid, *, xor: bool = False) -> Planes:
    """Fill closed contours, in the pixels of `grid` if they are parallel to its slices."""
    if len(contours) > MAX_CONTOURS:
        raise InputError(f"An outline is over the limit of {MAX_CONTOURS:,} contours")
    normal, steps = grid.normal, np.stack([grid.row_step_mm, grid.column_step_mm])
    parallel = max(np.ptp(points @ normal) for points in contours) < _ON_SLICE * grid.spacing_mm[0]
    if not parallel:
        centred = np.concatenate([points - points.mean(axis=0) for points in contours])
        normal, *axes = np.linalg.eigh(centred.T @ centred)[1].T
        if np.abs(centred @ normal).max() > 0.5:
            raise InputError("An outline's contours do not lie in parallel planes")
        steps = np.array(axes) * min(grid.spacing_mm)
    depths = np.array([(points @ normal).mean() for points in contours])
    to_pixels, planes, voxels = np.linalg.pinv(steps), [], 0
    for members in _group(depths):
        origin = contours[members[0]].mean(axis=0)
        if parallel:
            origin = grid.to_patient([grid.to_index(origin)[0], 0, 0])
        else:
            origin = normal * (origin @ normal)
        flat = [(contours[member] - origin) @ to_pixels for member in members]
        every = np.concatenate(flat)
        low = np.floor(every.min(axis=0)).astype(int)
        shape = np.ceil(every.max(axis=0)).astype(int) - low + 1
        if shape.max() > MAX_SIDE:
            raise InputError(f"An outline is over the limit of {MAX_SIDE} pixels a side")
        _check_size(voxels := voxels + int(shape.prod()) * len(members))
        image = fill_contours([points - low for points in flat], shape.tolist(), xor=xor)
        planes.append(FilledPlane(origin, image, (int(low[0]), int(low[1]))))
    return Planes(tuple(planes), steps[0], steps[1])


def onto(outline: Planes, grid: Grid) -> Mask:
    """Returns an outline as a mask: exact on the grid's own slices, and interpolated otherwise."""
    if not any(plane.pixels.any() for plane in outline.planes):
        return Mask.of(np.zeros((1, 1, 1)), grid)
    exact = _on_own_slices(outline, grid)
    if exact is not None:
        return exact
    from pipelines.imaging.processing.resampling import resample_mask

    return resample_mask(_on_own_grid(outline, grid), grid)


def united(masks: Sequence[Mask]) -> Mask:
    """The voxels of any of these masks, which share a grid."""
    filled = [mask for mask in masks if not mask.is_empty]
    if len(filled) < 2:
        return (filled or masks)[0]
    voxels = np.zeros(masks[0].grid.shape, dtype=bool)
    for mask in filled:
        voxels[mask.box] |= mask.voxels
    return Mask.of(voxels, masks[0].grid)


def reaches_outside(outline: Planes, grid: Grid) -> bool:
    """Tells whether the centre of any filled pixel lies in no voxel of `grid`."""
    for plane in outline.planes:
        if plane.pixels.any():
            pixels = row_ends(plane.pixels) + plane.corner
            indices = grid.to_index(plane.origin_mm + pixels @ outline.steps_mm)
            if (indices < -0.51).any() or (indices > np.subtract(grid.shape, 0.49)).any():
                return True
    return False


def _on_own_slices(outline: Planes, grid: Grid) -> Mask | None:
    if outline.continuous or not outline.has_pixels_of(grid):
        return None
    indices = grid.to_index([plane.origin_mm for plane in outline.planes])
    nearest = np.round(indices).astype(int)
    if (np.abs(indices - nearest) > (_ON_SLICE, _ON_PIXEL, _ON_PIXEL)).any():
        return None
    # Thicker slices than the grid's stand for those between them too.
    apart = np.diff(np.unique(nearest[:, 0]))
    if (outline.step_mm or 0) > 1.5 * outline.slice_mm_on(grid) and not (apart == 1).any():
        return None
    voxels, low = _stack_up(outline.planes, nearest)
    first = np.maximum(low, 0)
    last = np.maximum(np.minimum(low + voxels.shape, grid.shape), first)
    box = tuple(slice(start, end) for start, end in zip(first - low, last - low, strict=True))
    return Mask.of(voxels[box], grid, tuple(first.tolist()))


def _on_own_grid(outline: Planes, grid: Grid) -> Mask:
    steps, normal = outline.steps_mm, outline.normal
    origins = np.array([plane.origin_mm for plane in outline.planes])
    groups = _group(origins @ normal)
    knots = origins[[members[0] for members in groups]]
    apart = np.diff(knots @ normal)
    step = outline.step_mm or grid.spacing_mm[0]
    if len(apart) and not outline.continuous:
        # Slice Thickness is often all that is given, and leaves out the gap between slices.
        usual = float(np.sort(apart)[(len(apart) - 1) // 2])
        step = step if usual > 1.75 * step else usual
    # Empty planes are rarely stored: put them back, and add one at either end.
    counts = np.maximum(np.round(apart / step), 1).astype(int)
    places = np.concatenate(
        [[0], np.cumsum(np.ones_like(counts) if outline.continuous else counts)]
    )
    _check_size(int(places[-1]) * 1000)
    offsets = np.zeros((len(origins), 3), dtype=int)
    for place, knot, members in zip(places, knots, groups, strict=True):
        offsets[members, 0] = place
        offsets[members, 1:] = np.round((origins[members] - knot) @ np.linalg.pinv(steps))
    voxels, low = _stack_up(outline.planes, offsets)
    places = np.concatenate([[-1], places, [places[-1] + 1]])
    knots = np.concatenate([knots[:1] - step * normal, knots, knots[-1:] + step * normal])
    wanted = np.arange(low[0] - 1, low[0] + len(voxels) + 1)
    slices = np.stack([np.interp(wanted, places, axis) for axis in knots.T], axis=1)
    rows, columns = voxels.shape[1] + 2, voxels.shape[2] + 2
    own = Grid(slices + (low[1:] - 1) @ steps, steps[0], steps[1], rows, columns)
    return Mask(voxels, own, (1, 1, 1))


def _stack_up(planes: Sequence[FilledPlane], offsets: np.ndarray) -> tuple[Flags, np.ndarray]:
    """The planes in one array, each at its (slice, row, column), and the array's own corner."""
    filled = [
        (plane.pixels, offset + np.array([0, *plane.corner]))
        for plane, offset in zip(planes, offsets, strict=True)
        if plane.pixels.any()
    ]
    low = np.min([start for _, start in filled], axis=0)
    high = np.max([start + np.array([1, *pixels.shape]) for pixels, start in filled], axis=0)
    _check_size(int(np.prod(high - low, dtype=float)))
    voxels = np.zeros(high - low, dtype=bool)
    for pixels, start in filled:
        index, row, column = start - low
        voxels[index, row : row + pixels.shape[0], column : column + pixels.shape[1]] |= pixels
    return voxels, low


def _group(depths_mm: Floats) -> list[list[int]]:
    """The indices of the depths that share a plane, for each plane in ascending order."""
    order = np.argsort(depths_mm, kind="stable")
    starts = np.flatnonzero(np.diff(depths_mm[order]) > _SAME_PLANE_MM) + 1
    return [members.tolist() for members in np.split(order, starts)]


def _check_size(voxels: int) -> None:
    if voxels > MAX_VOXELS:
        raise InputError(f"An outline is over the limit of {MAX_VOXELS:,} voxels")
