"""A fitted ensemble is plain arrays; this module applies them, and `fitting` makes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from pipelines.arrays import Floats, Indices
from pipelines.cno.ensemble.features import Features

Arrays = Mapping[str, NDArray[Any]]
Pair = tuple[Features, Features]
"""Earlier, then later."""

CLASSES = ("improved", "stable", "worse")
RBF_GAMMA = 0.001
_NEIGHBOURS = 3


@dataclass(frozen=True, eq=False)
class Votes:
    """The ensemble's probabilities for some pairs of pictures."""

    classes: Floats
    """(pairs, 3): the probabilities of `CLASSES`."""
    improved: Floats
    """(pairs,): from the binary model, improved against the rest."""


def predict(model: Arrays, pairs: Sequence[Pair]) -> Votes:
    """Applies a fitted ensemble to pairs of pictures."""
    changes, words = embedding_changes(model, pairs), word_counts(model, pairs)
    kernel = rbf(words, model["training_words"])

    def network_vote(head: str) -> Floats:
        return _linear(model, f"{head}_logistic", changes)

    def word_vote(head: str) -> Floats:
        margins = kernel @ model[f"{head}_svm_weights"] + model[f"{head}_svm_intercept"]
        return _linear(model, f"{head}_platt", margins)

    nearest = np.argsort(cdist(changes, model["training_changes"]), axis=1)[:, :_NEIGHBOURS]
    neighbours = model["training_improved"][nearest].mean(axis=1)
    return Votes(
        classes=(2 * network_vote("classes") + word_vote("classes")) / 3,
        improved=(neighbours + 3 * network_vote("binary")[:, 1] + word_vote("binary")[:, 1]) / 5,
    )


def embedding_changes(model: Arrays, pairs: Sequence[Pair]) -> Floats:
    """Returns the scaled difference between the embeddings of each pair."""
    signed = np.array([earlier.embedding - later.embedding for earlier, later in pairs])
    scaled = signed[:, model["kept"]] / model["ranges"]
    return np.hstack([scaled, np.abs(scaled)]) if model["magnitude"] else np.asarray(scaled)


def word_counts(model: Arrays, pairs: Sequence[Pair]) -> Floats:
    """Counts the visual words in both pictures of each pair."""

    def counts(features: Features) -> Indices:
        nearest = cdist(features.descriptors, model["words"]).argmin(axis=1)
        return np.bincount(nearest, minlength=len(model["words"]))

    return np.array([np.concatenate([counts(one) for one in pair]) for pair in pairs], dtype=float)


def rbf(first: Floats, second: Floats) -> Floats:
    """Returns the radial basis kernel between two sets of rows."""
    return np.asarray(np.exp(-RBF_GAMMA * cdist(first, second, "sqeuclidean")))


def _linear(model: Arrays, name: str, values: Floats) -> Floats:
    return np.asarray(softmax(values @ model[f"{name}_weights"] + model[f"{name}_intercept"], 1))
