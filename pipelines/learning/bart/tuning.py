"""Chooses BART's prior and a decision threshold by cross-validation on the training cases."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.metrics import roc_curve

from pipelines.arrays import Flags, Floats
from pipelines.learning.bart.fitting import Bart, Posterior
from pipelines.learning.splits import grouped_folds

FOLDS = 3


def mean_probability(posterior: Posterior, rows: Floats) -> Floats:
    """Each row's probability, averaged over the posterior draws."""
    return np.asarray(ndtr(posterior.latent(rows)).mean(axis=1))


def choose_prior(
    candidates: Sequence[Bart],
    values: Floats,
    positive: Flags,
    groups: ArrayLike,
    *,
    seed: int,
) -> tuple[Bart, Floats]:
    """The candidate with the least held-out log loss, and its held-out probabilities."""
    held_out = np.empty((len(candidates), len(values)))
    for train, test in grouped_folds(positive, groups, folds=FOLDS, seed=seed):
        for at, bart in enumerate(candidates):
            posterior = bart.shortened().fit(values[train], positive[train], seed=seed)
            held_out[at, test] = mean_probability(posterior, values[test])
    best = int(np.log(np.where(positive, held_out, 1 - held_out)).sum(axis=1).argmax())
    return candidates[best], held_out[best]


def choose_threshold(positive: Flags, probabilities: Floats, *, sensitivity: float | None) -> float:
    """Choose the highest threshold that reaches `sensitivity`, or else the best by Youden's J."""
    false, true, thresholds = (
        part[1:] for part in roc_curve(positive, probabilities, drop_intermediate=False)
    )
    merit = true - false if sensitivity is None else true >= sensitivity - 1e-12
    at = int(merit.argmax())
    # Halfway to the next case down, since any threshold between the two does as well here.
    return float(thresholds[at : at + 2].mean())
