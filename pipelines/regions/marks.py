"""A mark that a radiologist drew on one slice, in patient coordinates."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Floats, row_ends
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask
from pipelines.regions.geometry.polygons import farthest_pair, fill_polygon


class Shape(StrEnum):
    """The kinds of mark that a viewer draws."""

    POINT = "point"
    LINE = "line"
    CROSS = "cross"
    """Four points: the ends of one line, then those of the other."""
    ELLIPSE = "ellipse"
    """Four points: the ends of one axis, then those of the other."""
    POLYGON = "polygon"
    """Three or more points; the last joins the first."""


_POINT_COUNTS = {Shape.POINT: 1, Shape.LINE: 2, Shape.CROSS: 4, Shape.ELLIPSE: 4}


@dataclass(frozen=True, eq=False)
class Mark:
    """A point, line or area that was drawn on one slice, in patient coordinates."""

    shape: Shape
    points_mm: Floats
    """(points, 3)"""
    label: str = ""

    def __post_init__(self) -> None:
        count = len(self.points_mm)
        if count != _POINT_COUNTS.get(self.shape, max(count, 3)):
            raise InputError(f"A mark of shape {self.shape} cannot have {count} points")
        if not np.isfinite(self.points_mm).all():
            raise InputError("A mark has a coordinate that is not a number")

    @classmethod
    def on_slice(
        cls, grid: Grid, index: int, shape: Shape, pixels: ArrayLike, label: str = ""
    ) -> Mark:
        """From (row, column) pairs on one slice, where (0, 0) is the first pixel's centre."""
        in_plane = np.asarray(pixels, dtype=float).reshape(-1, 2)
        return cls(shape, grid.to_patient(np.insert(in_plane, 0, index, axis=1)), label)

    @property
    def centre_mm(self) -> Floats:
        return np.asarray(self.long_axis_mm.mean(axis=0))

    @cached_property
    def long_axis_mm(self) -> Floats:
        """(2, 3): the two points that lie farthest apart."""
        if self.shape in (Shape.CROSS, Shape.ELLIPSE):
            axes = self.points_mm.reshape(2, 2, 3)
            return np.asarray(axes[np.argmax(np.linalg.norm(axes[:, 0] - axes[:, 1], axis=1))])
        return farthest_pair(self.points_mm)

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(np.subtract(*self.long_axis_mm)))

    @property
    def border_mm(self) -> Floats | None:
        """The polygon that it encloses; None for a point or a line."""
        if self.shape in (Shape.POINT, Shape.LINE):
            return None
        if self.shape is Shape.POLYGON:
            return self.points_mm
        # Four quarter ellipses about the place where the two lines come closest.
        first, second = self.points_mm[:2], self.points_mm[2:]
        directions = np.stack([first[1] - first[0], second[0] - second[1]], axis=1)
        along = np.linalg.lstsq(directions, second[0] - first[0])[0][0]
        centre = first[0] + np.clip(along, 0, 1) * (first[1] - first[0])
        arms = self.points_mm[[0, 2, 1, 3]] - centre
        angles = np.linspace(0, np.pi / 2, 24, endpoint=False)[:, None, None]
        arcs = np.cos(angles) * arms + np.sin(angles) * np.roll(arms, -1, axis=0)
        return np.asarray(centre + arcs.transpose(1, 0, 2).reshape(-1, 3))

    def along_mm(self, count: int) -> Floats:
        """Evenly spaced points on its long axis."""
        return np.linspace(self.long_axis_mm[0], self.long_axis_mm[1], count)

    def slice_on(self, grid: Grid) -> int | None:
        """The slice of `grid` that it lies in; None if it crosses slices or misses the grid."""
        depths = grid.to_index(self.points_mm)[:, 0]
        index = round(float(depths.mean()))
        return index if np.ptp(depths) < 1 and 0 <= index < grid.shape[0] else None

    def share_in(self, mask: Mask) -> float:
        """How much of its long axis lies in the mask."""
        indices = np.round(mask.grid.to_index(self.along_mm(30))).astype(int)
        indices -= mask.corner
        within = indices[((indices >= 0) & (indices < mask.voxels.shape)).all(axis=1)]
        return int(np.count_nonzero(mask.voxels[tuple(within.T)])) / len(indices)

    def area_on(self, grid: Grid) -> Mask | None:
        """The pixels that it encloses, with nothing grown; None unless it is an area on a slice."""
        border, index = self.border_mm, self.slice_on(grid)
        if border is None or index is None:
            return None
        pixels, corner = fill_polygon(grid.to_index(border)[:, 1:], grid.shape[1:])
        return Mask.of(pixels[None], grid, (index, *corner))


def caliper_across(mask: Mask, label: str = "") -> Mark:
    """The line that a radiologist would draw: the longest diameter on the largest slice."""
    index = mask.largest_slice - mask.corner[0]
    ends = np.insert(row_ends(mask.voxels[index]), 0, index, axis=1)
    return Mark(Shape.LINE, farthest_pair(mask.grid.to_patient(ends + mask.corner)), label)
