"""Cross-validates the ensemble, and sets it beside the default method and a panel of readers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.cno.ensemble.model import CLASSES, Votes, predict
from pipelines.cno.training.dataset import MeasuredPair
from pipelines.cno.training.fitting import LabelledPair, fit
from pipelines.errors import InputError
from pipelines.imaging.grid import Floats
from pipelines.learning import metrics, plots
from pipelines.learning.report import Report
from pipelines.learning.splits import grouped_folds, patient_groups
from pipelines.learning.trainer import Assessment

Answers = NDArray[np.str_]

_TITLES = {
    "paper": "The paper's ensemble",
    "magnitude": "Ensemble with change magnitudes",
    "default": "Default method",
}
_MIN_PATIENTS = 4


@dataclass(frozen=True, eq=False)
class Cohort:
    """The pairs that registered. The others count against every method as indeterminate."""

    measured: Sequence[MeasuredPair]
    examples: Sequence[LabelledPair]
    usable: NDArray[np.bool_]
    patients: NDArray[np.intp]

    @classmethod
    def of(cls, measured: Sequence[MeasuredPair]) -> Cohort:
        if not any(one.pairs for one in measured):
            raise InputError("No pair of studies in the sheet can be compared")
        ids = [one.case.id for one in measured], [one.visits.patient_id for one in measured]
        patients = patient_groups(*ids)
        examples = [
            LabelledPair(one.pairs, CLASSES.index(one.case.label), int(patient))
            for one, patient in zip(measured, patients, strict=True)
            if one.pairs
        ]
        if len({one.patient for one in examples}) < _MIN_PATIENTS:
            raise InputError(f"Cross-validation needs pairs of {_MIN_PATIENTS} patients or more")
        if len({one.label for one in examples}) < 2:
            raise InputError("Every usable pair has the same label")
        return cls(measured, examples, np.array([bool(one.pairs) for one in measured]), patients)

    @property
    def truth(self) -> Answers:
        return np.array([one.case.label for one in self.measured])

    def answers(self, votes: Votes) -> Answers:
        answers = np.full(len(self.measured), "indeterminate")
        answers[self.usable] = np.array(CLASSES)[votes.classes.argmax(axis=1)]
        return answers

    def balanced_accuracy(self, answers: Answers, seed: int) -> metrics.Estimate:
        truth = self.truth
        return metrics.bootstrap(
            lambda rows: metrics.balanced_accuracy(truth[rows], answers[rows]),
            self.patients,
            seed=seed,
        )


def cross_validate(cohort: Cohort, *, words: int, magnitude: bool, folds: int, seed: int) -> Votes:
    """A pair's augmented copies stay in its fold, and only the pair as scanned is scored."""
    examples = cohort.examples
    votes = Votes(np.zeros((len(examples), len(CLASSES))), np.zeros(len(examples)))
    labels, patients = [one.label for one in examples], [one.patient for one in examples]
    for fitted, held in grouped_folds(labels, patients, folds=folds, seed=seed):
        model = fit([examples[at] for at in fitted], words=words, magnitude=magnitude, seed=seed)
        fold = predict(model, [examples[at].pairs[0] for at in held])
        votes.classes[held], votes.improved[held] = fold.classes, fold.improved
    return votes


def fleiss_kappa(ratings: Answers) -> float:
    """Of (cases, readers). NaN where every answer is the same, as chance then explains all."""
    readers = ratings.shape[1]
    counts: Floats = np.array([(ratings == one).sum(axis=1) for one in np.unique(ratings)], float).T
    agreement = ((counts * (counts - 1)).sum(axis=1) / (readers * (readers - 1))).mean()
    chance = ((counts.sum(axis=0) / counts.sum()) ** 2).sum()
    return float((agreement - chance) / (1 - chance)) if chance < 1 else np.nan


def assess(
    cohort: Cohort,
    votes: Mapping[str, Votes],
    panel: Mapping[str, Sequence[str]],
    *,
    headline: str,
    seed: int,
) -> Assessment:
    truth = cohort.truth
    answers = {name: cohort.answers(one) for name, one in votes.items()}
    answers["default"] = np.array([one.rule_answer for one in cohort.measured])
    methods = {name: _figures(cohort, one, votes.get(name), seed) for name, one in answers.items()}
    versus = metrics.mcnemar(answers["default"] == truth, answers[headline] == truth)
    commonest = max(Counter(truth).values()) / len(truth)
    report = Report(
        "CNO treatment response", phantom=any(one.visits.holds_phantom for one in cohort.measured)
    )
    report.paragraph(
        f"{len(truth)} pairs of {len(set(cohort.patients))} patients. The ensembles are "
        "cross-validated by patient, and the default method is not fitted at all. Indeterminate "
        f"counts as wrong. Always giving the commonest label scores {commonest:.2f}."
    )
    report.table(
        ["Method", "Accuracy", "Balanced", *(f"{name} right" for name in CLASSES), "Binary"],
        [
            [
                _TITLES[name],
                one["accuracy"],
                one["balanced_accuracy"],
                *one["sensitivity"].values(),
                one["binary_accuracy"],
            ]
            for name, one in methods.items()
        ],
        caption="With 95% intervals. Binary is improved against stable or worse.",
    )
    report.paragraph(
        f"Default method less {_TITLES[headline].lower()}: {versus.difference:.2f} in accuracy, "
        f"McNemar p = {versus.p:.3f}."
    )
    for name, one in answers.items():
        shown = [*CLASSES, *(["indeterminate"] if "indeterminate" in one else [])]
        counts = metrics.confusion_matrix(truth, one, shown)
        report.figure(plots.confusion_plot(counts, shown), _TITLES[name])
    figures = {
        "accuracy": methods[headline]["accuracy"].value,
        "variant": headline,
        "cases": len(truth),
        "methods": methods,
        "default_minus_ensemble": versus,
    }
    if len(panel) > 1:
        rows = [one.case.row for one in cohort.measured]
        figures |= _panel(np.array(list(panel.values())).T[rows], cohort, answers, report, seed)
    return Assessment(figures, report)


def _figures(cohort: Cohort, answers: Answers, votes: Votes | None, seed: int) -> dict[str, Any]:
    truth, improved = cohort.truth, answers == "improved"
    figures: dict[str, Any] = {}
    if votes:
        known = truth[cohort.usable]
        improved[cohort.usable] = votes.improved > 0.5
        figures["binary_auc"] = metrics.auc(known == "improved", votes.improved)
        figures["auc"] = {
            name: metrics.auc(known == name, votes.classes[:, at])
            for at, name in enumerate(CLASSES)
        }
    return figures | {
        "accuracy": _share(answers == truth),
        "balanced_accuracy": cohort.balanced_accuracy(answers, seed),
        "sensitivity": {name: _share(answers[truth == name] == name) for name in CLASSES},
        "binary_accuracy": _share(
            (improved == (truth == "improved")) & (answers != "indeterminate")
        ),
    }


def _panel(
    ratings: Answers, cohort: Cohort, answers: Mapping[str, Answers], report: Report, seed: int
) -> dict[str, Any]:
    kappa = metrics.bootstrap(lambda rows: fleiss_kappa(ratings[rows]), cohort.patients, seed=seed)
    shares = np.array([(ratings == name).mean(axis=1) for name in CLASSES])
    agreed, consensus = shares.max(axis=0) > 0.5, np.array(CLASSES)[shares.argmax(axis=0)]
    right = {name: _share((one == consensus)[agreed]) for name, one in answers.items()}
    report.heading("Reader panel")
    report.paragraph(
        f"Fleiss' kappa of the {ratings.shape[1]} readers is {kappa:.2f}. More than half of them "
        f"agree on {agreed.sum()} of {len(agreed)} pairs."
    )
    rows = [[_TITLES[name], share] for name, share in right.items()]
    report.table(["Method", "Agrees with the majority"], rows)
    panel = {"readers": ratings.shape[1], "kappa": kappa, "agreement_with_majority": right}
    return {"fleiss_kappa": kappa.value, "panel": panel}


def _share(flags: NDArray[np.bool_]) -> metrics.Estimate:
    return metrics.proportion(int(flags.sum()), len(flags))
