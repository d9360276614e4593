"""Evenly spaced working copies of a volume, and the kernels that registration spends its time in.

NaN marks a voxel that the scan did not cover.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.compiled import kernel
from pipelines.imaging.grid import Floats, Volume

Values = NDArray[np.float32]

_MIN_VOXELS = 8


def apply(matrix: Floats, points: ArrayLike) -> Floats:
    """A 4×4 transform of (..., 3) points."""
    return np.asarray(np.asarray(points, dtype=float) @ matrix[:3, :3].T + matrix[:3, 3])


def translation(offset: ArrayLike) -> Floats:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def binning(factors: ArrayLike) -> Floats:
    """From the index of a bin of `factors` voxels to the voxel index of its centre."""
    sizes = np.asarray(factors, dtype=float)
    return np.asarray(translation((sizes - 1) / 2) @ np.diag([*sizes, 1.0]))


@dataclass(frozen=True, eq=False)
class Raster:
    values: Values
    to_mm: Floats
    """4×4, from (slice, row, column) to the patient."""

    @classmethod
    def of(cls, volume: Volume, voxel_mm: float) -> Raster:
        """`volume` averaged to about `voxel_mm`; axes that are already coarser stay as they are."""
        grid, values = volume.grid, volume.values
        first, last = grid.to_patient([[0, 0, 0], [max(len(values) - 1, 1), 0, 0]])
        count = max(round(float((last - first) @ grid.normal) / grid.spacing_mm[0]), 1)
        to_mm = translation(first)
        to_mm[:3, :3] = np.column_stack(
            [(last - first) / count, grid.row_step_mm, grid.column_step_mm]
        )
        if len(values) > 1:
            at = grid.to_index(np.linspace(first, last, count + 1))[:, 0]
            if np.abs(at - np.arange(count + 1)).max() > 0.05:
                below = np.clip(at.astype(int), 0, len(values) - 2)
                share = (at - below).astype(np.float32)[:, None, None]
                values = (1 - share) * values[below] + share * values[below + 1]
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
        values = np.ascontiguousarray(self.values, dtype=np.float32)
        if factors.max() == 1:
            return Raster(values, self.to_mm)
        return Raster(_bin(values, factors), self.to_mm @ binning(factors))

    def crop(self, box: tuple[slice, ...]) -> Raster:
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
        _warp(self.values, matrix, nodes, shifts.block, reach, warped)
        return warped


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """A smooth displacement, given at the centre of each block of a raster's voxels."""

    mm: Floats
    """(blocks along slices, rows, columns, 3)."""
    block: NDArray[np.int64]
    """The voxels in a block along each axis."""


@kernel
def _bin(values: Values, factors: NDArray[np.int64]) -> Values:
    fz, fy, fx = factors
    depth, rows, columns = values.shape[0] // fz, values.shape[1] // fy, values.shape[2] // fx
    binned = np.zeros((depth, rows, columns), dtype=np.float32)
    line = np.empty(values.shape[2], dtype=np.float32)
    for z in range(depth):
        for y in range(rows):
            line[:] = 0
            for k in range(z * fz, (z + 1) * fz):
                for j in range(y * fy, (y + 1) * fy):
                    for i in range(len(line)):
                        line[i] += values[k, j, i]
            for i in range(fx):
                for x in range(columns):
                    binned[z, y, x] += line[x * fx + i]
    binned /= np.float32(fz * fy * fx)
    return binned


@kernel
def _between(at: float, size: int) -> tuple[np.uint64, np.uint64, float]:
    # Unsigned indices spare Numba its check for negative ones.
    at = min(max(at, 0.0), size - 1.0)
    low = int(at)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), at - low


@kernel
def _warp(
    values: Values,
    matrix: Floats,
    nodes: Floats,
    block: NDArray[np.int64],
    reach: float,
    out: Values,
) -> None:
    depth, rows, columns = values.shape
    line = np.empty((nodes.shape[2], 3))
    across = [_between((x + 0.5) / block[2] - 0.5, len(line)) for x in range(out.shape[2])]
    for z in range(out.shape[0]):
        z0, z1, tz = _between((z + 0.5) / block[0] - 0.5, nodes.shape[0])
        for y in range(out.shape[1]):
            y0, y1, ty = _between((y + 0.5) / block[1] - 0.5, nodes.shape[1])
            for n in range(len(line)):
                for a in range(3):
                    near = (1 - ty) * nodes[z0, y0, n, a] + ty * nodes[z0, y1, n, a]
                    far = (1 - ty) * nodes[z1, y0, n, a] + ty * nodes[z1, y1, n, a]
                    start = matrix[a, 0] * z + matrix[a, 1] * y + matrix[a, 3]
                    line[n, a] = start + near + tz * (far - near)
            for x in range(out.shape[2]):
                x0, x1, tx = across[x]
                k = matrix[0, 2] * x + line[x0, 0] + tx * (line[x1, 0] - line[x0, 0])
                j = matrix[1, 2] * x + line[x0, 1] + tx * (line[x1, 1] - line[x0, 1])
                i = matrix[2, 2] * x + line[x0, 2] + tx * (line[x1, 2] - line[x0, 2])
                beyond = max(-k, k + 1 - depth, -j, j + 1 - rows, -i, i + 1 - columns)
                if not beyond <= reach:
                    out[z, y, x] = np.nan
                    continue
                k0, k1, u = _between(k, depth)
                j0, j1, v = _between(j, rows)
                i0, i1, w = _between(i, columns)
                a0 = values[k0, j0, i0] + w * (values[k0, j0, i1] - values[k0, j0, i0])
                a1 = values[k0, j1, i0] + w * (values[k0, j1, i1] - values[k0, j1, i0])
                b0 = values[k1, j0, i0] + w * (values[k1, j0, i1] - values[k1, j0, i0])
                b1 = values[k1, j1, i0] + w * (values[k1, j1, i1] - values[k1, j1, i0])
                near, far = a0 + v * (a1 - a0), b0 + v * (b1 - b0)
                out[z, y, x] = near + u * (far - near)


@kernel
def block_covariances(
    fixed: Values, moving: Values, block: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """For each block, its count of usable voxels and the 5×5 covariance over them.

    The five are `fixed`, `moving` and the gradient of `moving` along each axis, per voxel.
    """
    depth, rows, columns = fixed.shape
    shape = (-(-depth // block[0]), -(-rows // block[1]), -(-columns // block[2]))
    counts, sums, products = np.zeros(shape), np.zeros((*shape, 5)), np.zeros((*shape, 5, 5))
    for z in range(depth):
        above, below, bz = max(z - 1, 0), min(z + 1, depth - 1), z // block[0]
        for y in range(1, rows - 1):
            by = y // block[1]
            for bx in range(shape[2]):
                for x in range(max(bx * block[2], 1), min((bx + 1) * block[2], columns - 1)):
                    here = moving[z, y, x]
                    if np.isnan(here + fixed[z, y, x]):
                        continue
                    # Stacks can be only a few slices deep, so their end slices must count.
                    before, after = moving[above, y, x], moving[below, y, x]
                    slope = (after - before) / max(below - above, 1)
                    if np.isnan(slope):
                        slope = after - here if np.isnan(before) else here - before
                    terms = (
                        np.float64(fixed[z, y, x]),
                        np.float64(here),
                        np.float64(slope),
                        np.float64(moving[z, y + 1, x] - moving[z, y - 1, x]) / 2,
                        np.float64(moving[z, y, x + 1] - moving[z, y, x - 1]) / 2,
                    )
                    if np.isnan(terms[2] + terms[3] + terms[4]):
                        continue
                    counts[bz, by, bx] += 1
                    for a in range(5):
                        sums[bz, by, bx, a] += terms[a]
                        for b in range(5):
                            products[bz, by, bx, a, b] += terms[a] * terms[b]
    for bz, by, bx in np.ndindex(shape):
        count, total = max(counts[bz, by, bx], 1.0), sums[bz, by, bx]
        for a in range(5):
            for b in range(5):
                products[bz, by, bx, a, b] -= total[a] * total[b] / count
                products[bz, by, bx, a, b] /= count
    return counts, products
