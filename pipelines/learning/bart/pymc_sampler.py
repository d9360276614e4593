"""BART by pymc-bart, whose trees are read out of the model since it cannot save them."""

import logging
from typing import Any

import numpy as np
import pymc
import pymc_bart
from numpy.typing import NDArray
from pymc_bart.pymc_bart import PosteriorSampler

from pipelines.arrays import Flags, Floats, Indices
from pipelines.learning.bart.forest import LEAF, Forest
from pipelines.learning.bart.settings import BartSettings

_NO_SPLIT = 2**32 - 1

_Node = tuple[tuple[list[int], list[float], list[float]], int]
"""A tree's split features, thresholds and leaf values in heap order, and a place in them."""


class PymcPosterior:
    """Trees drawn by pymc-bart."""

    def __init__(self, bart: BartSettings, values: Floats, positive: Flags, seed: int) -> None:
        self._bart = bart
        # pymc-bart fixes the scale of its leaves, so k scales their sum instead.
        self._scale = 2 / bart.k
        logging.getLogger("pymc").setLevel(logging.ERROR)
        with pymc.Model():
            total = pymc_bart.BART("total", values, positive.astype(float), m=bart.trees)
            pymc.Bernoulli("positive", pymc.math.invprobit(self._scale * total), observed=positive)
            pymc.sample(
                bart.draws,
                tune=bart.burn_in,
                chains=1,
                cores=1,
                random_seed=seed,
                progressbar=False,
                compute_convergence_checks=False,
            )
        self._start, self._changes = total.owner.op.all_trees[0]

    def latent(self, rows: NDArray[Any]) -> Floats:
        sampler = PosteriorSampler.from_history(self._changes, self._start, self._bart.trees, 1)
        every_draw = list(range(sampler.n_draws))
        sums = sampler.sample_posterior(np.ascontiguousarray(rows, dtype=float), every_draw, None)
        return np.asarray(self._scale * sums[:, 0].T)

    def split_counts(self, features: int) -> Indices:
        return self.export().split_counts(features)

    def export(self) -> Forest:
        def root(tree: Any) -> _Node:
            return (tree.split_var, tree.split_val, tree.leaf_val), 0

        def describe(node: _Node) -> tuple[int, float, tuple[_Node, ...]]:
            tree, at = node
            features, thresholds, leaves = tree
            if features[at] == _NO_SPLIT:
                return LEAF, self._scale * leaves[at], ()
            return features[at], thresholds[at], ((tree, 2 * at + 1), (tree, 2 * at + 2))

        trees, current, roots = self._bart.trees, list(map(root, self._start)), []
        for first, replaced in self._changes:
            for index, tree in enumerate(replaced, first):
                current[index % trees] = root(tree)
            roots += current
        return Forest.from_nodes(roots, describe, trees=trees, offset=0.0)
