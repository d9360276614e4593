"""Features of neighbours that share a grey level: runs, zones and dependence.

Each counts things by grey level and size, so one set of formulas serves all three matrices.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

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
    region = levels.region
    steps, needed = region.direction_steps, _needed_links(region.directions.tobytes())
    extent = max(region.inside.shape)
    return Matrices(*_count_all(levels.ranks, region.voxels, levels.counts, steps, needed, extent))


def dependence_matrix(levels: Levels, offsets: NDArray[np.int64], tolerance: int) -> Counts:
    """The GLDM over any neighbours, where levels up to `tolerance` apart are alike."""
    greys, voxels = levels.grey_image, levels.region.voxels
    neighbours = np.zeros(len(greys), dtype=np.uint16)
    for step in levels.region.steps(offsets).tolist():
        one, other = greys[step:], greys[:-step]
        alike = (np.abs(one - other) <= tolerance) & (one > 0) & (other > 0)
        neighbours[step:] += alike
        neighbours[:-step] += alike
    rows = 2 * len(offsets) + 1
    return _count_dependence(levels.ranks, voxels, neighbours, rows, len(levels.greys))


def size_features(
    family: str, stack: NDArray[Any], greys: Floats, sizes: NDArray[np.intp] | None = None
) -> dict[str, float]:
    """The mean features of a stack of a family's matrices. Without `sizes`, they go from 1."""
    means = np.zeros(len(GLRLM_GLSZM_GLDM[family]))
    sizes = np.arange(1, stack.shape[1] + 1) if sizes is None else sizes
    _describe_each(stack, sizes, greys, means)
    named = zip(GLRLM_GLSZM_GLDM[family], means.tolist(), strict=True)
    return {name: value for name, value in named if name}


@lru_cache(maxsize=32)
def _needed_links(directions: bytes) -> NDArray[np.uint16]:
    """For each set of links, one from each group of the linked neighbours that touch each other.

    Neighbours that touch are in one zone already, so most voxels need a single link or none.
    """
    offsets = np.frombuffer(directions, np.int64).reshape(-1, 3)
    touch = np.abs(offsets[:, None] - offsets).max(axis=2, initial=0) <= 1
    touched = np.zeros(1, np.int64)
    for bits in touch @ (1 << np.arange(len(offsets))):
        touched = np.concatenate([touched, touched | bits])
    left, needed = np.arange(len(touched)), np.zeros_like(touched)
    while left.any():
        group = left & -left
        needed |= group
        for _ in offsets:
            group = touched[group] & left
        left &= ~group
    return needed.astype(np.uint16)


@kernel
def _count_all(
    ranks: Ranks,
    voxels: FlatIndices,
    counts: NDArray[np.intp],
    steps: NDArray[np.int64],
    needed: NDArray[np.uint16],
    extent: int,
) -> tuple[Counts, Counts, NDArray[np.intp], Counts]:
    """The fields of `Matrices`."""
    links, neighbours = _link(ranks, steps)
    runs = _count_runs(ranks, voxels, links, steps, counts, extent)
    zones, sizes = _count_zones(ranks, voxels, _join(voxels, links, steps, needed), len(counts))
    return runs, zones, sizes, _count_dependence(ranks, voxels, neighbours, 27, len(counts))


@kernel
def _link(ranks: Ranks, steps: NDArray[np.int64]) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """For each voxel, a bit for each step back to its own level, and its like neighbours' count."""
    links, neighbours = np.zeros(len(ranks), np.uint16), np.zeros(len(ranks), np.uint16)
    for at in range(len(steps)):
        step, bit = steps[at], np.uint16(1 << at)
        behind, here, ahead = ranks[: -2 * step], ranks[step:-step], ranks[2 * step :]
        linked, alike = links[step:-step], neighbours[step:-step]
        for voxel in range(len(here)):
            linked[voxel] |= bit * (here[voxel] == behind[voxel])
            alike[voxel] += (here[voxel] == behind[voxel]) + (here[voxel] == ahead[voxel])
    return links, neighbours


@kernel
def _count_runs(
    ranks: Ranks,
    voxels: FlatIndices,
    links: NDArray[np.uint16],
    steps: NDArray[np.int64],
    counts: NDArray[np.intp],
    extent: int,
) -> Counts:
    runs = np.zeros((len(steps), extent + 1, len(counts)), np.int64)
    alike, run_so_far = np.empty(len(voxels), np.uint32), np.zeros(len(ranks), np.uint32)
    linked, own_links, count = np.empty_like(voxels), np.empty(len(voxels), np.uint16), 0
    for voxel in voxels:
        linked[np.uint64(count)], own_links[np.uint64(count)] = voxel, links[voxel]
        count += links[voxel] != 0
    longest = 1
    for at in range(len(steps)):
        at_least, found = runs[at], alike[: _find_alike(linked[:count], own_links, at, alike)]
        reached = _tally_runs(ranks, found, steps[at], run_so_far, at_least)
        longest = max(longest, reached)
        # Each voxel that does not go on a run begins one.
        for grey in range(len(counts)):
            at_least[0, grey] = counts[grey]
        for length in range(1, reached):
            for grey in range(len(counts)):
                at_least[0, grey] -= at_least[length, grey]
        for length in range(reached):
            for grey in range(len(counts)):
                at_least[length, grey] -= at_least[length + 1, grey]
    return runs[:, :longest].copy()


@kernel
def _find_alike(
    voxels: FlatIndices, links: NDArray[np.uint16], bit: int, alike: FlatIndices
) -> int:
    """List the voxels that are linked in one direction. `links` has an entry for each voxel."""
    found = 0
    for at in range(len(voxels)):
        alike[np.uint64(found)] = voxels[at]
        found += links[at] >> bit & 1
    return found


@kernel
def _tally_runs(
    ranks: Ranks, alike: FlatIndices, step: int, run_so_far: NDArray[np.uint32], at_least: Counts
) -> int:
    """Count the runs that reach each length from 2; the longest run."""
    longest = 0
    for voxel in alike:
        further = np.uint32(run_so_far[np.uint64(voxel - step)] + 1)
        run_so_far[voxel] = further
        at_least[further, np.uint64(ranks[voxel] - 1)] += 1
        longest = max(longest, int(further))
    for voxel in alike:
        run_so_far[voxel] = 0
    return longest + 1


@kernel
def _join(
    voxels: FlatIndices,
    links: NDArray[np.uint16],
    steps: NDArray[np.int64],
    needed: NDArray[np.uint16],
) -> FlatIndices:
    """Rem's union-find with splicing. A parent never comes after its child."""
    parents = np.empty(len(links), np.uint32)
    step_of_bit = np.zeros(len(needed) + 1, np.uint32)
    for at in range(len(steps)):
        step_of_bit[1 << at] = steps[at]
    for voxel in voxels:
        left = np.int64(needed[links[voxel]])
        parents[voxel] = voxel
        parents[voxel] = parents[np.uint64(voxel - step_of_bit[np.uint64(left & -left)])]
        while left := left & (left - 1):
            one, other = voxel, np.uint32(voxel - step_of_bit[np.uint64(left & -left)])
            while parents[one] != parents[other]:
                if parents[one] < parents[other]:
                    one, other = other, one
                above = parents[one]
                parents[one] = parents[other]
                one = above
    return parents


@kernel
def _count_zones(
    ranks: Ranks, voxels: FlatIndices, parents: FlatIndices, greys: int
) -> tuple[Counts, NDArray[np.intp]]:
    """The matrix, and the size that each of its rows stands for."""
    sizes, roots = np.zeros(len(ranks), np.uint32), np.empty(len(voxels), np.uint32)
    found = 0
    for voxel in voxels:
        root = parents[parents[voxel]]
        parents[voxel] = root
        sizes[root] += 1
        roots[np.uint64(found)] = voxel
        found += root == voxel
    row_of = np.zeros(len(voxels) + 1, np.uint32)
    for root in roots[:found]:
        row_of[sizes[root]] = 1
    zone_sizes = np.nonzero(row_of)[0]
    for row, size in enumerate(zone_sizes):
        row_of[size] = row
    zones = np.zeros((len(zone_sizes), greys), np.int64)
    for root in roots[:found]:
        zones[row_of[sizes[root]], np.uint64(ranks[root] - 1)] += 1
    return zones, zone_sizes


@kernel
def _count_dependence(
    ranks: Ranks, voxels: FlatIndices, neighbours: NDArray[np.uint16], rows: int, greys: int
) -> Counts:
    dependence = np.zeros((rows, greys), np.int64)
    for voxel in voxels:
        dependence[neighbours[voxel], np.uint64(ranks[voxel] - 1)] += 1
    return dependence


@kernel
def _describe_each(
    stack: NDArray[Any], sizes: NDArray[np.intp], greys: Floats, means: Floats
) -> None:
    for at in range(len(stack)):
        _describe(stack[at], sizes, greys, np.zeros(len(greys)), means)
    for at in range(len(means)):
        means[at] /= len(stack)


@kernel
def _describe(
    matrix: NDArray[Any], sizes: NDArray[np.intp], greys: Floats, by_grey: Floats, sums: Floats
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
