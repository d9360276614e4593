"""Rigid registration by local correlation.

The images are cut into blocks of a few voxels and correlated block by block, so bias fields and
gains do not matter. Each correlation is raised to an even power, so a structure may be bright in
one image and dark in the other, and blocks that changed count little. The steps are Gauss-Newton.
A transform is a 4×4 matrix from a point of the fixed image to the same anatomy in the moving one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from pipelines.arrays import Flags, Floats, Values
from pipelines.compiled import kernel
from pipelines.imaging.grid import Volume
from pipelines.imaging.processing.raster import Raster, apply, binning, translation

_BLOCK_VOXELS = 6
_FLAT_SHARE = 0.03
"""Variation under this share of an image's standard deviation is not structure."""


@dataclass(frozen=True, eq=False)
class Registration:
    """A rigid transform between two series, and how much better they agree with it."""

    transform: Floats
    similarity_before: float
    """The mean squared local correlation, 0 to 1, with the positions in the headers."""
    similarity: float
    """The same after registration, over the same voxels."""
    shift_mm: float
    """How far the transform moves the fixed image's structure, as a root mean square."""

    def moved(self, moving: Volume) -> Volume:
        """The same voxels, placed where their anatomy lies in the fixed image."""
        back, grid = np.asarray(np.linalg.inv(self.transform)), moving.grid
        placed = replace(
            grid,
            origins_mm=apply(back, grid.origins_mm),
            row_step_mm=back[:3, :3] @ grid.row_step_mm,
            column_step_mm=back[:3, :3] @ grid.column_step_mm,
        )
        return Volume(moving.values, placed)


def register_rigid(fixed: Volume, moving: Volume, *, finest_mm: float = 2.0) -> Registration:
    """Correct motion of up to about 15 mm and 10 degrees between two series of any contrast."""
    target, source = Raster.of(fixed, finest_mm), Raster.of(moving, finest_mm)
    transform = np.eye(4)
    for voxel_mm in (4 * finest_mm, 2 * finest_mm, finest_mm):
        transform = refine(target.coarser(voxel_mm), source.coarser(voxel_mm), transform)
    before, after = source.warped(target, np.eye(4)), source.warped(target, transform)
    before[np.isnan(after)] = np.nan
    after[np.isnan(before)] = np.nan
    match = BlockCorrelation.of(target, after)
    moves_mm2 = ((apply(transform, match.centres_mm) - match.centres_mm) ** 2).sum(axis=-1)
    shift_mm = float(np.sqrt(moves_mm2 @ match.weights / max(match.weights.sum(), 1e-9)))
    return Registration(
        transform, BlockCorrelation.of(target, before).similarity, match.similarity, shift_mm
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockCorrelation:
    """Two images' correlation in each block, with its gradient and Hessian by a step in mm."""

    block: NDArray[np.int64]
    used: Flags
    """Which blocks of the fixed image the other arrays list."""
    centres_mm: Floats
    weights: Floats
    correlations: Floats
    hessian: Floats
    gradient: Floats

    @classmethod
    def of(cls, fixed: Raster, warped: Values, *, same_contrast: bool = False) -> BlockCorrelation:
        block = block_size(fixed)
        counts, covariances = _block_covariances(fixed.values, warped, block)
        variances = covariances[..., [0, 1], [0, 1]]
        enough = counts >= max(np.minimum(block, warped.shape).prod() / 4, 8)
        flat = _FLAT_SHARE**2 * (variances[enough].mean(axis=0) if enough.any() else np.ones(2))
        used = enough & (variances > flat).all(axis=-1)
        covariance, spread = covariances[used], np.sqrt(variances[used] + flat)
        scale = np.column_stack([spread, *[spread[:, 1]] * 3])
        unit = covariance / (scale[:, :, None] * scale[:, None, :])
        correlations, with_moving = unit[:, 0, 1], unit[:, 2:, 1]
        if same_contrast:
            correlations = np.maximum(correlations, 0)
        # Only the part of the gradient that is not a change of gain can improve a correlation.
        gradient = unit[:, 2:, 0] - correlations[:, None] * with_moving
        hessian = unit[:, 2:, 2:] - with_moving[:, :, None] * with_moving[:, None, :]
        structure = variances[used][:, 0]
        weights = counts[used] / block.prod() * structure / (structure + 30 * flat[0])
        per_mm = fixed.to_index[:3, :3]
        return cls(
            block=block,
            used=used,
            centres_mm=apply(fixed.to_mm @ binning(block), np.argwhere(used)),
            weights=weights,
            correlations=correlations,
            hessian=per_mm.T @ hessian @ per_mm * (weights * correlations**4)[:, None, None],
            gradient=gradient @ per_mm * (weights * correlations**3)[:, None],
        )

    @property
    def similarity(self) -> float:
        return float(self.correlations**2 @ self.weights / max(self.weights.sum(), 1e-9))


def block_size(raster: Raster) -> NDArray[np.int64]:
    """The voxels along each axis of a block, chosen to make it about a cube."""
    edge_mm = _BLOCK_VOXELS * np.median(raster.spacing_mm)
    return np.maximum(np.round(edge_mm / raster.spacing_mm).astype(np.int64), 2)


def refine(
    fixed: Raster,
    moving: Raster,
    start: Floats,
    *,
    scale: bool = False,
    same_contrast: bool = False,
    steps: int = 12,
) -> Floats:
    """Improve a transform that is already right to within a voxel or two. `scale` allows growth."""
    transform, voxel_mm = start, float(fixed.spacing_mm.min())
    for _ in range(steps):
        match = BlockCorrelation.of(
            fixed, moving.warped(fixed, transform), same_contrast=same_contrast
        )
        if len(match.weights) < 4 or not match.hessian.any():
            break
        step, largest_mm = _step(match, scale=scale, longest_mm=1.5 * voxel_mm)
        transform = transform @ step
        if largest_mm < 0.04 * voxel_mm:
            break
    return transform


def _step(match: BlockCorrelation, *, scale: bool, longest_mm: float) -> tuple[Floats, float]:
    centre_mm = match.centres_mm.mean(axis=0)
    radius_mm = float(np.linalg.norm(match.centres_mm - centre_mm, axis=1).mean())
    offsets = (match.centres_mm - centre_mm) / radius_mm
    modes = _MODES if scale else _MODES[:3]
    jacobian = np.concatenate(
        [np.broadcast_to(np.eye(3), (len(offsets), 3, 3)), (modes @ offsets.T).T], axis=2
    )
    rows = jacobian.reshape(-1, jacobian.shape[2])
    normal = rows.T @ (match.hessian @ jacobian).reshape(rows.shape)
    # Damping holds still whatever the anatomy leaves open, such as a shift along a shaft.
    damping = 1e-4 * np.trace(normal[:3, :3]) * np.eye(len(normal))
    solution = np.linalg.solve(normal + damping, rows.T @ match.gradient.ravel())
    largest_mm = float(np.linalg.norm(jacobian @ solution, axis=1).max())
    solution *= min(1.0, longest_mm / max(largest_mm, 1e-9))
    linear = np.eye(4)
    turn = Rotation.from_rotvec(solution[3:6] / radius_mm).as_matrix()
    linear[:3, :3] = turn * (1 + solution[6:].sum() / radius_mm)
    return translation(centre_mm + solution[:3]) @ linear @ translation(-centre_mm), largest_mm


_MODES = np.array([*(np.cross(axis, np.eye(3)).T for axis in np.eye(3)), np.eye(3)])
"""Three rotations, then a change of size. Free stretches would slide along a limb unchecked."""


@kernel
def _block_covariances(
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
