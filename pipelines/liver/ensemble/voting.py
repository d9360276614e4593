"""Either ensemble as one scikit-learn classifier, with its scaling, selection and tuning inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from pipelines.arrays import Floats, Indices
from pipelines.errors import InputError
from pipelines.learning.splits import Split, grouped_folds
from pipelines.liver.ensemble.committee import Committee, Scaling, Seat, tally
from pipelines.liver.ensemble.design import EnsembleDesign, Voting
from pipelines.liver.ensemble.estimators import (
    GeneticSelector,
    MemberClassifier,
    NeighboursClassifier,
    NetworkClassifier,
    ParzenClassifier,
    training_data,
)

_FOLDS = 5
_SEARCH = {"max_features", "population", "generations", "patience", "crossover", "mutation"}


@dataclass(frozen=True)
class _Candidates:
    """A place on the committee, and the classifiers that compete for it."""

    name: str
    columns: Indices
    candidates: Sequence[MemberClassifier]


class VotingEnsemble(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that selects features, tunes its members and lets them vote.

    `families` names each feature family's columns; None makes one family of all.

    NaN marks a feature that a region was too small for.
    """

    def __init__(
        self,
        *,
        design: EnsembleDesign | None = None,
        families: Mapping[str, Sequence[int]] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.design, self.families, self.random_state = design, families, random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        validation: Split | None = None,
    ) -> Self:
        """Tunes by cross-validation over `groups` and then fits on every row; or, given
        `validation`, fits on its first rows and tunes on its second."""
        rows, labels = training_data(self, X, y, ensure_all_finite="allow-nan")
        classes = np.eye(len(self.classes_))[labels]
        splits = [validation] if validation else self._folds(labels, groups)
        trials = [self._seated(rows[fit], classes[fit]) for fit, _ in splits]
        tried = np.concatenate([tune for _, tune in splits])
        best, opinions = [], []
        for place in range(len(trials[0][1])):
            by_split = [
                [
                    seat.member.probabilities(scale(rows[tune])[:, seat.columns])
                    for seat in seats[place]
                ]
                for (scale, seats), (_, tune) in zip(trials, splits, strict=True)
            ]
            said = np.concatenate(by_split, axis=1)
            best.append(int(np.square(said - classes[tried]).sum(axis=(1, 2)).argmin()))
            opinions.append(said[best[-1]])
        self._scaling, seats = trials[0] if validation else self._seated(rows, classes)
        self._seats = tuple(rivals[winner] for rivals, winner in zip(seats, best, strict=True))
        self._opinions, self._truth = np.array(opinions), classes[tried]
        self.committee_ = self.committee(self._design.voting)
        return self

    def committee(self, voting: Voting) -> Committee:
        """The fitted members under either scheme. Weights are accuracies on the validation rows."""
        right = self._opinions.argmax(axis=-1) == self._truth.argmax(axis=-1)
        weights = np.maximum(right.mean(axis=1), 1e-3)
        if voting == "plurality":
            weights = np.ones(len(weights))
        # Half an imagined case in each cell keeps a faultless validation from claiming certainty.
        counts = tally(self._opinions, weights).T @ self._truth + 0.5
        return Committee(self._scaling, self._seats, weights, counts / counts.sum(axis=1)[:, None])

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False, ensure_all_finite="allow-nan")
        return self.committee_.probabilities(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        calls = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[calls])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _design(self) -> EnsembleDesign:
        return self.design or EnsembleDesign()

    def _folds(self, labels: Indices, groups: ArrayLike | None) -> list[Split]:
        patients = np.arange(len(labels)) if groups is None else np.asarray(groups)
        if len(np.unique(patients)) < 2:
            raise ValueError("Tuning needs more than one sample or patient")
        try:
            return grouped_folds(labels, patients, folds=_FOLDS, seed=self.random_state or 0)
        except InputError:  # A class of one patient cannot be spread over the folds.
            return grouped_folds(0 * labels, patients, folds=_FOLDS, seed=self.random_state or 0)

    def _seated(self, rows: Floats, classes: Floats) -> tuple[Scaling, list[list[Seat]]]:
        """Every candidate for every place, fitted."""
        scaling = Scaling.of(rows)
        if self._design.stretch:
            scaling = scaling.stretched(rows, classes)
        scaled = scaling(rows)
        return scaling, [
            [
                Seat(place.name, place.columns, one.member_for(scaled[:, place.columns], classes))
                for one in place.candidates
            ]
            for place in self._candidates(scaled, classes.argmax(axis=1))
        ]

    def _candidates(self, rows: Floats, labels: Indices) -> list[_Candidates]:
        design, seed, every = self._design, self.random_state, range(rows.shape[1])

        def selected(columns: Indices) -> Indices:
            if len(columns) <= design.max_features:
                return columns
            selector = GeneticSelector(**design.model_dump(include=_SEARCH), random_state=seed)
            return columns[selector.fit(rows[:, columns], labels).support_]

        families = {name: np.array(c) for name, c in (self.families or {"all": every}).items()}
        if design.architecture in ("networks-selected", "mixed-fused"):
            families = {name: selected(columns) for name, columns in families.items()}
        networks = [
            NetworkClassifier(hidden_units=units, epochs=design.epochs, random_state=seed)
            for units in design.hidden_units
        ]
        if design.architecture.startswith("networks"):
            return [
                _Candidates(f"{name} network", part, networks) for name, part in families.items()
            ]
        fused = np.concatenate(list(families.values()))
        if design.architecture == "mixed-selected":
            fused = selected(fused)
        ranges = design.few_neighbours, design.more_neighbours, design.most_neighbours
        parzens = [ParzenClassifier(spread=spread) for spread in design.spreads]
        return [
            _Candidates("network", fused, networks),
            _Candidates("probabilistic network", fused, parzens),
            *(
                _Candidates(
                    f"k-NN {number}", fused, [NeighboursClassifier(count=k) for k in counts]
                )
                for number, counts in enumerate(ranges, 1)
            ),
        ]
