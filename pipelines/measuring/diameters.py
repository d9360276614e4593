"""Three perpendicular diameters, as a radiologist measures them with calipers."""

from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Flags, Floats, row_ends
from pipelines.imaging.grid import Grid, Mask
from pipelines.regions.geometry.polygons import farthest_pair
from pipelines.regions.marks import Mark, Shape

_SQUARE_DEG = 15
"""A reader's second line is the short axis if it is this near to a right angle with the first."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Diameters:
    """Each axis is its two ends in the patient, as (2, 3)."""

    index: int
    """The slice that holds the long and the short axis."""
    long_axis: Floats
    short_axis: Floats
    """The longest line in that slice at a right angle to the long axis."""
    across_slices: Floats
    """From the outer face of the first slice to that of the last."""
    drawn_axes: int = 0
    """How many of the two in the slice are the reader's own lines: the long axis comes first."""

    @property
    def lengths_mm(self) -> tuple[float, float, float]:
        return (
            length_mm(self.long_axis),
            length_mm(self.short_axis),
            length_mm(self.across_slices),
        )


def length_mm(ends: Floats) -> float:
    """The distance between two points."""
    return float(np.linalg.norm(ends[1] - ends[0]))


def diameters_of(mask: Mask, mark: Mark | None = None) -> Diameters:
    """Measure a mask that is not empty. A mark on one of its slices gives its own axes."""
    grid, first = mask.grid, mask.corner[0]
    filled = [first + int(at) for at in np.flatnonzero(mask.voxels.any(axis=(1, 2)))]
    marked = mark.slice_on(grid) if mark and mark.shape is not Shape.POINT else None
    short_axis = None
    if mark and marked is not None and marked in filled:
        index, long_axis, short_axis = marked, mark.long_axis_mm, _second_line(mark)
        drawn_axes = 1 + (short_axis is not None)
    else:
        axes = {at: farthest_pair(_border_mm(mask, at)) for at in filled}
        areas = np.count_nonzero(mask.voxels, axis=(1, 2))
        index = max(filled, key=lambda at: (round(length_mm(axes[at]), 3), areas[at - first]))
        long_axis, drawn_axes = axes[index], 0
    if short_axis is None:
        short_axis = _widest_across(mask, index, long_axis)
    thicknesses_mm = grid.thicknesses_mm
    faces_mm = grid.origins_mm[[filled[0], filled[-1]]] @ grid.normal
    faces_mm += [-thicknesses_mm[filled[0]] / 2, thicknesses_mm[filled[-1]] / 2]
    middle_mm = centre_mm(mask)
    return Diameters(
        index=index,
        long_axis=long_axis,
        short_axis=short_axis,
        across_slices=middle_mm + np.outer(faces_mm - middle_mm @ grid.normal, grid.normal),
        drawn_axes=drawn_axes,
    )


def centre_mm(mask: Mask) -> Floats:
    """The mean position of a mask's voxels."""
    sums = (mask.voxels.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    index = [np.average(np.arange(len(counts)), weights=counts) for counts in sums]
    return mask.grid.to_patient(np.add(index, mask.corner))


def _second_line(mark: Mark) -> Floats | None:
    if mark.shape not in (Shape.CROSS, Shape.ELLIPSE):
        return None
    long, short = sorted(mark.points_mm.reshape(2, 2, 3), key=length_mm, reverse=True)
    overlap_mm2 = abs((short[1] - short[0]) @ (long[1] - long[0]))
    most_mm2 = np.sin(np.radians(_SQUARE_DEG)) * length_mm(short) * length_mm(long)
    return short if overlap_mm2 < most_mm2 else None


def _border_mm(mask: Mask, index: int) -> Floats:
    """Where each row and column leaves the mask: a caliper ends at a pixel's edge."""
    plane = mask.voxels[index - mask.corner[0]]
    pixels = np.concatenate([_row_edges(plane), _row_edges(plane.T)[:, ::-1]])
    return _on_slice(mask.grid, index, pixels + mask.corner[1:])


def _row_edges(plane: Flags) -> Floats:
    ends = row_ends(plane).astype(float)
    ends[:, 1] += np.repeat([-0.5, 0.5], len(ends) // 2)
    return ends


def _on_slice(grid: Grid, index: int, pixels: Floats) -> Floats:
    return grid.to_patient(np.insert(pixels.astype(float), 0, index, axis=1))


def _widest_across(mask: Mask, index: int, long_axis: Floats) -> Floats:
    grid, plane = mask.grid, mask.voxels[index - mask.corner[0]]
    along = (long_axis[1] - long_axis[0]) / length_mm(long_axis)
    across = np.cross(grid.normal, along)
    border_mm = _border_mm(mask, index)
    start_mm, step_mm = border_mm.mean(axis=0), min(grid.spacing_mm[1:]) / 2
    # Lines across the lesion, half a pixel apart and sampled as finely.
    offsets = [
        np.arange(reach.min() + step_mm / 2, reach.max(), step_mm)
        for reach in ((border_mm - start_mm) @ axis for axis in (along, across))
    ]
    points_mm = start_mm + offsets[0][:, None, None] * along + offsets[1][:, None] * across
    pixels = np.rint(grid.to_index(points_mm)[..., 1:]).astype(int) - mask.corner[1:] + 1
    pixels = np.clip(pixels, 0, np.add(plane.shape, 1))
    inside = np.pad(plane, 1)[pixels[..., 0], pixels[..., 1]]
    firsts, lasts = inside.argmax(axis=1), inside.shape[1] - 1 - inside[:, ::-1].argmax(axis=1)
    widths = np.where(inside.any(axis=1), lasts - firsts, -1)
    widest = np.flatnonzero(widths == widths.max())
    line = widest[len(widest) // 2]
    beyond_mm = np.outer([-step_mm / 2, step_mm / 2], across)
    return np.asarray(points_mm[line, [firsts[line], lasts[line]]] + beyond_mm)
