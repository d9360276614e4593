"""The figures of a frozen model on a labelled cohort, whatever its pipeline."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from pipelines.arrays import Floats
from pipelines.learning import metrics, plots
from pipelines.learning.cohort import Cohort
from pipelines.learning.metrics import Estimate
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report

_NAMES = {"auc": "AUC", "ppv": "PPV", "npv": "NPV"}


def validation_figures(
    cohort: Cohort, predictions: Predictions, report: Report, *, seed: int
) -> dict[str, Any]:
    """Report discrimination and calibration on cases that all have an answer."""
    ranked = dict(predictions.probabilities)
    if predictions.scores is not None:
        ranked = {cohort.classes[0]: predictions.scores}
    figures = _overall(cohort, predictions, ranked, seed)
    report.heading("Performance")
    report.table(
        ("Measure", "Value"),
        (
            (_NAMES.get(key, key.replace("_", " ").capitalize()), f"{value:.3f}")
            for key, value in figures.items()
        ),
        caption=f"On {len(cohort)} cases, with 95% intervals that allow for repeated patients",
    )
    by_class = _by_class(report, cohort, predictions, ranked)
    return {
        **{key: figure.value for key, figure in figures.items()},
        **{f"{key}_interval": figure.interval for key, figure in figures.items()},
        "classes": by_class,
        "confusion": _confusion(report, cohort, predictions),
        "calibration": _calibration(report, cohort, predictions),
        "by_site": _by_site(report, cohort, predictions, ranked),
    }


def _auc(cohort: Cohort, name: str, scores: Floats) -> Estimate:
    known = ~np.isnan(scores)
    return metrics.auc(cohort.labels[known] == name, scores[known], cohort.patients[known])


def _overall(
    cohort: Cohort, predictions: Predictions, ranked: dict[str, Floats], seed: int
) -> dict[str, Estimate]:
    truth, called, positive = cohort.labels, predictions.called, cohort.classes[0]
    if len(cohort.classes) == 2:
        area = {"auc": _auc(cohort, positive, ranked[positive])}
        if called is None:
            return area
        return area | metrics.diagnostic_table(
            cohort.is_positive, called == positive, cohort.patients
        )
    assert called is not None, "A model of several classes calls one"
    return {
        "accuracy": metrics.share_of(called == truth, cohort.patients),
        "balanced_accuracy": metrics.bootstrap(
            lambda rows: metrics.balanced_accuracy(truth[rows], called[rows]),
            cohort.patients,
            seed=seed,
        ),
    }


def _by_class(
    report: Report, cohort: Cohort, predictions: Predictions, ranked: dict[str, Floats]
) -> dict[str, dict[str, Estimate]]:
    rows, curves = {}, {}
    for name, scores in ranked.items():
        rows[name] = {"auc": _auc(cohort, name, scores)}
        if predictions.called is not None:
            table = metrics.diagnostic_table(
                cohort.labels == name, predictions.called == name, cohort.patients
            )
            rows[name] |= {key: table[key] for key in ("sensitivity", "specificity")}
        if not np.isnan(rows[name]["auc"].value):
            known = ~np.isnan(scores)
            curves[name] = cohort.labels[known] == name, scores[known]
    if len(cohort.classes) > 2:
        columns = ("Class", "AUC against the rest", "Sensitivity", "Specificity")
        report.table(columns, ((name, *row.values()) for name, row in rows.items()))
    if curves:
        report.figure(plots.roc_plot(curves), "ROC curves.")
    return rows


def _confusion(report: Report, cohort: Cohort, predictions: Predictions) -> dict[str, Any] | None:
    if predictions.called is None:
        return None
    shown = list(dict.fromkeys([*cohort.classes, *np.unique(predictions.called).tolist()]))
    counts = confusion_matrix(cohort.labels, predictions.called, labels=shown)
    report.figure(plots.confusion_plot(counts, shown), "The model's calls.")
    return {"classes": shown, "counts": counts}


def _calibration(report: Report, cohort: Cohort, predictions: Predictions) -> dict[str, Any]:
    rows, curves = {}, {}
    for name, values in predictions.probabilities.items():
        if (known := ~np.isnan(values)).sum() < 2:
            continue
        truth, values = cohort.labels[known] == name, values[known]
        curves[name] = metrics.calibration(truth, values, cohort.patients[known])
        intercept, slope = metrics.calibration_line(truth, values, cohort.patients[known])
        rows[name] = {
            "mean_predicted": values.mean(),
            "prevalence": truth.mean(),
            "brier": curves[name].brier,
            "brier_of_prevalence": truth.var(),
            "intercept": intercept,
            "slope": slope,
        }
    if not rows:
        return {}
    report.heading("Calibration")
    report.paragraph(
        "A calibrated model has an intercept of 0 and a slope of 1. An intercept above 0 means "
        "that its probabilities are too low here, and a slope under 1 that they are too extreme."
    )
    columns = ("Mean predicted", "Prevalence", "Brier score", "Brier score of the prevalence")
    report.table(
        ("Class", *columns, "Intercept", "Slope"),
        ((name, *row.values()) for name, row in rows.items()),
    )
    report.figure(plots.calibration_plot(curves), "Probabilities, in equally full bins.")
    return {name: row | vars(curves[name]) for name, row in rows.items()}


def _by_site(
    report: Report, cohort: Cohort, predictions: Predictions, ranked: dict[str, Floats]
) -> dict[str, Any]:
    if len(sites := np.unique(cohort.sites).tolist()) < 2:
        return {}
    rows: dict[str, dict[str, Any]] = {}
    for site in sites:
        part, positive = cohort.take(at := cohort.sites == site), cohort.classes[0]
        rows[site] = {"cases": len(part)}
        if len(cohort.classes) == 2:
            rows[site]["auc"] = _auc(part, positive, ranked[positive][at])
        if predictions.called is not None:
            right = predictions.called[at] == part.labels
            rows[site]["accuracy"] = metrics.share_of(right, part.patients)
    report.heading("By site")
    report.table(
        ("Site", *(_NAMES.get(key, key.capitalize()) for key in rows[sites[0]])),
        ((site or "Not named", *row.values()) for site, row in rows.items()),
    )
    return rows
