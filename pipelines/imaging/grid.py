"""Where voxels lie in the patient. Arrays are (slice, row, column); positions are LPS in mm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.arrays import Flags, Floats, Values


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a stack's voxels lie. Each slice has its origin, so tilt and uneven steps are exact."""

    origins_mm: Floats
    """(slices, 3): the centre of each slice's first pixel, ascending along `normal`."""
    row_step_mm: Floats
    """(3,): from one row to the next."""
    column_step_mm: Floats
    """(3,): from one column to the next."""
    rows: int
    columns: int
    lone_thickness_mm: float = 1.0
    """Stands in for the slice spacing when there is one slice."""

    @classmethod
    def axial(
        cls,
        shape: tuple[int, ...],
        spacing_mm: tuple[float, ...],
        origin_mm: ArrayLike = (0.0, 0.0, 0.0),
    ) -> Grid:
        """An evenly spaced axial grid; `spacing_mm` is in array order."""
        return cls.from_steps(shape, np.diag(spacing_mm)[:, ::-1], origin_mm)

    @classmethod
    def from_steps(cls, shape: tuple[int, ...], steps_mm: ArrayLike, origin_mm: ArrayLike) -> Grid:
        """An evenly spaced grid from its slice, row and column steps (the rows of `steps_mm`)."""
        steps = np.array(steps_mm, dtype=float)
        origins = np.asarray(origin_mm, dtype=float) + np.arange(shape[0])[:, None] * steps[0]
        return cls(origins, steps[1], steps[2], shape[1], shape[2], float(np.linalg.norm(steps[0])))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins_mm), self.rows, self.columns

    @cached_property
    def normal(self) -> Floats:
        """The unit normal of the slices, pointing from the first to the last."""
        normal = np.cross(self.column_step_mm, self.row_step_mm)
        normal /= np.linalg.norm(normal)
        return -normal if (self.origins_mm[-1] - self.origins_mm[0]) @ normal < 0 else normal

    @cached_property
    def thicknesses_mm(self) -> Floats:
        """How much depth each slice stands for: halfway to each neighbour."""
        if len(self.origins_mm) == 1:
            return np.array([self.lone_thickness_mm])
        return np.asarray(np.gradient(self.origins_mm @ self.normal))

    @cached_property
    def spacing_mm(self) -> tuple[float, float, float]:
        """In array order; between slices it is the median."""
        return (
            float(np.median(self.thicknesses_mm)),
            float(np.linalg.norm(self.row_step_mm)),
            float(np.linalg.norm(self.column_step_mm)),
        )

    @property
    def plane(self) -> str:
        """`axial`, `coronal` or `sagittal`, whichever is nearest."""
        return ("sagittal", "coronal", "axial")[int(np.abs(self.normal).argmax())]

    @property
    def tilt_deg(self) -> float:
        """How far the line from the first slice to the last leans from their normal."""
        line_mm = self.origins_mm[-1] - self.origins_mm[0]
        sideways_mm = np.linalg.norm(np.cross(line_mm, self.normal))
        return float(np.degrees(np.arctan2(sideways_mm, line_mm @ self.normal)))

    def matches(self, other: Grid, *, tolerance_mm: float = 0.05) -> bool:
        """Whether each voxel of one lies on the same voxel of the other."""
        if self.shape != other.shape:
            return False
        offsets_mm = (
            self.origins_mm - other.origins_mm,
            (self.row_step_mm - other.row_step_mm) * self.rows,
            (self.column_step_mm - other.column_step_mm) * self.columns,
        )
        return all(np.abs(offset).max() <= tolerance_mm for offset in offsets_mm)

    def cropped(self, box: tuple[slice, ...]) -> Grid:
        """The grid of `values[box]`."""
        slices, rows, columns = (range(n)[part] for n, part in zip(self.shape, box, strict=True))
        shift_mm = rows.start * self.row_step_mm + columns.start * self.column_step_mm
        return Grid(
            self.origins_mm[box[0]] + shift_mm,
            self.row_step_mm * rows.step,
            self.column_step_mm * columns.step,
            len(rows),
            len(columns),
            float(self.thicknesses_mm[slices[0]]) if slices else self.lone_thickness_mm,
        )

    def to_patient(self, indices: ArrayLike) -> Floats:
        """Positions of (..., 3) indices, which may be fractional or outside the grid."""
        index = np.asarray(indices, dtype=float)
        in_plane = index[..., 1:2] * self.row_step_mm + index[..., 2:3] * self.column_step_mm
        return np.asarray(self._origin_at(index[..., 0]) + in_plane)

    def to_index(self, points_mm: ArrayLike) -> Floats:
        """The inverse of `to_patient`."""
        points = np.asarray(points_mm, dtype=float)
        depths, depth = self._knots_mm @ self.normal, points @ self.normal
        below = np.clip(np.searchsorted(depths, depth) - 1, 0, len(depths) - 2)
        slices = below + (depth - depths[below]) / (depths[below + 1] - depths[below])
        plane = np.linalg.pinv(np.stack([self.row_step_mm, self.column_step_mm]))
        in_plane = (points - self._origin_at(slices)) @ plane
        return np.concatenate([slices[..., None], in_plane], axis=-1)

    @cached_property
    def _knots_mm(self) -> Floats:
        if len(self.origins_mm) > 1:
            return self.origins_mm
        return self.origins_mm + np.outer([0, self.lone_thickness_mm], self.normal)

    def _origin_at(self, slices: Floats) -> Floats:
        knots = self._knots_mm
        below = np.clip(np.floor(slices).astype(int), 0, len(knots) - 2)
        fraction = (slices - below)[..., None]
        return np.asarray(knots[below] + fraction * (knots[below + 1] - knots[below]))


@dataclass(frozen=True, eq=False)
class Volume:
    """A value for each voxel of a grid."""

    values: Values
    grid: Grid

    def cropped(self, box: tuple[slice, ...]) -> Volume:
        return Volume(self.values[box], self.grid.cropped(box))


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of voxels, stored as its bounding box so that many lesions cost little memory."""

    voxels: Flags
    grid: Grid
    corner: tuple[int, int, int] = (0, 0, 0)
    """The grid index of `voxels[0, 0, 0]`."""

    @classmethod
    def of(
        cls,
        voxels: NDArray[Any],
        grid: Grid,
        corner: tuple[int, ...] = (0, 0, 0),
        *,
        copy: bool = True,
    ) -> Mask:
        """The non-zero voxels of an array that begins at `corner`, cropped."""
        plane = np.asarray(voxels.any(axis=0))
        spans = [np.flatnonzero(a) for a in (voxels.any(axis=(1, 2)), plane.any(1), plane.any(0))]
        if not len(spans[0]):
            return cls(np.zeros((0, 0, 0), dtype=bool), grid)
        first, second, third = (int(span[0]) + at for span, at in zip(spans, corner, strict=True))
        box = tuple(slice(span[0], span[-1] + 1) for span in spans)
        return cls(voxels[box].astype(bool, copy=copy), grid, (first, second, third))

    @property
    def box(self) -> tuple[slice, ...]:
        """Indexes the bounding box out of a whole array: `volume.values[mask.box][mask.voxels]`."""
        ends = zip(self.corner, self.voxels.shape, strict=True)
        return tuple(slice(start, start + size) for start, size in ends)

    def box_with(self, margin_mm: float) -> tuple[slice, ...]:
        """`box`, widened on every side as far as the grid allows."""
        margins = (int(np.ceil(margin_mm / step_mm)) for step_mm in self.grid.spacing_mm)
        return tuple(
            slice(max(part.start - margin, 0), min(part.stop + margin, size))
            for part, margin, size in zip(self.box, margins, self.grid.shape, strict=True)
        )

    @property
    def is_empty(self) -> bool:
        return not self.voxels.any()

    @cached_property
    def volume_ml(self) -> float:
        _, row_mm, column_mm = self.grid.spacing_mm
        areas_mm2 = np.count_nonzero(self.voxels, axis=(1, 2)) * row_mm * column_mm
        return float(areas_mm2 @ self.grid.thicknesses_mm[self.box[0]]) / 1000

    @property
    def largest_slice(self) -> int:
        """The grid's index of the first slice with the most voxels. The mask is not empty."""
        return self.corner[0] + int(np.count_nonzero(self.voxels, axis=(1, 2)).argmax())

    def meets(self, other: Mask) -> bool:
        """Whether two masks on one grid share a voxel."""
        pair = (self, other)
        low = np.maximum(self.corner, other.corner)
        high = np.minimum(*(np.add(one.corner, one.voxels.shape) for one in pair))
        if (high <= low).any():
            return False
        own, others = (one.voxels[*map(slice, low - one.corner, high - one.corner)] for one in pair)
        return bool((own & others).any())

    def full(self) -> Flags:
        whole = np.zeros(self.grid.shape, dtype=bool)
        whole[self.box] = self.voxels
        return whole
