"""The three kinds of fitted classifier, as plain arrays that NumPy alone can apply."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipelines.imaging.grid import Floats


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A perceptron with one hidden layer of softsign units. Each last column is the bias."""

    kind: ClassVar[str] = "network"
    hidden: Floats
    output: Floats

    def probabilities(self, rows: Floats) -> Floats:
        sums = rows @ self.hidden[:, :-1].T + self.hidden[:, -1]
        return softmax(sums / (1 + np.abs(sums)) @ self.output[:, :-1].T + self.output[:, -1])


@dataclass(frozen=True, eq=False)
class Parzen:
    """A probabilistic neural network: a Gaussian about every training row."""

    kind: ClassVar[str] = "parzen"
    examples: Floats
    classes: Floats
    """(examples, classes), with a 1 in each row."""
    spread: Floats

    def probabilities(self, rows: Floats) -> Floats:
        closeness = -squared_distances(rows, self.examples) / (2 * self.spread**2)
        return softmax(closeness) @ self.classes


@dataclass(frozen=True, eq=False)
class Neighbours:
    kind: ClassVar[str] = "neighbours"
    examples: Floats
    classes: Floats
    count: Floats

    def probabilities(self, rows: Floats) -> Floats:
        """The neighbours' shares. Nearer ones count a trace more, which settles a tie."""
        order = np.argsort(squared_distances(rows, self.examples), axis=1, kind="stable")
        nearest = order[:, : int(self.count)]
        weights = 1 + 1e-9 * 0.5 ** np.arange(nearest.shape[1])
        return np.asarray(weights @ self.classes[nearest] / weights.sum())


Member = Perceptron | Parzen | Neighbours
KINDS: dict[str, type[Member]] = {kind.kind: kind for kind in (Perceptron, Parzen, Neighbours)}


def softmax(scores: Floats) -> Floats:
    raised = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


def squared_distances(rows: Floats, others: Floats) -> Floats:
    squares = (rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * rows @ others.T, 0))
