"""The evaluation: the paper's measures and ablation grid, on held-out patients and hospitals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from pipelines.arrays import Flags, Floats
from pipelines.learning.metrics import UNKNOWN, Estimate, auc, bootstrap
from pipelines.learning.trainer import Task
from pipelines.skin.method import features
from pipelines.skin.model import VARIANTS, InputMix, rows_with
from pipelines.skin.training import fitting, metrics
from pipelines.skin.training.cohort import read_cohort
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.stacking import Logits, Stacker
from pipelines.skin.vocabulary import APPEARANCE, MEASURES, SITES

Figures = dict[str, Any]

CAPTURE_SIZE = 385
"""SLICE-3D's lesions for each patient."""

_MARCHETTI = """
    areaMM2 area_perim_ratio deltaL deltaA deltaB deltaLBnorm minorAxisMM norm_color
    radial_color_std_max stdLExt symm_2axis_angle
"""


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The held-out scores of every variant, and the figures made from them."""

    stacker: Stacker

    @classmethod
    def of(cls, task: Task[SkinOptions]) -> Evaluator:
        return cls(Stacker(read_cohort(task), task))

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
        unnamed = (~stacker.cohort.is_named[rows]).sum()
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

    def results(self) -> Figures:
        stacker, cohort, best = self.stacker, self.stacker.cohort, self.headline
        grid = {one.words: self._with_intervals(one) for one in stacker.variants}
        shared = np.logical_and.reduce([stacker.rows(one) for one in stacker.variants])
        return grid[best.words] | {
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
        names = stacker.cohort.sites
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
