"""The neighbouring grey tone difference matrix (NGTDM) and its features."""

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.compiled import kernel
from pipelines.texture.features.discretisation import FlatIndices, Levels, Ranks

_FLAT_COARSENESS = 1e6
"""PyRadiomics' stand-in for infinity."""


def tone_differences(levels: Levels, offsets: NDArray[np.int64]) -> Floats:
    """For each level, how far its voxels lie in all from the mean of their neighbours."""
    differences = np.zeros(len(levels.greys))
    steps = levels.region.steps(offsets)
    _add_differences(levels.grey_image, levels.ranks, levels.region.voxels, steps, differences)
    return differences


def ngtdm_features(levels: Levels, offsets: NDArray[np.int64]) -> dict[str, float]:
    """Computes the five features over the neighbours at `offsets` and their opposites."""
    voxels, count = len(levels.region.voxels), len(levels.greys)
    shares, differences = levels.counts / voxels, tone_differences(levels, offsets)
    total, weighted = float(differences.sum()), float((shares * differences).sum())
    spread, contrast, complexity, strength = _pair_sums(levels.greys, shares, differences)
    return {
        "Busyness": weighted / spread if spread else 0.0,
        "Coarseness": 1 / weighted if weighted else _FLAT_COARSENESS,
        "Complexity": complexity / voxels,
        "Contrast": contrast / (count * (count - 1)) * total / voxels if count > 1 else 0.0,
        "Strength": strength / total if total else 0.0,
    }


@kernel
def _add_differences(
    greys: NDArray[np.int32],
    ranks: Ranks,
    voxels: FlatIndices,
    steps: NDArray[np.int64],
    differences: Floats,
) -> None:
    sums, counts = np.zeros(len(greys), np.int64), np.zeros(len(greys), np.int32)
    for step in steps:
        behind, ahead = greys[: -2 * step], greys[2 * step :]
        summed, counted = sums[step:-step], counts[step:-step]
        for voxel in range(len(summed)):
            summed[voxel] += behind[voxel] + ahead[voxel]
            counted[voxel] += (behind[voxel] > 0) + (ahead[voxel] > 0)
    for voxel in voxels:
        if counts[voxel]:
            differences[ranks[voxel] - 1] += abs(greys[voxel] - sums[voxel] / counts[voxel])


@kernel
def _pair_sums(
    greys: Floats, shares: Floats, differences: Floats
) -> tuple[float, float, float, float]:
    """Over all pairs of levels, the sums in busyness, contrast, complexity and strength."""
    spread = contrast = complexity = strength = 0.0
    moments = greys * shares
    for i in range(len(greys)):
        for j in range(i):
            apart, both = greys[i] - greys[j], shares[i] + shares[j]
            spread += abs(moments[i] - moments[j])
            contrast += shares[i] * shares[j] * apart * apart
            complexity += apart * (shares[i] * differences[i] + shares[j] * differences[j]) / both
            strength += both * apart * apart
    return 2 * spread, 2 * contrast, 2 * complexity, 2 * strength
