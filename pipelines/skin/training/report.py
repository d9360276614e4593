"""The report of `coread evaluate skin`."""

from __future__ import annotations

import numpy as np

from pipelines.learning import Predictions, Report, Task, plots
from pipelines.learning.metrics import Estimate
from pipelines.skin.training.answers import held_out_answers
from pipelines.skin.training.cohort import SkinCohort
from pipelines.skin.training.evaluation import CAPTURE_SIZE, Evaluator, Figures
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.stacking import Stacker
from pipelines.skin.vocabulary import SKIN_TONE, SMALLEST_MM

_HEADINGS = {
    "lesions": "Lesions",
    "malignant": "Malignant",
    "pauc": "pAUC",
    "auc": "AUC",
    "nnt_80": "NNT 80%",
    "nnt_90": "NNT 90%",
    "top_15_sensitivity": "Top-15 sensitivity",
}
_FORMATS = {"lesions": "d", "malignant": "d", "nnt_80": ".0f", "nnt_90": ".0f"}


def assess(
    cohort: SkinCohort, task: Task[SkinOptions], report: Report
) -> tuple[Figures, Predictions]:
    """Cross-validate every variant, fill the report, and return the metrics."""
    evaluator = Evaluator(stacker := Stacker(cohort, task))
    results = evaluator.results()
    report.paragraph(
        f"{results['scheme']}, on lesions of {SMALLEST_MM} mm and over or of unknown size. "
        "pAUC is the area above 80% sensitivity: 0.02 by chance and 0.2 at best. "
        "NNT is the lesions flagged for each cancer found, reweighted to a prevalence of "
        f"{stacker.prevalence:.3%}. {SKIN_TONE}"
    )
    if not cohort.is_whole:
        report.notice(
            "These are not whole captures, so patient context is neither learnt nor evaluated. "
            "Top-15 sensitivity is an estimate, for a cancer among benign lesions drawn from "
            f"all patients to fill a capture of {CAPTURE_SIZE}."
        )
    report.heading("Ablation")
    grid = results["ablation"] | {"Marchetti et al., refitted": results["marchetti"]}
    _table(report, "Inputs", grid, "Each on the lesions that have its inputs")
    melanoma = {name: row["melanoma"] for name, row in grid.items() if "melanoma" in (row or ())}
    _table(report, "Inputs", melanoma, "Melanoma alone")
    shared = results["ablation_on_shared_lesions"]
    _table(report, "Inputs", shared, "All on the lesions that have every input")
    curves = {}
    for inputs in stacker.variants[:7]:
        rows = stacker.rows(inputs) & ~np.isnan(logits := evaluator.by_patient[inputs])
        curves[inputs.words] = cohort.truth[rows], logits[rows]
    report.figure(plots.roc_plot(curves), "Held-out ROC curves")

    if results["by_hospital"]:
        report.heading("Each hospital held out")
        for name, rows_by_name in results["by_hospital"].items():
            _table(report, "Hospital", rows_by_name, name)
    report.heading(f"Lesions under {SMALLEST_MM} mm")
    report.table(
        ("Inputs", "pAUC with them", "Small malignant", "Small benign", "Other benign"),
        (
            (name, area, *("{flagged} of {lesions}".format(**count) for count in counts))
            for name, row in results["small_lesions"].items()
            for area, *counts in [row.values()]
        ),
        caption="Flagged at the 80% threshold",
    )
    if results["correlations"]:
        report.heading("What the score follows")
        plot = plots.bar_plot(results["correlations"], "Spearman's correlation")
        report.figure(plot, f"With the held-out score from {results['variant']}")
    return results, held_out_answers(evaluator)


def _table(report: Report, first: str, rows: dict[str, Figures | None], caption: str) -> None:
    def cell(row: Figures | None, key: str) -> str | None:
        if row is None or np.isnan(row[key]):
            return None
        if interval := row.get(f"{key}_interval"):
            return f"{Estimate(row[key], *interval):.3f}"
        return format(row[key], _FORMATS.get(key, ".3f"))

    if rows:
        cells = ((name, *(cell(row, key) for key in _HEADINGS)) for name, row in rows.items())
        report.table((first, *_HEADINGS.values()), cells, caption=caption)
