"""Cross-validates and fits every variant: the tile network and table models, then their joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.learning.splits import Split, grouped_folds, leave_one_site_out
from pipelines.learning.trainer import Task
from pipelines.parallel import map_cores
from pipelines.skin.method.features import Columns
from pipelines.skin.method.ranker import Ranker, ScoreScale
from pipelines.skin.method.sizes import SizeRule
from pipelines.skin.model import (
    VARIANTS,
    InputMix,
    Model,
    join_columns,
    rows_with,
    table_columns,
    taken,
)
from pipelines.skin.training import fitting
from pipelines.skin.training.cohort import SkinCohort
from pipelines.skin.training.fitting import Hyperparameters
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.sizes import fit_size_rule
from pipelines.skin.training.tile_learning import TileLearner
from pipelines.skin.vocabulary import ADULT_YEARS

MIN_PER_CLASS = 10
SLICE_3D_PREVALENCE = 393 / 401_059

_MAX_BENIGN = 20_000
"""More add time, and nothing that a few hundred cancers can use."""

Logits = dict[InputMix, Floats]


@dataclass(frozen=True, eq=False)
class Stacker:
    """Fits and cross-validates each mix of inputs that a cohort can teach."""

    cohort: SkinCohort
    task: Task[SkinOptions]

    def __post_init__(self) -> None:
        options = self.task.options
        if options.calibrate and not (self.cohort.is_whole or options.prevalence):
            raise InputError("These are not whole captures, so --calibrate needs --prevalence")
        if not self.variants:
            raise InputError(
                f"It takes {MIN_PER_CLASS} malignant and {MIN_PER_CLASS} benign lesions of "
                "2.5 mm and over, with measurements or with tiles"
            )

    @cached_property
    def variants(self) -> list[InputMix]:
        """Those that the data can teach, the most preferred first."""
        learns_context = self.task.options.context and self.cohort.is_whole
        return [
            inputs
            for inputs in VARIANTS
            if (learns_context or InputMix.CONTEXT not in inputs)
            and min(np.bincount(self.cohort.truth[self.rows(inputs)], minlength=2)) >= MIN_PER_CLASS
        ]

    @cached_property
    def prevalence(self) -> float:
        own = float(self.cohort.truth.mean()) if self.cohort.is_whole else SLICE_3D_PREVALENCE
        return self.task.options.prevalence or own

    @cached_property
    def folds(self) -> list[Split]:
        cohort = self.cohort
        # Spread each kind of row over the folds, so that every variant is tested in all of them.
        kinds = 2 * cohort.lesions.is_measured + cohort.truth
        patients = [len(np.unique(cohort.patients[kinds == kind])) for kind in np.unique(kinds)]
        labels = kinds if min(patients) > 1 else cohort.truth
        return grouped_folds(
            labels, cohort.patients, folds=self.task.options.folds, seed=self.task.seed
        )

    @cached_property
    def hospitals(self) -> dict[str, Split]:
        """Empty for fewer than two. A lesion of no known hospital is only ever trained on."""
        splits = leave_one_site_out(self.cohort.sites.tolist(), self.cohort.patients)
        splits.pop("", None)
        return splits if len(splits) > 1 else {}

    @cached_property
    def tile_learner(self) -> TileLearner:
        return TileLearner(self.cohort, self.task)

    def rows(self, inputs: InputMix) -> Flags:
        """The lesions that a variant is fitted and judged on."""
        cohort = self.cohort
        return rows_with(inputs, cohort.lesions, cohort.tiled) & cohort.large_enough

    def held_out(self, splits: Sequence[Split], stage: str) -> Logits:
        """Each variant's and table model's logits for the lesions it did not see; else NaN."""
        logits = Logits()
        if InputMix.TILES in self.variants:
            logits[InputMix.TILES] = self.tile_learner.held_out(splits, stage)
        for inputs in (*self._parts, *self._joined):
            columns = self._columns(inputs, logits)
            logits[inputs] = self.cross_validated(
                columns, inputs, self._recipe(inputs), splits, f"{stage}: {inputs.words}"
            )
        return logits

    def cross_validated(
        self,
        columns: Columns,
        inputs: InputMix,
        recipe: Hyperparameters,
        splits: Sequence[Split],
        stage: str,
    ) -> Floats:
        truth, lesions = self.cohort.truth, self.cohort.lesions
        scorable = np.flatnonzero(rows_with(inputs, lesions, self.cohort.tiled))
        pairs = [
            (train, np.intersect1d(test, scorable))
            for rows, test in splits
            if len(np.unique(truth[train := self._training_rows(inputs, columns, rows)])) == 2
        ]
        work = partial(_fit_and_score, columns, truth, recipe, self.task.seed)
        # Starting other processes takes longer than a small fit.
        is_small = not recipe.voting or recipe.trees * len(scorable) < 200_000
        scores = map_cores(work, pairs, stage=stage, progress=self.task.progress, threads=is_small)
        logits = np.full(len(truth), np.nan)
        for (_, test), values in zip(pairs, scores, strict=True):
            logits[test] = values
        return logits

    def final_model(self, held_out: Logits) -> Model:
        """Fitted on everything. Its joins, scales and thresholds rest on held-out logits."""
        truth, options = self.cohort.truth, self.task.options

        def fit(inputs: InputMix) -> Ranker:
            columns = self._columns(inputs, held_out)
            rows = self._training_rows(inputs, columns, np.arange(len(truth)))
            return _fit(columns, truth, self._recipe(inputs), self.task.seed, rows)

        scales = {}
        for inputs in self.variants:
            rows = self.rows(inputs) & ~np.isnan(held_out[inputs])
            if len(np.unique(truth[rows])) < 2:
                raise InputError(f"Too few patients have {inputs.words} to cross-validate")
            prevalence = self.prevalence if options.calibrate else None
            scales[inputs] = fitting.fit_scale(
                held_out[inputs][rows], truth[rows], prevalence=prevalence
            )
        children = truth[self.cohort.lesions.age_years < ADULT_YEARS]
        return Model(
            scales=scales,
            tables={part: fit(part) for part in self._parts},
            joins={inputs: fit(inputs) for inputs in self._joined},
            network=self.tile_learner.network() if InputMix.TILES in scales else None,
            sizes={
                inputs: self.size_rule(inputs, scale, held_out[inputs])
                for inputs, scale in scales.items()
                if InputMix.MEASUREMENTS in inputs
            },
            knows_children=bool(min(np.bincount(children, minlength=2)) >= MIN_PER_CLASS),
        )

    def size_rule(self, inputs: InputMix, scale: ScoreScale, held_out: Floats) -> SizeRule:
        cohort, rows = self.cohort, np.flatnonzero(self.rows(inputs) & ~np.isnan(held_out))
        return fit_size_rule(
            scale,
            held_out[rows],
            cohort.truth[rows],
            cohort.lesions.diameter_mm[rows],
            np.unique(cohort.patients[rows], return_inverse=True)[1],
            [np.isin(rows, test) for _, test in self.folds],
        )

    @property
    def _parts(self) -> list[InputMix]:
        return list(filter(None, dict.fromkeys(inputs.table_part for inputs in self.variants)))

    @property
    def _joined(self) -> list[InputMix]:
        return [inputs for inputs in self.variants if inputs.is_joined]

    def _columns(self, inputs: InputMix, logits: Logits) -> Columns:
        if not inputs.is_joined:
            return table_columns(self.cohort.lesions, inputs)
        tiles = logits[InputMix.TILES]
        return join_columns(
            self.cohort.lesions, inputs, tiles, logits.get(inputs.table_part, tiles)
        )

    def _recipe(self, inputs: InputMix) -> Hyperparameters:
        is_wide = InputMix.MEASUREMENTS in inputs and not inputs.is_joined
        recipe = fitting.MANY_FEATURES if is_wide else fitting.FEW_FEATURES
        return replace(recipe, trees=self.task.options.trees)

    def _training_rows(self, inputs: InputMix, columns: Columns, among: Indices) -> Indices:
        usable = self.rows(inputs)
        for name in {"tile", "table"} & columns.keys():
            usable &= ~np.isnan(columns[name])
        return self.cohort.thinned(among[usable[among]], _MAX_BENIGN, seed=self.task.seed)


def _fit(
    columns: Columns, truth: Flags, recipe: Hyperparameters, seed: int, rows: Indices
) -> Ranker:
    return fitting.fit_ranker(taken(columns, rows), truth[rows], recipe, seed=seed)


def _fit_and_score(
    columns: Columns, truth: Flags, recipe: Hyperparameters, seed: int, split: Split
) -> Floats:
    train, test = split
    return _fit(columns, truth, recipe, seed, train).logits(taken(columns, test))
