"""`coread evaluate liver`: the five architectures on the same bootstrap rounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from pipelines.learning import Cohort, Predictions, Report, Task, plots
from pipelines.learning.metrics import auc
from pipelines.liver.ensemble.design import ARCHITECTURES, VOTINGS, Architecture
from pipelines.liver.training.evaluation import BootstrapResult, Round, run_rounds, sample_of
from pipelines.liver.training.options import LiverOptions
from pipelines.texture.planar.settings import PlanarSettings

_MAX_FEATURES_SHOWN = 20


def assess(
    cohort: Cohort, task: Task[LiverOptions], texture: PlanarSettings, report: Report
) -> tuple[dict[str, Any], Predictions]:
    """Fill the report and return the metrics, headed by the options' architecture, not the best."""
    options, seed, sample = task.options, task.seed, sample_of(cohort, texture)
    rounds = run_rounds(sample, task, list(ARCHITECTURES))
    outcomes = {
        key: BootstrapResult.of(sample, rounds, key) for key in product(ARCHITECTURES, VOTINGS)
    }
    chosen = outcomes[options.architecture, options.voting]
    compared = {
        f"{architecture}, {voting}": {
            "accuracy": outcome.mean_of(outcome.right, seed),
            "balanced_accuracy": outcome.balanced_accuracy(seed),
            "minus_headline": outcome.mean_of(outcome.right - chosen.right, seed),
            "round_mean": outcome.round_accuracies.mean(),
            "round_sd": outcome.round_accuracies.std(ddof=1),
            "features": np.mean([len(one.used[architecture]) for one in rounds]),
        }
        for (architecture, voting), outcome in outcomes.items()
    }
    means_only = replace(sample, values=sample.values[:, :1], families={"mean": [0]})
    baseline = BootstrapResult.of(
        means_only, run_rounds(means_only, task, ["mixed"]), ("mixed", "weighted")
    )
    headline, classes = f"{options.architecture}, {options.voting}", list(cohort.class_counts)
    metrics = {
        "accuracy": compared[headline]["accuracy"].value,
        "accuracy_interval": compared[headline]["accuracy"].interval,
        "balanced_accuracy": compared[headline]["balanced_accuracy"].value,
        "headline": headline,
        "regions": len(sample.labels),
        "regions_tested": len(chosen.labels),
        "patients": cohort.patient_count,
        "class_counts": cohort.class_counts,
        "rounds": len(rounds),
        "architectures": compared,
        "baselines": {
            "commonest_class": chosen.majority_share,
            "mean_attenuation": baseline.mean_of(baseline.right, seed),
        },
        "classes": _by_class(chosen, classes),
        "confusion": np.eye(len(classes))[chosen.labels].T @ chosen.calls,
        "selected": _selected(rounds, options.architecture, texture.names),
    }
    _describe(report, metrics)
    return metrics, _held_out(chosen, classes)


def _held_out(outcome: BootstrapResult, classes: Sequence[str]) -> Predictions:
    """Each region's mean probabilities over the rounds that tested it."""
    probabilities = np.full((len(outcome.tested), len(classes)), np.nan)
    right = np.full(len(outcome.tested), np.nan)
    probabilities[outcome.tested], right[outcome.tested] = outcome.probabilities, outcome.right
    return replace(
        Predictions.likeliest(classes, probabilities),
        withheld=np.where(outcome.tested, "", "No bootstrap round tested it."),
        columns={"share_of_tests_right": right},
    )


def _by_class(outcome: BootstrapResult, classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    def share(calls: np.ndarray) -> float:
        return float(calls.mean()) if len(calls) else np.nan

    return {
        name: {
            "sensitivity": share(outcome.calls[outcome.labels == at, at]),
            "specificity": 1 - share(outcome.calls[outcome.labels != at, at]),
            "auc": auc(outcome.labels == at, outcome.probabilities[:, at]).value,
        }
        for at, name in enumerate(classes)
    }


def _selected(
    rounds: Sequence[Round], architecture: Architecture, names: Sequence[str]
) -> dict[str, float]:
    """The share of rounds that used each feature, commonest first."""
    counts = np.bincount(np.concatenate([one.used[architecture] for one in rounds]))
    return {names[at]: counts[at] / len(rounds) for at in np.argsort(-counts, kind="stable")}


def _describe(report: Report, metrics: Mapping[str, Any]) -> None:
    compared, baselines = metrics["architectures"], metrics["baselines"]
    counts = ", ".join(f"{count} {name}" for name, count in metrics["class_counts"].items())
    report.paragraph(
        f"{metrics['regions']} regions ({counts}) of {metrics['patients']} patients. The headline "
        f"({metrics['headline']}) is right in {compared[metrics['headline']]['accuracy']:.1%}. "
        f"Always naming the commonest class scores {baselines['commonest_class']:.1%}, and mean "
        f"attenuation alone {baselines['mean_attenuation']:.1%}."
    )
    report.paragraph(
        f"Each of {metrics['rounds']} rounds draws patients with replacement to scale, select and "
        "fit on, and splits the undrawn into some to tune on and some to test. A region scores the "
        f"share of its tests that were right; {metrics['regions_tested']} were tested at least "
        "once. Intervals are 95%, over patients. Metastasis is not among the classes."
    )
    report.heading("Architectures")
    columns = ("Accuracy", "Balanced accuracy", "Minus headline", "Mean of rounds", "SD of rounds")
    report.table(
        ("Architecture, voting", *columns, "Features"),
        (
            [name, *list(row.values())[:-1], f"{row['features']:.0f}"]
            for name, row in compared.items()
        ),
    )
    report.table(("Architecture", "Members"), ARCHITECTURES.items())
    accuracies = {name: row["accuracy"] for name, row in compared.items()}
    report.figure(plots.bar_plot(accuracies, "Accuracy"), "Held-out accuracy.")
    report.heading("The headline's errors")
    report.table(
        ("Class", "Sensitivity", "Specificity", "AUC against the rest"),
        ([name, *row.values()] for name, row in metrics["classes"].items()),
    )
    report.figure(
        plots.confusion_plot(metrics["confusion"].round(1), list(metrics["classes"])),
        "Regions, each shared among the classes that its tests called it.",
    )
    report.heading("Features")
    selected = list(metrics["selected"].items())
    if sometimes := dict([item for item in selected if item[1] < 1][:_MAX_FEATURES_SHOWN]):
        report.figure(plots.bar_plot(sometimes, "Share of rounds"), "Selected in some rounds.")
    always = ", ".join(name for name, share in selected if share == 1)
    report.paragraph(f"Used in every round: {always or 'none'}.")
