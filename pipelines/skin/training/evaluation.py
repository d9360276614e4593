"""The evaluation: the paper's measures and ablation grid, on held-out patients and hospitals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from pipelines.learning import plots
from pipelines.learning.metrics import UNKNOWN, Estimate, auc, bootstrap
from pipelines.learning.report import Report
from pipelines.learning.trainer import Assessment
from pipelines.skin.lesions import Flags, Floats
from pipelines.skin.method import features
from pipelines.skin.model import VARIANTS, InputMix, rows_with
from pipelines.skin.report import SKIN_TONE
from pipelines.skin.training import fitting, metrics
from pipelines.skin.training.stacking import Logits, Stacker
from pipelines.skin.vocabulary import APPEARANCE, MEASURES, SITES, SMALLEST_MM

Figures = dict[str, Any]

CAPTURE_SIZE = 385
"""SLICE-3D's lesions for each patient."""

_MARCHETTI = """
    areaMM2 area_perim_ratio deltaL deltaA deltaB deltaLBnorm minorAxisMM norm_color
    radial_color_std_max stdLExt symm_2axis_angle
"""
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


@dataclass(frozen=True, eq=False)
class Evaluator:
    stacker: Stacker

    @cached_property
    def by_patient(self) -> Logits:
        return self.stacker.held_out(self.stacker.folds, "By patient")

    @cached_property
    def headline(self) -> InputMix:
        """The most preferred of the variants that cover nearly as many lesions as any."""
        counts = {inputs: self.stacker.rows(inputs).sum() for inputs in self.stacker.variants}
        return next(inputs for inputs, n in counts.items() if n >= 0.9 * max(counts.values()))

    def scheme(self, inputs: InputMix) -> str:
        stacker, folds = self.stacker, len(self.stacker.folds)
        # A join rests on a network that saw every tile.
        rows = stacker.rows(InputMix.TILES if InputMix.TILES in inputs else inputs)
        unnamed = (np.array(stacker.cohort.patient_ids)[rows] == "").sum()
        partly = f", only partly grouped: {unnamed} lesions name no patient" if unnamed else ""
        return f"{folds}-fold cross-validation by patient{partly}"

    def estimates(self, inputs: InputMix) -> tuple[Estimate, Estimate]:
        """AUC and pAUC, with intervals over resampled patients."""
        cohort, logits = self.stacker.cohort, self.by_patient[inputs]
        rows = self.stacker.rows(inputs) & ~np.isnan(logits)
        truth, scores, patients = cohort.truth[rows], logits[rows], cohort.patients[rows]
        if len(np.unique(truth)) < 2:
            return UNKNOWN, UNKNOWN
        seed = self.stacker.task.seed
        return (
            bootstrap(lambda r: auc(truth[r], scores[r]).value, patients, seed=seed, rounds=200),
            bootstrap(
                lambda r: metrics.partial_auc(truth[r], scores[r]), patients, seed=seed, rounds=200
            ),
        )

    def figures(self, logits: Floats, rows: Flags) -> Figures:
        cohort, prevalence = self.stacker.cohort, self.stacker.prevalence
        rows = rows & ~np.isnan(logits)
        figures = self._figures(logits, rows, prevalence)
        if melanomas := (rows & cohort.is_melanoma).sum():
            # Other cancers are set aside, as neither a hit nor a false alarm.
            share = melanomas / cohort.truth[rows].sum()
            kept = rows & (cohort.is_melanoma | ~cohort.truth)
            figures["melanoma"] = self._figures(logits, kept, prevalence * share)
        return figures

    def _figures(self, logits: Floats, rows: Flags, prevalence: float) -> Figures:
        cohort = self.stacker.cohort
        lesions, truth, scores = cohort.lesions.take(rows), cohort.truth[rows], logits[rows]
        if cohort.is_whole:
            top = metrics.top_sensitivity(lesions, truth, scores)
        else:
            top = metrics.expected_top_sensitivity(
                lesions, truth, scores, capture_size=CAPTURE_SIZE
            )
        return {
            "lesions": len(truth),
            "malignant": int(truth.sum()),
            "pauc": metrics.partial_auc(truth, scores),
            "auc": auc(truth, scores).value,
            "nnt_80": metrics.number_needed_to_triage(0.8, truth, scores, prevalence=prevalence),
            "nnt_90": metrics.number_needed_to_triage(0.9, truth, scores, prevalence=prevalence),
            "top_15_sensitivity": top,
        }

    def assess(self) -> Assessment:
        stacker, cohort, best = self.stacker, self.stacker.cohort, self.headline
        grid = {one.words: self._with_intervals(one) for one in stacker.variants}
        shared = np.logical_and.reduce([stacker.rows(one) for one in stacker.variants])
        results = grid[best.words] | {
            "variant": best.words,
            "scheme": self.scheme(best),
            "prevalence": stacker.prevalence,
            "whole_captures": cohort.is_whole,
            "ablation": {one.words: grid.get(one.words) for one in VARIANTS},
            "ablation_on_shared_lesions": {
                one.words: self.figures(self.by_patient[one], shared) for one in stacker.variants
            },
            "marchetti": self._marchetti(),
            "by_hospital": self._by_hospital(),
            "small_lesions": {one.words: self._small_lesions(one) for one in stacker.variants},
            "correlations": self._correlations(),
        }
        return Assessment(results, self._report(results))

    def _with_intervals(self, inputs: InputMix) -> Figures:
        area, partial = self.estimates(inputs)
        figures = self.figures(self.by_patient[inputs], self.stacker.rows(inputs))
        return figures | {"auc_interval": area.interval, "pauc_interval": partial.interval}

    def _marchetti(self) -> Figures | None:
        stacker, lesions, inputs = self.stacker, self.stacker.cohort.lesions, InputMix.MEASUREMENTS
        if inputs not in stacker.variants:
            return None
        people = features.demographics(lesions, with_size=False)
        columns = {name: lesions.measure(name) for name in _MARCHETTI.split()}
        columns |= {site: people[site] for site in SITES}
        logits = stacker.cross_validated(
            columns, inputs, fitting.LOGISTIC, stacker.folds, "Marchetti"
        )
        return self.figures(logits, stacker.rows(inputs))

    def _by_hospital(self) -> dict[str, dict[str, Figures]]:
        stacker = self.stacker
        if not stacker.hospitals:
            return {}
        logits = stacker.held_out(list(stacker.hospitals.values()), "By hospital")
        names = np.array(stacker.cohort.hospitals)
        groups = {name: names == name for name in stacker.hospitals} | {"All, pooled": names != ""}
        return {
            one.words: {
                name: self.figures(logits[one], rows & stacker.rows(one))
                for name, rows in groups.items()
            }
            for one in stacker.variants
        }

    def _small_lesions(self, inputs: InputMix) -> Figures:
        """If "tiny means cancer" had been learnt, small benign lesions would be flagged most."""
        cohort, logits = self.stacker.cohort, self.by_patient[inputs]
        scored = rows_with(inputs, cohort.lesions, cohort.tiled) & ~np.isnan(logits)
        large, small = scored & cohort.large_enough, scored & ~cohort.large_enough
        flagged = logits >= metrics.threshold_for(0.8, cohort.truth[large], logits[large])
        figures: Figures = {
            "pauc_with_them": metrics.partial_auc(cohort.truth[scored], logits[scored])
        }
        for name, rows in (
            ("small_malignant", small & cohort.truth),
            ("small_benign", small & ~cohort.truth),
            ("other_benign", large & ~cohort.truth),
        ):
            figures[name] = {"lesions": int(rows.sum()), "flagged": int(flagged[rows].sum())}
        return figures

    def _correlations(self) -> dict[str, float]:
        lesions, logits = self.stacker.cohort.lesions, self.by_patient[self.headline]
        judged = self.stacker.rows(self.headline) & ~np.isnan(logits)
        columns = {m.concept.meaning: lesions.measure(m.name) for m in MEASURES[APPEARANCE]}
        correlations = {}
        for name, values in (columns | {"Age": lesions.age_years}).items():
            rows = judged & ~np.isnan(values)
            if len(np.unique(values[rows])) > 1:
                correlations[name] = float(spearmanr(values[rows], logits[rows]).statistic)
        return dict(sorted(correlations.items(), key=lambda item: -item[1]))

    def _report(self, results: Figures) -> Report:
        stacker, cohort = self.stacker, self.stacker.cohort
        report = Report("Skin lesion triage", phantom=cohort.holds_phantom)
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
        melanoma = {
            name: row["melanoma"] for name, row in grid.items() if "melanoma" in (row or ())
        }
        _table(report, "Inputs", melanoma, "Melanoma alone")
        shared = results["ablation_on_shared_lesions"]
        _table(report, "Inputs", shared, "All on the lesions that have every input")
        curves = {}
        for inputs in stacker.variants[:7]:
            rows = stacker.rows(inputs) & ~np.isnan(logits := self.by_patient[inputs])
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
        return report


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
