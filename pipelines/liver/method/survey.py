"""A coarse axial copy of a CT, quiet enough to find organs in by their attenuation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging.grid import Grid, Mask, Volume

BONE_HU = 200

_VOXEL_MM = (5.0, 3.0, 3.0)
_REACH_MM = 100


@dataclass(frozen=True, eq=False)
class Survey:
    """A coarse axial copy of a CT. Columns run to the patient's left, and rows to the back."""

    hu: Values
    grid: Grid

    @classmethod
    def of(cls, volume: Volume, around_mm: Floats) -> Survey:
        """The part of the body at the level of the (n, 3) points, and a liver's height beyond."""
        coarse = _axial(_averaged(volume))
        heights_mm = coarse.grid.origins_mm[:, 2]
        low_mm, high_mm = around_mm[:, 2].min() - _REACH_MM, around_mm[:, 2].max() + _REACH_MM
        near = (low_mm <= heights_mm) & (heights_mm <= high_mm)
        body = Mask.of((coarse.values > -300) & near[:, None, None], coarse.grid)
        part = coarse if body.is_empty else coarse.cropped(body.box)
        return cls(part.values, part.grid)

    def window(self, *sizes_mm: float) -> tuple[int, ...]:
        """An odd number of voxels along each axis."""
        steps = zip(sizes_mm, self.grid.spacing_mm, strict=True)
        return tuple(2 * int(size_mm / step_mm / 2) + 1 for size_mm, step_mm in steps)

    @cached_property
    def smooth_hu(self) -> Values:
        return np.asarray(ndimage.gaussian_filter(self.hu, (0, 0.7, 0.7), truncate=2))

    @cached_property
    def trunk(self) -> Flags:
        """(rows, columns): the body seen from its feet, without arms or table."""
        solid = ndimage.binary_opening((self.hu > -300).mean(axis=0) > 0.5, iterations=2)
        parts, count = ndimage.label(ndimage.binary_fill_holes(solid))
        return np.asarray(parts == (np.bincount(parts.ravel())[1:].argmax() + 1 if count else -1))

    @cached_property
    def offsets_mm(self) -> tuple[Floats, Floats]:
        """How far behind the trunk's centre each row lies, and how far to its left each column."""
        centre = np.argwhere(self.trunk if self.trunk.any() else ~self.trunk).mean(axis=0)
        behind, left = (
            (np.arange(size) - middle) * step_mm
            for size, middle, step_mm in zip(
                self.trunk.shape, centre, self.grid.spacing_mm[1:], strict=True
            )
        )
        return behind[:, None], left[None, :]

    def voxels_of(self, mask: Mask) -> Flags:
        """Those that the mask, on any grid, reaches into."""
        points = np.argwhere(mask.voxels)
        points = points[:: len(points) // 200_000 | 1] + mask.corner
        indices = np.rint(self.grid.to_index(mask.grid.to_patient(points))).astype(int)
        voxels = np.zeros(self.hu.shape, bool)
        voxels[tuple(indices[((indices >= 0) & (indices < voxels.shape)).all(axis=1)].T)] = True
        return voxels


def _averaged(volume: Volume) -> Volume:
    grid, values = volume.grid, volume.values
    factors = [
        int(np.clip(round(wanted_mm / step_mm), 1, size))
        for wanted_mm, step_mm, size in zip(_VOXEL_MM, grid.spacing_mm, grid.shape, strict=True)
    ]
    for axis, factor in enumerate(factors):
        rows = np.moveaxis(values, axis, 0)
        stop = len(rows) // factor * factor
        total = rows[:stop:factor].copy(order="K")
        for start in range(1, factor):
            total += rows[start:stop:factor]
        values = np.moveaxis(total, 0, axis)
    deep, down, along = factors
    firsts = np.zeros((len(values), 3))
    firsts[:, 0] = np.arange(len(values)) * deep
    coarse = Grid(
        grid.to_patient(firsts + (np.array(factors) - 1) / 2),
        grid.row_step_mm * down,
        grid.column_step_mm * along,
        values.shape[1],
        values.shape[2],
        grid.spacing_mm[0] * deep,
    )
    return Volume(values / np.float32(np.prod(factors)), coarse)


def _axial(volume: Volume) -> Volume:
    grid = volume.grid
    _, row_mm, column_mm = grid.spacing_mm
    if grid.row_step_mm[1] > 0.98 * row_mm and grid.column_step_mm[0] > 0.98 * column_mm:
        return volume
    from pipelines.imaging.processing.resampling import resample

    corners_mm = grid.to_patient(list(product(*((0, size - 1) for size in grid.shape))))
    shape = (np.ptp(corners_mm, axis=0)[::-1] // _VOXEL_MM + 1).astype(int)
    axial = Grid.axial(tuple(shape), _VOXEL_MM, corners_mm.min(axis=0))
    return resample(volume, axial, outside=-1000)
