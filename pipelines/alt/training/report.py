"""Runs every resampling scheme, and writes the numbers and the report of `coread evaluate alt`."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from pipelines.alt.training import evaluation
from pipelines.alt.training.cohort import AltCohort
from pipelines.alt.training.evaluation import (
    BART,
    FOREST,
    GROWN,
    RIDGE,
    UNHARMONISED,
    VOLUME,
    HeldOut,
    Results,
    figures,
)
from pipelines.alt.training.fitting import fit_combat
from pipelines.alt.training.options import AltOptions
from pipelines.alt.training.scoring import INDETERMINATE, KNOWN_SITE
from pipelines.learning import Predictions, Report, Task, metrics, plots
from pipelines.learning.bart.selection import select_features

READER = "Reader, score > 3"
WARY_READER = "Reader, score > 2"

_HEADINGS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "false_positive_rate": "False positive rate",
    "misclassification_rate": "Misclassification rate",
    "ppv": "PPV",
    "npv": "NPV",
}
_THRESHOLDS = (0.2, 0.32, 0.36, 0.4, 0.44, 0.48, 0.5, 0.55, 0.6, 0.7)
_SHOWN_FEATURES = 15


def assess(
    cases: AltCohort, task: Task[AltOptions], report: Report
) -> tuple[dict[str, Any], Predictions]:
    """Run every scheme, fill the report, and return the metrics."""
    results = evaluation.cross_validate(cases, task, compare=True) | _reader(cases)
    models = {name: figures(cases, held_out) for name, held_out in results.items()}
    _overview(report, cases, task.options, models)
    _performance(report, cases, results, models)
    return {
        **{key: models[BART][key].value for key in ("auc", *_HEADINGS)},
        "auc_interval": models[BART]["auc"].interval,
        "volume_only_auc": models[VOLUME]["auc"].value if VOLUME in models else None,
        "ridge_auc": models[RIDGE]["auc"].value,
        "features": len(cases.names),
        "models": models,
        "comparisons": _comparisons(report, cases, results),
        "calibration": _calibration(report, cases, results),
        "thresholds": _thresholds(report, cases, results[BART]),
        "leave_one_site_out": _sites(report, cases, task),
        "balanced_subsamples": _balanced(report, cases, task, results),
        "selection": _selection(report, cases, task),
    }, _held_out(cases, results)


def _held_out(cases: AltCohort, results: Results) -> Predictions:
    """Each model's mean over the repeats, and BART's most frequent call."""
    means = {name: one.probabilities.mean(axis=0) for name, one in results.items()}
    return Predictions(
        probabilities={cases.classes[0]: means.pop(BART)},
        called=np.where(results[BART].majority, *cases.classes),
        columns={name: one for name, one in means.items() if name not in (READER, WARY_READER)},
    )


def baseline_figures(cases: AltCohort, answers: Predictions, report: Report) -> dict[str, Any]:
    """Set a frozen model beside volume alone and the reader, neither of which needs fitting."""
    truth, ours = cases.is_positive, answers.probabilities[cases.classes[0]]
    rows: dict[str, dict[str, Any]] = {}
    for name, scores in {VOLUME: cases.volume, "Reader": cases.reader}.items():
        if scores is not None and len(np.unique(truth[known := ~np.isnan(scores)])) == 2:
            rows[name] = {
                "auc": metrics.auc(truth[known], scores[known], cases.patients[known]),
                "delong": metrics.compare_aucs(
                    truth[known], ours[known], scores[known], cases.patients[known]
                ),
            }
    if rows:
        report.heading("Baselines")
        report.table(
            ("", "AUC", "The model's AUC less this", "DeLong p"),
            (
                (name, f"{row['auc']:.3f}", f"{row['delong'].difference:+.3f}", row["delong"].p)
                for name, row in rows.items()
            ),
        )
    found = {"volume_only_auc": rows[VOLUME]["auc"].value if VOLUME in rows else None}
    if answers.called is None:
        return found | {"baselines": rows}
    sure = ~answers.columns[INDETERMINATE]
    right = metrics.share_of((answers.called == cases.labels)[sure], cases.patients[sure])
    report.heading("In the service")
    report.paragraph(
        f"The service calls {(~sure).sum()} of these {len(cases)} cases indeterminate, since their "
        f"intervals span the threshold. Its accuracy on the others is {right}."
    )
    if unseen := int((~answers.columns[KNOWN_SITE]).sum()):
        report.notice(f"{unseen} cases are of a site that the model has not seen or enrolled.")
    return found | {"baselines": rows, "indeterminate": (~sure).sum(), "accuracy_when_sure": right}


def _reader(cases: AltCohort) -> Results:
    if np.isnan(cases.reader).all():
        return {}
    scores = cases.reader[None]
    return {READER: HeldOut(scores, scores > 3), WARY_READER: HeldOut(scores, scores > 2)}


def _overview(
    report: Report, cases: AltCohort, options: AltOptions, models: dict[str, Any]
) -> None:
    baseline = f"; volume alone gives {models[VOLUME]['auc']}" if VOLUME in models else ""
    report.paragraph(
        f"On {len(cases)} held-out cases with {len(cases.names)} features, BART has an AUC of "
        f"{models[BART]['auc']} and ridge logistic regression {models[RIDGE]['auc']}{baseline}. "
        "Brackets hold 95% intervals."
    )
    if not baseline:
        report.notice("There is no volume-only baseline. Name the column of volumes with --volume.")
    report.paragraph(
        f"Cross-validation is {options.folds}-fold by patient, run {options.repeats} times (once "
        "for the top-feature models). ComBat, feature ranking, the prior, the ridge penalty and "
        "any chosen threshold are fitted inside each training fold. Intervals allow for patients "
        "with several cases, but for McNemar's, kappa's and those of calibration."
    )


def _performance(
    report: Report, cases: AltCohort, results: Results, models: dict[str, Any]
) -> None:
    report.heading("Cross-validation")
    report.table(
        ("Model", "Cases", "AUC", *(f"{heading}, %" for heading in _HEADINGS.values())),
        (
            (name, row["cases"], f"{row['auc']:.3f}", *(_percent(row[key]) for key in _HEADINGS))
            for name, row in models.items()
        ),
        caption="Intervals: DeLong for AUC, Mercaldo's logit for PPV and NPV, else Clopper-Pearson",
    )
    curves = {}
    for name in (BART, VOLUME, FOREST, RIDGE, UNHARMONISED, GROWN, READER):
        if name in results and not np.isnan(models[name]["auc"].value):
            known = results[name].answered
            scores = results[name].probabilities[:, known]
            curves[name] = np.tile(cases.is_positive[known], len(scores)), scores.ravel()
    report.figure(plots.roc_plot(curves), "ROC curves, pooled over the repeats.")
    counts = confusion_matrix(cases.is_positive, results[BART].majority, labels=[True, False])
    report.figure(plots.confusion_plot(counts, ("ALT", "Lipoma")), "BART's most frequent call.")


def _percent(estimate: metrics.Estimate) -> str:
    return f"{estimate:.1%}".replace("%", "")


def _comparisons(report: Report, cases: AltCohort, results: Results) -> dict[str, Any]:
    pairs = [(BART, other) for other in (VOLUME, RIDGE, UNHARMONISED, GROWN, WARY_READER)]
    rows: dict[str, Any] = {}
    for names in (*pairs, *combinations((BART, FOREST, READER), 2)):
        if not set(names) <= set(results):
            continue
        first, second = (results[name] for name in names)
        if not (known := first.answered & second.answered).any():
            continue
        truth, ours, theirs = (
            cases.is_positive[known],
            first.majority[known],
            second.majority[known],
        )
        rows[" against ".join(names)] = {
            "delong": metrics.compare_aucs(
                truth,
                first.probabilities[:, known],
                second.probabilities[:, known],
                cases.patients[known],
            ),
            "mcnemar": metrics.mcnemar(ours == truth, theirs == truth, cases.patients[known]),
            "kappa": metrics.cohen_kappa(ours, theirs, cases.patients[known]),
        }
    report.heading("Paired comparisons")
    report.table(
        ("", "AUC difference", "DeLong z", "p", "Accuracy difference, %", "McNemar p", "Kappa"),
        (
            (name, f"{d.difference:+.3f}", d.z, d.p, _percent(m.difference), m.p, kappa)
            for name, row in rows.items()
            for d, m, kappa in [row.values()]
        ),
        caption="First minus second. McNemar and kappa use each model's most frequent call",
    )
    return rows


def _calibration(report: Report, cases: AltCohort, results: Results) -> dict[str, Any]:
    curves = {
        name: metrics.calibration(
            cases.is_positive, results[name].probabilities.mean(axis=0), cases.patients
        )
        for name in (BART, VOLUME, FOREST, RIDGE)
        if name in results
    }
    briers = ", ".join(f"{name} {curve.brier:.3f}" for name, curve in curves.items())
    report.heading("Calibration")
    report.paragraph(
        f"Brier scores (lower is better): {briers}. Always answering the prevalence gives "
        f"{cases.is_positive.var():.3f}. Probabilities hold only at this cohort's prevalence."
    )
    report.figure(plots.calibration_plot(curves), "Held-out probabilities, in equally full bins.")
    return curves


def _thresholds(report: Report, cases: AltCohort, bart: HeldOut) -> dict[float, Any]:
    keys = ("sensitivity", "specificity", "accuracy")
    tables = {
        threshold: figures(cases, replace(bart, calls=bart.probabilities >= threshold))
        for threshold in _THRESHOLDS
    }
    report.heading("Decision thresholds")
    report.paragraph(
        "The best row of this table flatters itself. --threshold youden and --sensitivity choose "
        "inside the folds, so the figures above stay honest."
    )
    report.table(
        ("Threshold", *(f"{_HEADINGS[key]}, %" for key in keys)),
        ((f"{at:.2f}", *(_percent(row[key]) for key in keys)) for at, row in tables.items()),
    )
    return {at: {key: row[key] for key in keys} for at, row in tables.items()}


def _sites(report: Report, cases: AltCohort, task: Task[AltOptions]) -> dict[str, Any]:
    report.heading("Leaving one site out")
    sites = {
        site: {name: figures(part, one) for name, one in (results | _reader(part)).items()}
        for site, (part, results) in evaluation.leave_sites_out(cases, task).items()
    }
    if not sites:
        report.paragraph("This needs cases from at least two sites, named in a 'site' column.")
        return sites
    report.paragraph(
        "The held-out site is new to the model, so its features are left unharmonised, or it is "
        "enrolled from its own cases without their labels."
    )
    _rounds_table(report, "Site", sites)
    areas = {
        f"{site}: {name}": models[name]["auc"]
        for site, models in sites.items()
        for name in (BART, VOLUME)
        if name in models
    }
    report.figure(plots.bar_plot(areas, "AUC"), "AUC at each held-out site.")
    return sites


def _balanced(
    report: Report, cases: AltCohort, task: Task[AltOptions], whole: Results
) -> list[Any]:
    rounds = [
        {name: figures(part, one) for name, one in results.items()}
        for part, results in evaluation.balance_prevalence(cases, task, whole)
    ]
    if rounds:
        report.heading("Balanced prevalence")
        report.paragraph(
            "Half of every site's cases are ALT, so the site cannot hint at the class."
        )
        _rounds_table(report, "Subsample", {str(n): one for n, one in enumerate(rounds, 1)})
    return rounds


def _rounds_table(report: Report, heading: str, rounds: dict[str, dict[str, Any]]) -> None:
    keys = ("sensitivity", "specificity", "accuracy")
    report.table(
        (heading, "Model", "Cases", "AUC", *(f"{_HEADINGS[key]}, %" for key in keys)),
        (
            (label, name, row["cases"], row["auc"], *(_percent(row[key]) for key in keys))
            for label, models in rounds.items()
            for name, row in models.items()
        ),
    )
    areas: dict[str, list[float]] = {}
    for models in rounds.values():
        for name, row in models.items():
            if not np.isnan(row["auc"].value):
                areas.setdefault(name, []).append(row["auc"].value)
    means = "; ".join(f"{name} {np.mean(values):.3f}" for name, values in areas.items())
    report.paragraph(f"Mean AUC: {means or 'unknown'}.")


def _selection(report: Report, cases: AltCohort, task: Task[AltOptions]) -> dict[str, Any]:
    options = task.options
    if options.shuffles < 2:
        return {}
    selection = select_features(
        options.priors()[0],
        fit_combat(cases, harmonise=options.harmonise).apply(cases.values, cases.sites),
        cases.is_positive,
        shuffles=options.shuffles,
        seed=task.seed,
        progress=task.progress,
    )
    names, p_values = np.array(cases.names), selection.p_values
    rules = {
        "local": selection.local,
        "global_se": selection.global_se,
        "global_max": selection.global_max,
    }
    top = np.argsort(-selection.observed, kind="stable")[:_SHOWN_FEATURES]
    shares = {str(names[at]): float(selection.observed[at]) for at in top}
    report.heading("Features")
    report.paragraph(
        f"Each feature's share of BART's splits, against {options.shuffles} fits on shuffled "
        "labels. The local rule selects {}, global SE {} and global max {}. ".format(
            *(int(passed.sum()) for passed in rules.values())
        )
        + f"Local passes up to about {len(names) / 20:.0f} by chance. This uses every case, so it "
        "describes the cohort and takes no part in the figures above."
    )
    report.table(
        ("Feature", "Share of splits", "p", "Local", "Global SE", "Global max"),
        (
            (name, f"{share:.2%}", p_values[at], *("yes" * int(ok[at]) for ok in rules.values()))
            for at, (name, share) in zip(top, shares.items(), strict=True)
        ),
    )
    report.figure(plots.bar_plot(shares, "Share of splits"), "The most used features.")
    return {"top": shares, **{rule: names[passed] for rule, passed in rules.items()}}
