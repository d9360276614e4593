"""Cross-validates the ensemble, and measures how well readers agree."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.cno.ensemble.model import CLASSES, Votes, predict
from pipelines.cno.training.cohort import CnoCohort
from pipelines.cno.training.fitting import fit_variant
from pipelines.cno.training.options import CnoOptions
from pipelines.learning import Predictions, Task, metrics

Answers = NDArray[np.str_]


def cross_validate(cohort: CnoCohort, task: Task[CnoOptions], variant: str) -> Votes:
    """Score each registered pair as scanned. Its augmented copies stay in its fold."""

    def votes(train: CnoCohort, test: CnoCohort) -> Floats:
        fold = predict(fit_variant(train, task, variant), [pairs[0] for pairs in test.pairs])
        return np.column_stack([fold.classes, fold.improved])

    held_out = cohort.take(cohort.used).held_out(votes, task.options.folds, task.seed)
    return Votes(held_out[:, :-1], held_out[:, -1])


def answers_of(cohort: CnoCohort, votes: Votes) -> Answers:
    """The class with most votes for each pair, or indeterminate if it did not register."""
    answers = np.full(len(cohort), "indeterminate")
    answers[cohort.used] = np.array(CLASSES)[votes.classes.argmax(axis=1)]
    return answers


def predictions_of(cohort: CnoCohort, votes: Votes) -> Predictions:
    """The ensemble's answers, beside the default method's."""
    probabilities = np.full((len(cohort), len(CLASSES)), np.nan)
    probabilities[cohort.used] = votes.classes
    return Predictions(
        probabilities=dict(zip(CLASSES, probabilities.T, strict=True)),
        called=answers_of(cohort, votes),
        columns={"default_method": cohort.rule_answers},
    )


def balanced_accuracy(cohort: CnoCohort, answers: Answers, seed: int) -> metrics.Estimate:
    """The answers' balanced accuracy, with an interval over patients."""
    return metrics.bootstrap(
        lambda rows: metrics.balanced_accuracy(cohort.labels[rows], answers[rows]),
        cohort.patients,
        seed=seed,
    )


def fleiss_kappa(ratings: Answers) -> float:
    """Fleiss' kappa of (cases, readers); NaN where every answer is the same."""
    readers = ratings.shape[1]
    counts: Floats = np.array([(ratings == one).sum(axis=1) for one in np.unique(ratings)], float).T
    agreement = ((counts * (counts - 1)).sum(axis=1) / (readers * (readers - 1))).mean()
    chance = ((counts.sum(axis=0) / counts.sum()) ** 2).sum()
    return float((agreement - chance) / (1 - chance)) if chance < 1 else np.nan
