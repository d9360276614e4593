"""Ridge logistic regression, as a baseline, with its penalty chosen among the training cases."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from pipelines.arrays import Flags, Floats
from pipelines.learning.splits import grouped_folds

_STRENGTHS = np.logspace(-4, 1, 6)
"""scikit-learn's C, from the hardest shrinkage up."""
_FOLDS = 3


def ridge_probabilities(
    known: Floats, positive: Flags, groups: ArrayLike, new: Floats, *, seed: int
) -> Floats:
    """Fit on standardised features with the penalty of least held-out log loss, and score `new`."""
    # The penalty does not depend on the axes, and the cases span no more axes than they number.
    axes = np.linalg.svd(known, full_matrices=False).Vh.T
    known, new = known @ axes, new @ axes
    losses = np.zeros(len(_STRENGTHS))
    if min(len(np.unique(np.asarray(groups)[positive == c])) for c in (True, False)) > 1:
        for train, test in grouped_folds(positive, groups, folds=_FOLDS, seed=seed):
            if len(np.unique(positive[train])) < 2:
                continue
            for at, strength in enumerate(_STRENGTHS):
                logits = _fit(known[train], positive[train], strength).decision_function(
                    known[test]
                )
                losses[at] += np.logaddexp(0, np.where(positive[test], -logits, logits)).sum()
    strength = _STRENGTHS[losses.argmin()] if losses.any() else np.median(_STRENGTHS)
    return np.asarray(_fit(known, positive, strength).predict_proba(new)[:, 1])


def _fit(values: Floats, positive: Flags, strength: float) -> LogisticRegression:
    return LogisticRegression(C=strength, solver="newton-cholesky").fit(values, positive)
