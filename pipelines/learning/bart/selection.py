"""Finds the features that BART splits on more often than it does when the labels are shuffled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.learning.bart.fitting import Bart
from pipelines.learning.trainer import Progress
from pipelines.parallel import map_cores

TREES = 20
"""Few trees make the features compete for splits."""
TRUE_FITS = 10
ALPHA = 0.05


def inclusion_proportions(bart: Bart, values: Floats, positive: Flags, *, seed: int) -> Floats:
    """Each feature's share of the splits in one fit."""
    posterior = replace(bart, trees=TREES).fit(values, positive, seed=seed)
    counts = posterior.split_counts(values.shape[1])
    return np.asarray(counts / max(counts.sum(), 1))


def rank_features(bart: Bart, values: Floats, positive: Flags, *, seed: int) -> Indices:
    """Columns by falling mean inclusion proportion."""
    seeds = range(seed * TRUE_FITS, (seed + 1) * TRUE_FITS)
    shares = [inclusion_proportions(bart, values, positive, seed=one) for one in seeds]
    return np.argsort(-np.mean(shares, axis=0), kind="stable")


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """The features that pass each of three rules, from lenient to strict; unused ones pass none."""

    observed: Floats
    null: Floats
    """(shuffles, features)."""

    @property
    def p_values(self) -> Floats:
        return np.asarray((1 + (self.null >= self.observed).sum(axis=0)) / (1 + len(self.null)))

    @property
    def local(self) -> Flags:
        """Above the feature's own null quantile, which passes some by chance."""
        return np.asarray(self.observed > np.quantile(self.null, 1 - ALPHA, axis=0))

    @property
    def global_se(self) -> Flags:
        """Above the null mean by as many SDs as keep 95% of shuffles under for every feature."""
        mean, sd = self.null.mean(axis=0), self.null.std(axis=0, ddof=1)
        # A feature that no shuffle split on has no SD of its own, and would pass on one split.
        sd = np.where(sd > 0, sd, sd.max())
        largest = ((self.null - mean) / np.maximum(sd, 1e-300)).max(axis=1)
        multiple = max(np.quantile(largest, 1 - ALPHA, method="higher"), 1)
        return np.asarray(self.observed > mean + multiple * sd)

    @property
    def global_max(self) -> Flags:
        """Above the quantile of each shuffle's largest proportion."""
        return np.asarray(self.observed > np.quantile(self.null.max(axis=1), 1 - ALPHA))


def select_features(
    bart: Bart,
    values: Floats,
    positive: Flags,
    *,
    shuffles: int,
    seed: int,
    progress: Progress,
) -> FeatureSelection:
    """Compare each feature's share of the splits with its shares under shuffled labels."""

    def fit(index: int) -> Floats:
        random = np.random.default_rng([seed, index])
        labels = positive if index < TRUE_FITS else random.permutation(positive)
        return inclusion_proportions(bart, values, labels, seed=int(random.integers(2**31)))

    fits = range(TRUE_FITS + shuffles)
    shares = np.array(map_cores(fit, fits, stage="Permutation selection", progress=progress))
    return FeatureSelection(shares[:TRUE_FITS].mean(axis=0), shares[TRUE_FITS:])
