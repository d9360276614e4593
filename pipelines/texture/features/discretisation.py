"""A region's voxels, and their grey levels, laid out so that kernels need no bounds checks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.arrays import Flags, Floats
from pipelines.compiled import exact_kernel, kernel
from pipelines.errors import InputError

FlatIndices = NDArray[np.uint32]
Ranks = NDArray[np.uint16]

MAX_LEVELS = 8192
_MAX_BINS = 2**20
"""Empty ones included."""


@cache
def offsets_at(distances: tuple[int, ...], flat_axis: int | None) -> NDArray[np.int64]:
    """One of each opposite pair of offsets whose longest component is among `distances`."""
    reach = range(-max(distances), max(distances) + 1)
    steps = product(*([0] if axis == flat_axis else reach for axis in range(3)))
    return np.array([s for s in steps if s > (0, 0, 0) and max(map(abs, s)) in distances])


DIRECTIONS = offsets_at((1,), None)
"""One of each opposite pair among a voxel's 26 neighbours."""


@dataclass(frozen=True, eq=False)
class PaddedRegion:
    """A region's voxels inside an empty margin, addressed by flat index."""

    inside: Flags
    """Three-dimensional; a flat region has one slice."""
    reach: tuple[int, int, int] = (1, 1, 1)
    """The longest offset along each axis that will be asked for."""
    flat_axis: int | None = None
    """Along it, no voxel has a neighbour."""

    @cached_property
    def padded(self) -> Flags:
        # np.pad would take longer than a small region's kernels.
        ends = list(zip(self.reach, self.inside.shape, strict=True))
        padded = np.zeros([size + 2 * margin for margin, size in ends], bool)
        padded[tuple(slice(margin, margin + size) for margin, size in ends)] = self.inside
        return padded

    @cached_property
    def voxels(self) -> FlatIndices:
        """Ascending flat indices into `padded`, in the order of `image[inside]`."""
        return np.flatnonzero(self.padded).astype(np.uint32)

    @cached_property
    def directions(self) -> NDArray[np.int64]:
        """Those of `DIRECTIONS` along which some line meets the region twice."""
        every = offsets_at((1,), self.flat_axis)
        return every[list(map(self._meets_twice, every, self.steps(every).tolist()))]

    @cached_property
    def direction_steps(self) -> NDArray[np.int64]:
        return self.steps(self.directions)

    def _meets_twice(self, direction: NDArray[np.int64], step: int) -> bool:
        flat = self.padded.ravel()
        if (flat[step:] & flat[:-step]).any():
            return True
        if (np.abs(direction) >= self.inside.shape).any():
            return False
        lines = np.cross(np.argwhere(self.inside), direction)
        return len(np.unique(lines, axis=0)) < len(lines)

    def steps(self, offsets: ArrayLike) -> NDArray[np.int64]:
        """How far (slice, row, column) offsets move a flat index."""
        if (np.abs(offsets) > self.reach).any():
            raise ValueError("an offset is longer than the region's reach")
        _, rows, columns = self.padded.shape
        return np.asarray(np.asarray(offsets) @ (rows * columns, columns, 1))


@dataclass(frozen=True, eq=False)
class Levels:
    """A region's discretised grey levels.

    Only the levels that occur are numbered, so an outlier does not swell the matrices.
    """

    region: PaddedRegion
    ranks: Ranks
    """Flat, like `region.padded`: 0 outside, and inside one more than the index into `greys`."""
    greys: Floats
    """The levels that occur, ascending."""
    counts: NDArray[np.intp]
    """How many voxels have each of `greys`."""

    @cached_property
    def grey_image(self) -> NDArray[np.int32]:
        """Like `ranks`, with the grey levels themselves."""
        return np.concatenate([[0], self.greys]).astype(np.int32).take(self.ranks)

    @classmethod
    def of(cls, region: PaddedRegion, levels: NDArray[np.integer]) -> Levels:
        """From the level, 1 or more, of each of the region's voxels."""
        ranks, greys, counts = _rank(levels, region.voxels, region.padded.size)
        if len(greys) > MAX_LEVELS:
            raise InputError(f"the region has more than {MAX_LEVELS} grey levels")
        return cls(region, ranks, greys, counts)

    @classmethod
    def binned(cls, region: PaddedRegion, values: Floats, bin_width: float) -> Levels:
        """Bins have edges at multiples of their width, and the lowest that occurs is level 1."""
        lowest = np.floor(values.min() / bin_width)
        if not values.max() / bin_width - lowest < _MAX_BINS:
            raise InputError(f"the region spans over {_MAX_BINS:,} grey levels; widen the bins")
        return cls.of(region, _bins(values, float(bin_width), lowest))

    @classmethod
    def divided(cls, region: PaddedRegion, values: NDArray[Any], bin_count: int) -> Levels:
        """That many equal bins from the lowest value to the highest. A flat region is mid-range."""
        edges = np.linspace(values.min(), values.max(), bin_count + 1, dtype=values.dtype)
        if edges[0] == edges[-1]:
            return cls.of(region, np.full(len(values), bin_count // 2 + 1))
        return cls.of(region, edges[:-1].searchsorted(values, side="right"))


@exact_kernel
def _bins(values: Floats, bin_width: float, lowest: float) -> NDArray[np.intp]:
    bins = np.empty(len(values), np.intp)
    for at in range(len(values)):
        bins[at] = np.floor(values[at] / bin_width) - lowest + 1
    return bins


@kernel
def _rank(
    levels: NDArray[np.integer], voxels: FlatIndices, size: int
) -> tuple[Ranks, Floats, NDArray[np.intp]]:
    """The fields of `Levels`."""
    counts = np.zeros(levels.max() + 1, np.intp)
    for level in levels:
        counts[np.uint64(level)] += 1
    (greys,) = counts.nonzero()
    rank_of, ranks = np.empty(len(counts), np.uint16), np.zeros(size, np.uint16)
    for at, grey in enumerate(greys):
        rank_of[grey] = at + 1
    for at in range(len(voxels)):
        ranks[voxels[at]] = rank_of[np.uint64(levels[at])]
    return ranks, greys.astype(np.float64), counts[greys]
