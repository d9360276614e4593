"""The report of `coread evaluate habitat`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipelines.habitat.habitats import LABELS
from pipelines.habitat.training.answers import held_out_answers
from pipelines.habitat.training.cohort import HabitatCohort
from pipelines.habitat.training.evaluation import (
    NOVEL_REGIONS,
    ConfusionCounts,
    Regions,
    SplitResult,
    best_of,
    nested_folds,
    region_cycles,
    sweep_cycles,
)
from pipelines.habitat.training.fitting import METHODS, SERVED
from pipelines.habitat.training.options import HabitatOptions
from pipelines.learning import Predictions, Report, Task, plots
from pipelines.learning.metrics import bootstrap

Row = dict[str, Any]


def assess(
    cohort: HabitatCohort, task: Task[HabitatOptions], report: Report
) -> tuple[dict[str, Any], Predictions]:
    """Compare the classifiers both ways, fill the report, and return the metrics."""
    options, seed = task.options, task.seed
    regions = Regions.of(cohort, voxels=options.voxels, seed=seed)
    names = [name for name in METHODS if name in (*options.classifiers, SERVED, "rule")]
    cycles, possible = region_cycles(regions, options.cycles, seed)
    sweeps = sweep_cycles(regions, names, cycles, seed, task.progress)
    folds = nested_folds(regions, names, options.folds, seed, task.progress)
    by_region = {name: _by_region(regions, name, sweeps[name]) for name in names}
    by_patient = {name: _by_patient(regions, folds[name], seed) for name in names}
    patients, headline = cohort.patient_count, by_patient[SERVED]["accuracy"]

    counts = ", ".join(f"{count} {name}" for name, count in cohort.class_counts.items())
    report.paragraph(
        f"{len(cohort)} regions of {patients} patients ({counts}), with up to "
        f"{options.voxels} voxels of each. {NOVEL_REGIONS} synthetic regions, spread evenly over "
        "all values, stand for novel tissue. Voxels are classified alone, without smoothing. "
        f"The model that train makes is right for {headline:.1%} of unseen patients' voxels."
    )
    report.heading("Whole patients held out")
    report.paragraph(
        f"{len(folds[SERVED])} folds. Each fold's setting is chosen by cross-validation among its "
        "other patients. Accuracy is over the drawn regions, with a 95% interval over patients."
    )
    _table(report, by_patient, "accuracy", "Accuracy")
    confusion = ConfusionCounts.of(regions, folds[SERVED]).confusion()
    report.figure(
        plots.bar_plot({METHODS[n].title: by_patient[n]["accuracy"] for n in names}, "Accuracy"),
        "Accuracy on patients held out",
    )
    report.figure(
        plots.confusion_plot(confusion, LABELS), "Voxels, under the model that train makes"
    )
    report.heading("Regions held out, as in the paper")
    report.paragraph(
        f"{len(cycles)} of the {possible} ways to hold out one region of each class, novel "
        "included. A patient may be on both sides, and the setting with the best median is chosen "
        "on these same cycles, so the figures flatter. The paper's best five reached 82.2%."
    )
    _table(report, by_region, "median_accuracy", "Median accuracy")
    for name in names:
        if METHODS[name].parameter:
            _sweep_figure(report, name, by_region[name]["sweep"])
    return {
        "accuracy": headline.value,
        "accuracy_interval": headline.interval,
        "regions": cohort.class_counts,
        "cycles": len(cycles),
        "possible_cycles": possible,
        "confusion": {"classes": LABELS, "voxels": confusion},
        "by_patient": by_patient,
        "by_region": by_region,
    }, held_out_answers(cohort, folds[SERVED])


def _row(regions: Regions, trials: Sequence[SplitResult]) -> Row:
    return {
        "class_accuracy": dict(
            zip(LABELS, ConfusionCounts.of(regions, trials).by_class(), strict=True)
        ),
        "chosen": sorted({trial.value for trial in trials} - {None}),
        "fit_ms": np.median([trial.fit_ms for trial in trials]),
        "predict_ms": np.median([trial.predict_ms for trial in trials]),
    }


def _by_patient(regions: Regions, trials: Sequence[SplitResult], seed: int) -> Row:
    drawn = ConfusionCounts.of(regions, trials).drawn()
    return {"accuracy": bootstrap(drawn.accuracy, drawn.patients, seed=seed)} | _row(
        regions, trials
    )


def _by_region(regions: Regions, name: str, sweep: Sequence[Sequence[SplitResult]]) -> Row:
    best = best_of(sweep)
    medians = [np.median([trial.accuracy for trial in trials]) for trials in sweep]
    return {
        "median_accuracy": np.median([trial.accuracy for trial in best]),
        "sweep": {"values": METHODS[name].sweep, "median_accuracy": medians},
    } | _row(regions, best)


def _table(report: Report, rows: Mapping[str, Row], key: str, heading: str) -> None:
    def cells(name: str, row: Row) -> list[str]:
        chosen = ", ".join(f"{value:g}" for value in row["chosen"])
        return [
            METHODS[name].title,
            f"{METHODS[name].parameter} {chosen}".strip(),
            f"{row[key]:.1%}",
            *(f"{share:.1%}" for share in row["class_accuracy"].values()),
            f"{row['fit_ms']:.2f}",
            f"{row['predict_ms']:.2f}",
        ]

    columns = ["Classifier", "Setting", heading, *LABELS, "Fit, ms", "Predict, ms"]
    report.table(columns, (cells(name, row) for name, row in rows.items()))


def _sweep_figure(report: Report, name: str, sweep: Row) -> None:
    figure, axes = plots.new_plot(METHODS[name].parameter, "Median accuracy", size=(3.4, 2.5))
    axes.semilogx(sweep["values"], sweep["median_accuracy"], marker="o")
    axes.set_ylim(0, 1.03)
    report.figure(figure, METHODS[name].title)
