"""Fits the ensemble. The settings that the paper omits are those of its authors' public code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from pipelines.arrays import Floats, Indices
from pipelines.cno.ensemble.model import CLASSES, Arrays, Pair, embedding_changes, rbf, word_counts
from pipelines.cno.training.cohort import CnoCohort
from pipelines.cno.training.options import CnoOptions
from pipelines.errors import InputError
from pipelines.learning.splits import grouped_folds
from pipelines.learning.trainer import Task

_LEAST_VARIANCE = 0.1
_SVM_C = 10
_LOGISTIC_C = {"classes": 0.1, "binary": 0.05}
_MAX_DESCRIPTORS = 20_000
_STABLE = CLASSES.index("stable")


@dataclass(frozen=True, eq=False)
class LabelledPair:
    """A pair of pictures to learn from, with its class and patient."""

    pairs: Sequence[Pair]
    """As scanned, then its augmented copies."""
    label: int
    """Indexes `CLASSES`."""
    patient: int


def fit_variant(cohort: CnoCohort, task: Task[CnoOptions], variant: str) -> Arrays:
    """Fit the `paper` or the `magnitude` ensemble on a cohort's registered pairs."""
    cases = zip(cohort.pairs, cohort.labels.tolist(), cohort.patients.tolist(), strict=True)
    examples = [
        LabelledPair(pairs, CLASSES.index(label), who) for pairs, label, who in cases if pairs
    ]
    return fit(examples, words=task.options.words, magnitude=variant == "magnitude", seed=task.seed)


def fit(examples: Sequence[LabelledPair], *, words: int, magnitude: bool, seed: int) -> Arrays:
    """Fit the ensemble. `magnitude` adds the size of each change, and swaps stable pairs too.

    A linear model of signed changes has stable between its other two classes and no way to say
    "small", which is why the paper's got no stable case right.
    """
    rows = [(pair, one.label, one.patient) for one in examples for pair in one.pairs]
    rows += [
        ((later, earlier), len(CLASSES) - 1 - label, patient)
        for (earlier, later), label, patient in rows
        if magnitude or label != _STABLE
    ]
    pairs = [pair for pair, _, _ in rows]
    labels, patients = np.array([row[1:] for row in rows]).T
    model = _encoders(examples, words=words, seed=seed) | {"magnitude": np.array(magnitude)}
    changes, counts = embedding_changes(model, pairs), word_counts(model, pairs)
    improved = (labels == CLASSES.index("improved")).astype(np.intp)
    model |= {"training_changes": changes, "training_words": counts, "training_improved": improved}
    kernel = rbf(counts, counts)
    for head, targets, size in (("classes", labels, len(CLASSES)), ("binary", improved, 2)):
        # Margins on the rows that fitted them are overconfident, so Platt's step uses others.
        margins = np.zeros((len(rows), size))
        for fitted, held in grouped_folds(np.zeros(len(rows)), patients, folds=3, seed=seed):
            weights, intercept = _svm(kernel[np.ix_(fitted, fitted)], targets[fitted], size)
            margins[held] = kernel[np.ix_(held, fitted)] @ weights + intercept
        for part, (weights, intercept) in {
            "logistic": _logistic(changes, targets, size, _LOGISTIC_C[head]),
            "svm": _svm(kernel, targets, size),
            "platt": _logistic(margins, targets, size, 1.0),
        }.items():
            model |= {f"{head}_{part}_weights": weights, f"{head}_{part}_intercept": intercept}
    return model


def _encoders(
    examples: Sequence[LabelledPair], *, words: int, seed: int
) -> dict[str, NDArray[Any]]:
    pictures = [features for one in examples for pair in one.pairs for features in pair]
    embeddings = np.array([features.embedding for features in pictures])
    variances = embeddings.var(axis=0)
    # The limit suits one network's scale; a tenth of the features are kept whatever the network.
    kept = np.flatnonzero(variances > min(_LEAST_VARIANCE, np.percentile(variances, 90)))
    descriptors = np.concatenate([one.descriptors for each in examples for one in each.pairs[0]])
    if len(descriptors) < words or not len(kept):
        raise InputError(f"The images have too little detail for {words} visual words")
    some = np.random.default_rng(seed).permutation(descriptors)[:_MAX_DESCRIPTORS]
    centres = KMeans(words, n_init=1, random_state=seed).fit(some.astype("f4")).cluster_centers_
    return {"kept": kept, "ranges": np.ptp(embeddings[:, kept], axis=0), "words": centres}


def _svm(kernel: Floats, targets: Indices, size: int) -> tuple[Floats, Floats]:
    """One against the rest."""
    weights, intercept = np.zeros((len(targets), size)), np.zeros(size)
    for label in range(size):
        if 0 < (targets == label).sum() < len(targets):
            machine = SVC(C=_SVM_C, kernel="precomputed").fit(kernel, targets == label)
            weights[machine.support_, label] = machine.dual_coef_[0]
            intercept[label] = machine.intercept_[0]
    return weights, intercept


def _logistic(values: Floats, targets: Indices, size: int, c: float) -> tuple[Floats, Floats]:
    """A class that these rows lack is never predicted."""
    weights, intercept = np.zeros((values.shape[1], size)), np.full(size, -50.0)
    present = np.unique(targets)
    intercept[present] = 0
    if len(present) > 1:
        fitted = LogisticRegression(C=c, max_iter=2000).fit(values, targets)
        columns = present[1:] if len(present) == 2 else present
        weights[:, columns], intercept[columns] = fitted.coef_.T, fitted.intercept_
    return weights, intercept
