"""A region's voxels, and their grey levels, laid out so that kernels need no bounds checks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.arrays import Flags, Floats
from pipelines.errors import InputError

FlatIndices = NDArray[np.uint32]
Ranks = NDArray[np.uint16]

DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
"""One of each opposite pair among a voxel's 26 neighbours."""

MAX_LEVELS = 8192


@dataclass(frozen=True, eq=False)
class PaddedRegion:
    """A region's voxels inside an empty margin, addressed by flat index."""

    inside: Flags
    """Three-dimensional; a flat region has one slice."""
    reach: tuple[int, int, int] = (1, 1, 1)
    """The longest offset along each axis that will be asked for."""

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
        return DIRECTIONS[[self._meets_twice(direction) for direction in DIRECTIONS]]

    def _meets_twice(self, direction: NDArray[np.int64]) -> bool:
        if (np.abs(direction) >= self.inside.shape).any():
            return False
        if self.padded.take(self.voxels + self.steps(direction)).any():
            return True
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

    @classmethod
    def of(cls, region: PaddedRegion, levels: NDArray[np.integer]) -> Levels:
        """From the level, 1 or more, of each of the region's voxels."""
        counts = np.bincount(levels)
        greys = np.flatnonzero(counts)
        if len(greys) > MAX_LEVELS:
            raise InputError(f"the region has more than {MAX_LEVELS} grey levels")
        ranks = np.zeros(region.padded.size, dtype=np.uint16)
        ranks[region.padded.ravel()] = np.cumsum(counts > 0, dtype=np.uint16).take(levels)
        return cls(region, ranks, greys.astype(float), counts[greys])

    @classmethod
    def binned(cls, region: PaddedRegion, values: Floats, bin_width: float) -> Levels:
        """Bins have edges at multiples of their width, and the lowest that occurs is level 1."""
        bins = np.floor(values / bin_width).astype(np.intp)
        return cls.of(region, bins - (bins.min() - 1))
