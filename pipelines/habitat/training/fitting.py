"""The paper's eight classifiers with their sweeps, and the two models that coread serves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from pipelines.habitat.method.labelling import log_likelihoods
from pipelines.habitat.model import NaiveBayes, shipped_model

Array = NDArray[Any]


class Classifier(Protocol):
    """The part of scikit-learn's interface that the comparison uses."""

    def fit(self, features: Array, classes: Array, /) -> object: ...

    def predict(self, features: Array, /) -> Array: ...


class KernelDensity:
    """A Gaussian kernel density for each class. With no bandwidth, Silverman's rule sets it."""

    def __init__(self, bandwidth: float | None = None) -> None:
        self.bandwidth = bandwidth

    def fit(self, features: Array, classes: Array) -> None:
        self.classes = np.unique(classes)
        self.points = [features[classes == code] for code in self.classes]

    def predict(self, features: Array) -> Array:
        scores = [self._log_density(features, points) for points in self.points]
        return np.asarray(self.classes[np.argmax(scores, axis=0)])

    def _log_density(self, features: Array, points: Array) -> Array:
        count, dimensions = points.shape
        silverman = (4 / (dimensions + 2) / count) ** (1 / (dimensions + 4))
        widths = np.maximum(silverman * points.std(axis=0), 1e-3)
        if self.bandwidth:
            widths = np.full(dimensions, self.bandwidth)
        distances = cdist(features / widths, points / widths, "sqeuclidean")
        return np.asarray(logsumexp(-distances / 2, axis=1) - np.log(count * widths.prod()))


class Served:
    """The served naive Bayes as a `Classifier`: fitted as `train` does, unless one is given."""

    def __init__(self, given: NaiveBayes | None = None) -> None:
        self.given = given

    def fit(self, features: Array, classes: Array) -> None:
        self.model = self.given or NaiveBayes.fit(features, classes)

    def predict(self, features: Array) -> Array:
        return np.asarray(
            log_likelihoods(self.model, self.model.as_judged(features.T)).argmax(axis=0)
        )


@dataclass(frozen=True)
class Method:
    """One classifier of the comparison, with the settings to sweep."""

    title: str
    make: Callable[[Any, int], Classifier]
    """From a value of the sweep and a seed."""
    parameter: str = ""
    sweep: tuple[Any, ...] = (None,)


def _powers(first: int, last: int) -> tuple[float, ...]:
    return tuple(10.0**power for power in range(first, last + 1))


SERVED = "served"
METHODS = {
    "lr": Method("Logistic regression", lambda c, _: LogisticRegression(C=c), "C", _powers(-3, 10)),
    "svm": Method(
        "Support vector machine (RBF)",
        lambda c, _: SVC(C=c, max_iter=200_000),
        "C",
        _powers(-3, 5),
    ),
    "rf": Method(
        "Random forest",
        lambda trees, seed: RandomForestClassifier(trees, random_state=seed),
        "trees",
        (3, 10, 30, 100),
    ),
    "knn": Method(
        "k nearest neighbours",
        lambda k, _: KNeighborsClassifier(k),
        "k",
        (1, 3, 10, 30, 100),
    ),
    "kde": Method("Kernel density, automatic", lambda *_: KernelDensity()),
    "kde_opt": Method(
        "Kernel density, optimised",
        lambda bandwidth, _: KernelDensity(bandwidth),
        "bandwidth",
        (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    ),
    "nb": Method("Naive Bayes", lambda *_: GaussianNB()),
    "nn": Method(
        "Neural network (3 × 20)",
        lambda alpha, seed: MLPClassifier(
            (20, 20, 20), solver="lbfgs", alpha=alpha, max_iter=150, random_state=seed
        ),
        "alpha",
        (1e-4, 1e-2, 1.0),
    ),
    SERVED: Method("Naive Bayes with uniform novelty, as trained", lambda *_: Served()),
    "rule": Method("The shipped rule", lambda *_: Served(NaiveBayes.of(shipped_model()))),
}
