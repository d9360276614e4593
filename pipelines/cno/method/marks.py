"""Outlines oedema from a reader's caliper, ellipse or point.

Oedema is faint and has no border, so its outline is a level over the marrow around it. The level
rises away from the mark, and each slice may only continue the last, which keeps the outline from
running into the vessels and fluid nearby.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging import Grid, Mask, Volume
from pipelines.regions.marks import Mark, Shape, caliper_across

FAINTEST_RATIO = 1.12
AROUND_MM = 18.0

_SMOOTHING_MM = 0.7
_NORMAL_PERCENTILE = 45
_BESIDE_AREA_MM = 3.0
_DEPTH = 0.8
"""How far a lesion is expected to run through the slices, over its size on the marked one."""
_FARTHEST = 1.3
"""How many times farther than expected it may reach."""
_POINT_REACHES_MM = (12.0, 24.0, 45.0)


@dataclass(frozen=True)
class Levels:
    """The shares of a lesion's height over normal marrow at which it is cut."""

    marked: float = 0.2
    """On the marked slice."""
    beyond: float = 0.7
    """On the others."""
    point: float = 0.55
    """Around a point, to find the lesion's length."""


LEVELS = Levels()


def outline_mark(mark: Mark, volume: Volume, levels: Levels = LEVELS) -> Mask:
    """The bright marrow at a mark, on the volume's grid. Empty if nothing there stands out."""
    grid, trace = volume.grid, trace_of(mark, volume.grid)
    if trace.is_empty:
        return trace
    if mark.shape is Shape.POINT:
        found = _around_point(mark, volume, levels)
        return found if found.is_empty else outline_mark(caliper_across(found), volume, levels)
    box = trace.box_with(AROUND_MM + mark.length_mm / 2)
    crop, spacing_mm = volume.cropped(box), np.array(grid.spacing_mm)
    values, index = smoothed(crop), trace.largest_slice - box[0].start
    plane, drawn = values[index], trace.full()[box][index]
    away_mm = ndimage.distance_transform_edt(~drawn, spacing_mm[1:])
    normal = normal_of(plane[away_mm < AROUND_MM + mark.length_mm / 4])
    height = float(np.percentile(plane[away_mm < 1.5], 85)) - normal
    if mark.shape is Shape.LINE:
        away = away_mm / (mark.length_mm / 4 + 2)
        away[_along_mm(mark, crop.grid, index) > mark.length_mm / 2 + 1.5] = _FARTHEST
    else:
        away = away_mm / _BESIDE_AREA_MM
    level = _level(normal, height, levels.marked) + max(height, 0) * away**2 / 2
    inside = np.zeros(values.shape, dtype=bool)
    inside[index] = _joined((away < _FARTHEST) & (plane > level), drawn)
    if inside.any():
        _extend(inside, index, values, normal, spacing_mm, levels)
    return Mask.of(inside, grid, tuple(side.start for side in box))


def trace_of(mark: Mark, grid: Grid) -> Mask:
    """The voxels under a mark: its area, or else its line or point."""
    area = mark.area_on(grid)
    if area and not area.is_empty:
        return area
    at = np.round(grid.to_index(mark.along_mm(400))).astype(int)
    at = at[((at >= 0) & (at < grid.shape)).all(axis=1)]
    if not len(at):
        return Mask.of(np.zeros((1, 1, 1)), grid)
    voxels = np.zeros(np.ptp(at, axis=0) + 1, dtype=bool)
    voxels[tuple((at - at.min(axis=0)).T)] = True
    return Mask.of(voxels, grid, tuple(at.min(axis=0).tolist()))


def smoothed(volume: Volume) -> Values:
    """Each slice with just enough blur to quieten noise."""
    sigmas = (0, *(_SMOOTHING_MM / np.array(volume.grid.spacing_mm[1:])))
    return np.asarray(ndimage.gaussian_filter(volume.values, sigmas))


def normal_of(around: Values) -> float:
    """The signal of normal marrow, from the tissue around a lesion, whose brighter part is not."""
    return float(np.percentile(around, _NORMAL_PERCENTILE))


def _level(normal: float, height: float, share: float) -> float:
    return max(normal + share * height, FAINTEST_RATIO * normal)


def _extend(
    inside: Flags, index: int, values: Values, normal: float, spacing_mm: Floats, levels: Levels
) -> None:
    """Continue the marked slice of `inside` both ways."""
    marked = inside[index]
    height, top = np.percentile(values[index][marked], [50, 95]) - normal
    depth_mm = _DEPTH * np.sqrt(marked.sum() * spacing_mm[1:].prod()) + 3
    level = _level(normal, height, levels.beyond)
    drift_mm = max(0.6 * spacing_mm[0], 1.01 * spacing_mm[1:].max())
    for step, end in ((1, len(values)), (-1, -1)):
        for at in range(index + step, end, step):
            last, plane = inside[at - step], values[at]
            away = abs(at - index) * spacing_mm[0] / depth_mm
            if away > _FARTHEST or last.sum() < 0.15 * marked.sum():
                break
            near = ndimage.distance_transform_edt(~last, spacing_mm[1:]) < drift_mm
            # What is twice as bright as the lesion's brightest is fluid or a vessel.
            bright = (plane > level + height * away**2) & (plane < normal + 2 * top)
            inside[at] = _joined(near & bright, last)


def _around_point(mark: Mark, volume: Volume, levels: Levels) -> Mask:
    """What is bright around a point on its slice. The search widens while the lesion fills it."""
    trace = trace_of(mark, volume.grid)
    box = (trace.box[0], *trace.box_with(_POINT_REACHES_MM[-1])[1:])
    (plane,) = smoothed(volume.cropped(box))
    away_mm = ndimage.distance_transform_edt(~trace.full()[box][0], volume.grid.spacing_mm[1:])
    seed = away_mm < 2.0
    normal = normal_of(plane[away_mm < _POINT_REACHES_MM[-1]])
    bright = plane > _level(normal, float(np.percentile(plane[seed], 60)) - normal, levels.point)
    for reach_mm in _POINT_REACHES_MM:
        found = _joined(bright & (away_mm < reach_mm), seed)
        if found.sum() < 0.4 * (away_mm < reach_mm).sum():
            break
    return Mask.of(found[None], volume.grid, tuple(side.start for side in box))


def _joined(bright: Flags, seed: Flags) -> Flags:
    """The parts of a slice's `bright` that meet `seed`, without specks and threads."""
    solid = ndimage.binary_opening(bright)
    return np.asarray(ndimage.binary_propagation(seed & solid, mask=solid))


def _along_mm(mark: Mark, grid: Grid, index: int) -> Floats:
    """How far each pixel of a slice lies from the mark's middle, along the mark."""
    direction = np.subtract(*mark.long_axis_mm) / max(mark.length_mm, 1e-6)
    rows, columns = np.ogrid[: grid.rows, : grid.columns]
    start_mm = (grid.origins_mm[index] - mark.centre_mm) @ direction
    steps_mm = grid.row_step_mm @ direction, grid.column_step_mm @ direction
    return np.asarray(np.abs(start_mm + rows * steps_mm[0] + columns * steps_mm[1]))
