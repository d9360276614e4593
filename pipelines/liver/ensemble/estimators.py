"""The genetic selector and the three classifiers, behind scikit-learn's estimator interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipelines.arrays import Flags, Floats, Indices
from pipelines.liver.ensemble import backpropagation, evolution
from pipelines.liver.ensemble.members import Member, Neighbours, Parzen, Perceptron


def training_data(
    estimator: BaseEstimator, rows: ArrayLike, truth: ArrayLike, **checks: Any
) -> tuple[Floats, Indices]:
    """Validates the rows and numbers their classes, and sets the estimator's `classes_`."""
    values, names = validate_data(estimator, rows, truth, dtype=float, **checks)
    check_classification_targets(names)
    estimator.classes_, labels = np.unique(names, return_inverse=True)
    return values, labels


class GeneticSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Chooses the features that set the classes furthest apart, at a cost for each and a steep
    one beyond `max_features`. The search ends after `patience` generations with no gain."""

    def __init__(
        self,
        *,
        max_features: int = 10,
        population: int = 200,
        generations: int = 250,
        patience: int = 50,
        crossover: float = 0.8,
        mutation: float = 0.008,
        random_state: int | None = None,
    ) -> None:
        self.max_features, self.population = max_features, population
        self.generations, self.patience = generations, patience
        self.crossover, self.mutation, self.random_state = crossover, mutation, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = training_data(self, X, y)
        random, features = np.random.default_rng(self.random_state), rows.shape[1]
        people = random.random((self.population, features)) < min(self.max_features / features, 0.5)
        people[np.arange(len(people)), random.integers(features, size=len(people))] = True
        self.support_ = evolution.evolve(
            people,
            *evolution.class_statistics(rows, labels),
            self.max_features,
            self.generations,
            self.patience,
            float(self.crossover),
            float(self.mutation),
            int(random.integers(2**31)),
        )
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class MemberClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the classifiers that fit one member of a committee.

    Features should be standardised first. The fitted `member_` needs no scikit-learn.
    """

    def member_for(self, rows: Floats, classes: Floats) -> Member:
        """`fit` without the checks, from (rows, classes) indicators, of which a column may be 0."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = training_data(self, X, y)
        self.member_ = self.member_for(rows, np.eye(len(self.classes_))[labels])
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.member_.probabilities(validate_data(self, X, dtype=float, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        calls = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[calls])


class NetworkClassifier(MemberClassifier):
    """Fits a perceptron with one hidden layer, by back-propagation."""

    def __init__(
        self,
        *,
        hidden_units: int = 8,
        epochs: int = 150,
        decay: float = 1.0,
        momentum: float = 0.9,
        random_state: int | None = None,
    ) -> None:
        self.hidden_units, self.epochs, self.decay = hidden_units, epochs, decay
        self.momentum, self.random_state = momentum, random_state

    def member_for(self, rows: Floats, classes: Floats) -> Member:
        layers = backpropagation.train(
            rows,
            classes,
            hidden_units=self.hidden_units,
            epochs=self.epochs,
            decay=float(self.decay),
            momentum=float(self.momentum),
            random=np.random.default_rng(self.random_state),
        )
        return Perceptron(*layers)


class ParzenClassifier(MemberClassifier):
    """Fits a probabilistic neural network.

    The Gaussians' SD is `spread` times the root of the rows' total variance.
    """

    def __init__(self, *, spread: float = 0.3) -> None:
        self.spread = spread

    def member_for(self, rows: Floats, classes: Floats) -> Member:
        return Parzen(
            rows, classes, np.array(self.spread * max(rows.var(axis=0).sum(), 1e-6) ** 0.5)
        )


class NeighboursClassifier(MemberClassifier):
    """Fits a k-nearest-neighbours classifier."""

    def __init__(self, *, count: int = 5) -> None:
        self.count = count

    def member_for(self, rows: Floats, classes: Floats) -> Member:
        return Neighbours(rows, classes, np.array(self.count))
