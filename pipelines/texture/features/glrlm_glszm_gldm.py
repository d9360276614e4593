"""Features of neighbours that share a grey level: runs, zones and dependence.

Each counts things by grey level and size, so one set of formulas serves all three matrices.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.compiled import kernel
from pipelines.texture.features.discretisation import FlatIndices, Levels, Ranks
from pipelines.texture.names import GLRLM_GLSZM_GLDM

Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Matrices:
    """The GLRLM, GLSZM and GLDM: a row for each size, and a column for each level that occurs."""

    runs: Counts
    """One matrix for each direction; lengths go from 1."""
    zones: Counts
    zone_sizes: NDArray[np.intp]
    dependence: Counts
    """From 1, for a voxel with no neighbour like it."""


def size_matrices(levels: Levels) -> Matrices:
    """Counts the runs, zones and dependences of a discretised region."""
    ranks, voxels, directions = levels.ranks, levels.region.voxels, levels.region.directions
    greys = len(levels.greys)
    at_least = np.zeros((len(directions), max(levels.region.inside.shape) + 1, greys), np.int64)
    alike = np.empty(len(voxels), dtype=np.uint32)
    run_so_far = np.zeros(len(ranks), dtype=np.uint16)
    neighbours = np.zeros(len(ranks), dtype=np.uint8)
    parents = np.arange(len(ranks), dtype=np.uint32)
    longest = 1
    for step, tally in zip(levels.region.steps(directions).tolist(), at_least, strict=True):
        found = alike[: _find_alike(ranks, voxels, step, alike)]
        longest = max(longest, _tally_runs(ranks, found, step, run_so_far, neighbours, tally))
        _join(found, step, parents)
    at_least = at_least[:, : longest + 1]
    at_least[:, 0] = levels.counts - at_least.sum(axis=1)

    sizes = np.zeros(len(ranks), dtype=np.uint32)
    dependence = np.zeros((27, greys), dtype=np.int64)
    roots = alike[: _tally_voxels(ranks, voxels, parents, neighbours, sizes, dependence, alike)]
    size_of_zone = sizes.take(roots)
    occurs = np.bincount(size_of_zone) > 0
    zone_sizes = np.flatnonzero(occurs)
    cells = (np.cumsum(occurs) - 1).take(size_of_zone) * greys + ranks.take(roots) - 1
    zones = np.bincount(cells, minlength=len(zone_sizes) * greys).reshape(-1, greys)
    return Matrices(-np.diff(at_least, axis=1), zones, zone_sizes, dependence)


def size_matrix_features(levels: Levels) -> dict[str, dict[str, float]]:
    """Computes the GLRLM, GLSZM and GLDM features. Those of runs are averaged over directions."""
    matrices = size_matrices(levels)
    stacks = {
        "glrlm": (matrices.runs, np.arange(1, matrices.runs.shape[1] + 1)),
        "glszm": (matrices.zones[None], matrices.zone_sizes),
        "gldm": (matrices.dependence[None], np.arange(1, 28)),
    }
    features = {}
    for family, (stack, sizes) in stacks.items():
        sums = np.zeros(len(GLRLM_GLSZM_GLDM[family]))
        for matrix in stack:
            _describe(matrix, sizes, levels.greys, np.zeros(len(levels.greys)), sums)
        named = zip(GLRLM_GLSZM_GLDM[family], (sums / len(stack)).tolist(), strict=True)
        features[family] = {name: value for name, value in named if name}
    return features


@kernel
def _find_alike(ranks: Ranks, voxels: FlatIndices, step: int, alike: FlatIndices) -> int:
    """List the voxels that have the level of the one `step` before them."""
    found = 0
    for voxel in voxels:
        alike[np.uint64(found)] = voxel
        found += ranks[voxel] == ranks[np.uint64(voxel - step)]
    return found


@kernel
def _tally_runs(
    ranks: Ranks,
    alike: FlatIndices,
    step: int,
    run_so_far: NDArray[np.uint16],
    neighbours: NDArray[np.uint8],
    at_least: Counts,
) -> int:
    """Count the runs that reach each length, and each voxel's like neighbours; the longest run."""
    longest = 0
    for voxel in alike:
        before = np.uint64(voxel - step)
        further = np.uint16(run_so_far[before] + 1)
        run_so_far[voxel] = further
        at_least[further, np.uint64(ranks[voxel] - 1)] += 1
        longest = max(longest, int(further))
        neighbours[voxel] += 1
        neighbours[before] += 1
    for voxel in alike:
        run_so_far[voxel] = 0
    return longest + 1


@kernel
def _join(alike: FlatIndices, step: int, parents: FlatIndices) -> None:
    """Rem's union-find with splicing. A parent never comes after its child."""
    for voxel in alike:
        one, other = voxel, np.uint32(voxel - step)
        while parents[one] != parents[other]:
            if parents[one] < parents[other]:
                one, other = other, one
            above = parents[one]
            parents[one] = parents[other]
            one = above


@kernel
def _tally_voxels(
    ranks: Ranks,
    voxels: FlatIndices,
    parents: FlatIndices,
    neighbours: NDArray[np.uint8],
    sizes: NDArray[np.uint32],
    dependence: Counts,
    roots: FlatIndices,
) -> int:
    """Fill the dependence matrix, list the first voxel of each zone and leave its size there."""
    found = 0
    for voxel in voxels:
        dependence[neighbours[voxel], np.uint64(ranks[voxel] - 1)] += 1
        root = parents[parents[voxel]]
        parents[voxel] = root
        sizes[root] += 1
        roots[np.uint64(found)] = voxel
        found += root == voxel
    return found


@kernel
def _describe(
    matrix: Counts, sizes: NDArray[np.intp], greys: Floats, by_grey: Floats, sums: Floats
) -> None:
    total = voxels = small = large = size_squares = information = 0.0
    small_low = small_high = large_low = large_high = 0.0
    for row in range(len(sizes)):
        things = low = high = 0.0
        for column in range(len(greys)):
            count = float(matrix[row, column])
            if count:
                things += count
                by_grey[column] += count
                low += count / (greys[column] * greys[column])
                high += count * greys[column] * greys[column]
                information += count * math.log2(count)
        square = float(sizes[row] * sizes[row])
        total += things
        voxels += things * sizes[row]
        size_squares += things * things
        small += things / square
        large += things * square
        small_low += low / square
        small_high += high / square
        large_low += low * square
        large_high += high * square
    low = high = mean = grey_squares = 0.0
    for column in range(len(greys)):
        low += by_grey[column] / (greys[column] * greys[column])
        high += by_grey[column] * greys[column] * greys[column]
        mean += by_grey[column] * greys[column]
        grey_squares += by_grey[column] * by_grey[column]

    sums[0] += small / total
    sums[1] += large / total
    sums[2] += low / total
    sums[3] += high / total
    sums[4] += small_low / total
    sums[5] += small_high / total
    sums[6] += large_low / total
    sums[7] += large_high / total
    sums[8] += grey_squares / total
    sums[9] += grey_squares / (total * total)
    sums[10] += size_squares / total
    sums[11] += size_squares / (total * total)
    sums[12] += total / voxels
    sums[13] += (high - mean * mean / total) / total
    sums[14] += (large - voxels * voxels / total) / total
    sums[15] += math.log2(total) - information / total
