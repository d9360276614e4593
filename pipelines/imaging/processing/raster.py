"""Evenly spaced working copies of a volume, on which registration works.

NaN marks a voxel that the scan did not cover.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage.measure import block_reduce

from pipelines.arrays import Floats, Values
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.interpolation import sample_warped
from pipelines.imaging.processing.resampling import resample

_SLAB_BLOCKS = 8
_MIN_VOXELS = 8


def apply(matrix: Floats, points: ArrayLike) -> Floats:
    """Applies a 4×4 transform to (..., 3) points."""
    return np.asarray(np.asarray(points, dtype=float) @ matrix[:3, :3].T + matrix[:3, 3])


def translation(offset: ArrayLike) -> Floats:
    """The 4×4 transform that moves by `offset`."""
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def binning(factors: ArrayLike) -> Floats:
    """The transform from the index of a bin of `factors` voxels to the index of its centre."""
    sizes = np.asarray(factors, dtype=float)
    return np.asarray(translation((sizes - 1) / 2) @ np.diag([*sizes, 1.0]))


def affine(grid: Grid, steps: int = 0) -> Floats:
    """The transform from a grid's indices to the patient, were its slices evenly spaced.

    `steps` from the first slice to the last replace the grid's own number of them.
    """
    own = max(grid.shape[0] - 1, 1)
    first_mm, last_mm = grid.to_patient([[0, 0, 0], [own, 0, 0]])
    to_mm, across_mm = translation(first_mm), (last_mm - first_mm) / (steps or own)
    to_mm[:3, :3] = np.column_stack([across_mm, grid.row_step_mm, grid.column_step_mm])
    return to_mm


@dataclass(frozen=True, eq=False)
class Raster:
    """An evenly spaced copy of a `Volume`, which one matrix can therefore place in the patient."""

    values: Values
    to_mm: Floats
    """4×4, from (slice, row, column) to the patient."""

    @classmethod
    def of(cls, volume: Volume, voxel_mm: float) -> Raster:
        """`volume` averaged to about `voxel_mm`; axes that are already coarser stay as they are."""
        grid, values = volume.grid, volume.values
        first, last = grid.to_patient([[0, 0, 0], [max(len(values) - 1, 1), 0, 0]])
        count = max(round(float((last - first) @ grid.normal) / grid.spacing_mm[0]), 1)
        to_mm = affine(grid, count)
        if len(values) > 1:
            at = grid.to_index(np.linspace(first, last, count + 1))[:, 0]
            if np.abs(at - np.arange(count + 1)).max() > 0.05:
                even = Grid.from_steps((count + 1, *grid.shape[1:]), to_mm[:3, :3].T, first)
                values = resample(volume, even).values
        return cls(values, to_mm).coarser(voxel_mm)

    @cached_property
    def spacing_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.to_mm[:3, :3], axis=0))

    @cached_property
    def to_index(self) -> Floats:
        return np.asarray(np.linalg.inv(self.to_mm))

    @property
    def centre_mm(self) -> Floats:
        return apply(self.to_mm, (np.array(self.values.shape) - 1) / 2)

    def coarser(self, voxel_mm: float) -> Raster:
        most = np.maximum(np.array(self.values.shape) // _MIN_VOXELS, 1)
        factors = np.clip(np.round(voxel_mm / self.spacing_mm).astype(np.int64), 1, most)
        if factors.max() == 1:
            return Raster(np.ascontiguousarray(self.values, dtype=np.float32), self.to_mm)
        slices, rows, columns = self.values.shape // factors * factors
        depth = _SLAB_BLOCKS * factors[0]
        slabs = (
            np.asarray(self.values[at : min(at + depth, slices), :rows, :columns], np.float32)
            for at in range(0, slices, depth)
        )
        values = np.concatenate([block_reduce(slab, tuple(factors), np.mean) for slab in slabs])
        return Raster(values, self.to_mm @ binning(factors))

    def cropped(self, box: tuple[slice, ...]) -> Raster:
        corner = [side.start for side in box]
        return Raster(np.ascontiguousarray(self.values[box]), self.to_mm @ translation(corner))

    def warped(
        self,
        like: Raster,
        transform: Floats,
        shifts: DisplacementField | None = None,
        *,
        reach: float = 0.3,
    ) -> Values:
        """Our values at `transform(x) + shifts(x)` for each voxel x of `like`, interpolated.

        They extend `reach` voxels past our outermost voxel centres.
        """
        if shifts is None:
            shifts = DisplacementField(np.zeros((1, 1, 1, 3)), np.ones(3, dtype=np.int64))
        warped = np.empty(like.values.shape, dtype=np.float32)
        matrix = self.to_index @ transform @ like.to_mm
        nodes = np.ascontiguousarray(shifts.mm @ self.to_index[:3, :3].T)
        sample_warped(self.values, matrix, nodes, shifts.block, reach, warped)
        return warped


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """A smooth displacement, given at the centre of each block of a raster's voxels."""

    mm: Floats
    """(blocks along slices, rows, columns, 3)."""
    block: NDArray[np.int64]
    """The voxels in a block along each axis."""
