"""A fitted probit BART as plain arrays, and its predictor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Indices
from pipelines.errors import InputError

Node = TypeVar("Node")

LEAF = -1
_WALKS = 100_000
"""How many trees are walked at once; more would leave the processor's cache."""


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of every tree of every posterior draw, breadth first.

    The roots come first, draw by draw, and the two children of each split follow in the order of
    the splits. So no links are stored, and no arrays can describe a loop.
    """

    feature: NDArray[np.int32]
    """The column that a split tests, or `LEAF`."""
    value: Floats
    """A leaf's contribution, or a split's threshold: values above it take the second child."""
    draws: int
    trees: int
    offset: float

    def __post_init__(self) -> None:
        nodes = self.draws * self.trees + 2 * np.count_nonzero(self.feature != LEAF)
        if min(self.draws, self.trees) < 1 or {self.feature.shape, self.value.shape} != {(nodes,)}:
            raise InputError("The model's arrays do not describe whole trees")

    @classmethod
    def from_nodes(
        cls,
        roots: Iterable[Node],
        describe: Callable[[Node], tuple[int, float, tuple[Node, ...]]],
        *,
        trees: int,
        offset: float,
    ) -> Forest:
        """`describe` gives a sampler's node as (feature, value, children)."""
        level, features, values = list(roots), [], []
        draws = len(level) // trees
        while level:
            parents, level = level, []
            for feature, value, children in map(describe, parents):
                features.append(feature)
                values.append(value)
                level += children
        return cls(np.array(features, np.int32), np.array(values, float), draws, trees, offset)

    def latent(self, rows: NDArray[Any]) -> Floats:
        """(rows, draws) on the probit scale."""
        if self.feature.max() >= rows.shape[1] or self.feature.min() < LEAF:
            raise InputError("The model's trees test a feature that it does not name")
        size = max(1, _WALKS // (self.draws * self.trees))
        sums = [self._sums(rows[at : at + size]) for at in range(0, len(rows), size)]
        return np.concatenate([np.empty((0, self.draws)), *sums]) + self.offset

    def _sums(self, rows: NDArray[Any]) -> Floats:
        """Walks every tree for every row at once, a level at a time."""
        roots, cells = self.draws * self.trees, rows.ravel()
        nodes = np.tile(np.arange(roots), len(rows))
        walking = np.flatnonzero(self.feature[nodes] != LEAF)
        while len(walking):
            here = nodes[walking]
            tested = cells[walking // roots * rows.shape[1] + self.feature[here]]
            nodes[walking] = here = self._first_child[here] + (tested > self.value[here])
            walking = walking[self.feature[here] != LEAF]
        return np.asarray(self.value[nodes].reshape(len(rows), self.draws, -1).sum(axis=2))

    def split_counts(self, features: int) -> Indices:
        return np.bincount(self.feature[self.feature != LEAF], minlength=features)

    @cached_property
    def _first_child(self) -> Indices:
        return np.asarray(self.draws * self.trees - 2 + 2 * np.cumsum(self.feature != LEAF))
