"""Sets the ensemble beside the default method and a panel of readers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from pipelines.cno.ensemble.model import CLASSES, Votes
from pipelines.cno.training.cohort import CnoCohort, read_panel
from pipelines.cno.training.evaluation import (
    Answers,
    answers_of,
    balanced_accuracy,
    cross_validate,
    fleiss_kappa,
    predictions_of,
)
from pipelines.cno.training.options import CnoOptions
from pipelines.learning import Predictions, Report, Task, metrics, plots

_TITLES = {
    "paper": "The paper's ensemble",
    "magnitude": "Ensemble with change magnitudes",
    "default": "Default method",
}


def assess(
    cohort: CnoCohort, task: Task[CnoOptions], report: Report
) -> tuple[dict[str, Any], Predictions]:
    """Cross-validate both variants, fill the report, and return the metrics."""
    truth, headline, seed, panel = cohort.labels, task.options.variant, task.seed, read_panel(task)
    votes = {name: cross_validate(cohort, task, name) for name in ("paper", "magnitude")}
    answers = {name: answers_of(cohort, one) for name, one in votes.items()}
    answers["default"] = cohort.rule_answers
    methods = {name: _figures(cohort, one, votes.get(name), seed) for name, one in answers.items()}
    versus = metrics.mcnemar(
        answers["default"] == truth, answers[headline] == truth, cohort.patients
    )
    commonest = max(Counter(truth).values()) / len(truth)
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
        counts = confusion_matrix(truth, one, labels=shown)
        report.figure(plots.confusion_plot(counts, shown), _TITLES[name])
    figures = {
        "accuracy": methods[headline]["accuracy"].value,
        "variant": headline,
        "cases": len(truth),
        "methods": methods,
        "default_minus_ensemble": versus,
    }
    if len(panel) > 1:
        figures |= _panel(
            np.array(list(panel.values())).T[cohort.rows], cohort, answers, report, seed
        )
    return figures, predictions_of(cohort, votes[headline])


def default_figures(cohort: CnoCohort, predictions: Predictions, report: Report) -> dict[str, Any]:
    """How the default method does on the pairs that a frozen ensemble was tested on."""
    right = cohort.rule_answers == cohort.labels
    versus = metrics.mcnemar(right, predictions.called == cohort.labels, cohort.patients)
    accuracy = metrics.share_of(right, cohort.patients)
    report.heading("The default method")
    report.paragraph(
        f"Its accuracy on the same pairs is {accuracy}, which is {versus.difference:+.2f} "
        f"beside the ensemble's (McNemar p = {versus.p:.3f}). Indeterminate counts as wrong."
    )
    return {"default_accuracy": accuracy, "default_minus_ensemble": versus}


def _figures(cohort: CnoCohort, answers: Answers, votes: Votes | None, seed: int) -> dict[str, Any]:
    truth, improved = cohort.labels, answers == "improved"
    figures: dict[str, Any] = {}
    if votes:
        known, patients = truth[cohort.used], cohort.patients[cohort.used]
        improved[cohort.used] = votes.improved > 0.5
        figures["binary_auc"] = metrics.auc(known == "improved", votes.improved, patients)
        figures["auc"] = {
            name: metrics.auc(known == name, votes.classes[:, at], patients)
            for at, name in enumerate(CLASSES)
        }
    return figures | {
        "accuracy": metrics.share_of(answers == truth, cohort.patients),
        "balanced_accuracy": balanced_accuracy(cohort, answers, seed),
        "sensitivity": {
            name: metrics.share_of(answers[truth == name] == name, cohort.patients[truth == name])
            for name in CLASSES
        },
        "binary_accuracy": metrics.share_of(
            (improved == (truth == "improved")) & (answers != "indeterminate"), cohort.patients
        ),
    }


def _panel(
    ratings: Answers, cohort: CnoCohort, answers: Mapping[str, Answers], report: Report, seed: int
) -> dict[str, Any]:
    kappa = metrics.bootstrap(lambda rows: fleiss_kappa(ratings[rows]), cohort.patients, seed=seed)
    shares = np.array([(ratings == name).mean(axis=1) for name in CLASSES])
    agreed, consensus = shares.max(axis=0) > 0.5, np.array(CLASSES)[shares.argmax(axis=0)]
    right = {
        name: metrics.share_of((one == consensus)[agreed], cohort.patients[agreed])
        for name, one in answers.items()
    }
    report.heading("Reader panel")
    report.paragraph(
        f"Fleiss' kappa of the {ratings.shape[1]} readers is {kappa:.2f}. More than half of them "
        f"agree on {agreed.sum()} of {len(agreed)} pairs."
    )
    rows = [[_TITLES[name], share] for name, share in right.items()]
    report.table(["Method", "Agrees with the majority"], rows)
    panel = {"readers": ratings.shape[1], "kappa": kappa, "agreement_with_majority": right}
    return {"fleiss_kappa": kappa.value, "panel": panel}
