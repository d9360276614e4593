"""BART by stochtree.

`stochtree.BARTModel` spends much of a fit in `scipy.stats`, drawing the probit's latent values,
so this drives the same tree sampler through its lower-level interface.

stochtree draws a threshold evenly between a feature's extremes, which wastes most draws on the
empty tail of a skewed feature. Given ranks, it draws among the observed values, as BART is defined.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import stochtree
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.learning.bart.forest import LEAF, Forest
from pipelines.learning.bart.settings import BartSettings

_MIN_CASES = 11
"""stochtree splits no node of fewer, and fails on a tree that it can neither grow nor prune."""

_Node = tuple[int, int, int]
"""Draw, tree and node."""


class StochtreePosterior:
    """Trees drawn by stochtree.

    Copying and freeing the draws is a third of a fit's time, and cross-validation asks each fit one
    question. So none is kept: every method runs the same seeded chain, and reads it as it goes.
    """

    def __init__(self, bart: BartSettings, values: Floats, positive: Flags, seed: int) -> None:
        if len(values) < _MIN_CASES:
            raise InputError(
                f"Too few cases: a fold leaves {len(values)} to train on, and BART needs "
                f"{_MIN_CASES}. Add cases, or use more folds"
            )
        self._bart, self._values, self._positive, self._seed = bart, values, positive, seed
        self._offset = float(ndtri(positive.mean()))
        self._cuts = _cuts(values)

    def latent(self, rows: NDArray[Any]) -> Floats:
        dataset = self._ranked(rows)
        sums = np.column_stack([forest.predict(dataset) for forest in self._chain()])
        return np.asarray(sums + self._offset)

    def split_counts(self, features: int) -> Indices:
        return np.asarray(
            sum(forest.get_overall_split_counts(features) for forest in self._chain())
        )

    def export(self) -> Forest:
        trees = self._bart.trees
        for _ in self._chain(draws := stochtree.ForestContainer(trees)):
            pass

        def describe(node: _Node) -> tuple[int, float, tuple[_Node, ...]]:
            if draws.is_leaf_node(*node):
                return LEAF, draws.node_leaf_values(*node)[0], ()
            children = draws.left_child_node(*node), draws.right_child_node(*node)
            feature, rank = draws.node_split_index(*node), int(draws.node_split_threshold(*node))
            return (
                feature,
                self._cuts[feature][rank],
                tuple((*node[:2], child) for child in children),
            )

        roots = product(range(self._bart.draws), range(trees), [0])
        return Forest.from_nodes(roots, describe, trees=trees, offset=self._offset)

    def _chain(self, kept: Any = None) -> Iterator[Any]:
        """The one forest as it stands at each draw. A container `kept` gets a copy of each."""
        bart, values, positive = self._bart, self._values, self._positive
        cases, features = values.shape
        container = stochtree.ForestContainer(bart.trees) if kept is None else kept
        dataset, residual = self._ranked(values), stochtree.Residual(np.zeros(cases))
        noise = stochtree.GlobalModelConfig(global_error_variance=1.0)
        prior = stochtree.ForestModelConfig(
            num_trees=bart.trees,
            num_features=features,
            num_observations=cases,
            feature_types=np.zeros(features, dtype=np.int32),
            variable_weights=np.full(features, 1 / features),
            max_depth=10,
            leaf_model_scale=(3 / bart.k) ** 2 / bart.trees,
        )
        forest, sampler = (
            stochtree.Forest(bart.trees),
            stochtree.ForestSampler(dataset, noise, prior),
        )
        sampler.prepare_for_sampler(dataset, residual, forest, 0, np.zeros(1))

        random = np.random.default_rng(self._seed)
        tree_random = stochtree.RNG(int(random.integers(2**31)))
        sign, latent = np.where(positive, 1.0, -1.0), np.full(cases, self._offset)
        for step in range(bart.burn_in + bart.draws):
            # Albert and Chib: normal about the fit, cut off at zero on the label's side. The
            # sampler keeps the residual up to date, which saves predicting the fit.
            fit = latent - residual.get_residual().ravel()
            latent = fit - sign * ndtri((1 - random.random(cases)) * ndtr(sign * fit))
            residual.update_data(latent - fit)
            sampler.sample_one_iteration(
                container,
                forest,
                dataset,
                residual,
                tree_random,
                noise,
                prior,
                keep_forest=kept is not None and step >= bart.burn_in,
                gfr=False,
            )
            if step >= bart.burn_in:
                yield forest

    def _ranked(self, rows: NDArray[Any]) -> Any:
        ranks = [cuts.searchsorted(column) for cuts, column in zip(self._cuts, rows.T, strict=True)]
        dataset = stochtree.Dataset()
        dataset.add_covariates(np.ascontiguousarray(np.transpose(ranks), float))
        return dataset


def _cuts(values: Floats) -> Floats:
    """(features, cases): the upper end of each rank, halfway to the next value; then infinity."""
    ordered = np.sort(np.ascontiguousarray(values.T))
    above = np.column_stack([ordered[:, 1:], np.full(len(ordered), np.inf)])
    return np.sort(np.where(above > ordered, (ordered + above) / 2, np.inf))
