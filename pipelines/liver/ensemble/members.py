"""The three kinds of fitted classifier, as plain arrays that need no scikit-learn to apply."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from pipelines.arrays import Floats


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A perceptron with one hidden layer of softsign units. Each last column is the bias."""

    kind: ClassVar[str] = "network"
    hidden: Floats
    output: Floats

    def probabilities(self, rows: Floats) -> Floats:
        sums = rows @ self.hidden[:, :-1].T + self.hidden[:, -1]
        scores = sums / (1 + np.abs(sums)) @ self.output[:, :-1].T + self.output[:, -1]
        return np.asarray(softmax(scores, axis=1))


@dataclass(frozen=True, eq=False)
class Parzen:
    """A probabilistic neural network: a Gaussian about every training row."""

    kind: ClassVar[str] = "parzen"
    examples: Floats
    classes: Floats
    """(examples, classes), with a 1 in each row."""
    spread: Floats

    def probabilities(self, rows: Floats) -> Floats:
        closeness = -cdist(rows, self.examples, "sqeuclidean") / (2 * self.spread**2)
        return np.asarray(softmax(closeness, axis=1) @ self.classes)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A k-nearest-neighbours classifier."""

    kind: ClassVar[str] = "neighbours"
    examples: Floats
    classes: Floats
    count: Floats

    def probabilities(self, rows: Floats) -> Floats:
        """The neighbours' shares. Nearer ones count a trace more, which settles a tie."""
        order = np.argsort(cdist(rows, self.examples, "sqeuclidean"), axis=1, kind="stable")
        nearest = order[:, : int(self.count)]
        weights = 1 + 1e-9 * 0.5 ** np.arange(nearest.shape[1])
        return np.asarray(weights @ self.classes[nearest] / weights.sum())


Member = Perceptron | Parzen | Neighbours
KINDS: dict[str, type[Member]] = {kind.kind: kind for kind in (Perceptron, Parzen, Neighbours)}
