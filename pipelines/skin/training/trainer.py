"""What `coread train`, `evaluate` and `score` do for skin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Performance, summarise_features
from pipelines.learning.frame import CohortTrainer
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report
from pipelines.learning.trainer import Scores, Task, Unusable, refuse_patients
from pipelines.skin.analysis import Scored, score_lesions
from pipelines.skin.model import PREPROCESSING, model_of, shipped_model
from pipelines.skin.table import ID_COLUMNS, lesions_of, patient_ids, read_lesion_table
from pipelines.skin.training.cohort import SkinCohort, read_cohort, read_source, tile_paths
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.vocabulary import SKIN_TONE, SMALLEST_MM


class SkinTrainer(CohortTrainer[SkinOptions, SkinCohort]):
    """Trains the lesion rankers on measurements and tiles."""

    options_type = SkinOptions
    pipeline = "skin"
    title = "Skin lesion triage"

    def preprocessing(self) -> Mapping[str, Any]:
        return PREPROCESSING

    def read_cohort(self, task: Task[SkinOptions]) -> SkinCohort:
        return read_cohort(task)

    def fit(self, cohort: SkinCohort, task: Task[SkinOptions]) -> Bundle:
        from pipelines.skin.training.evaluation import Evaluator
        from pipelines.skin.training.metrics import CHANCE_PAUC
        from pipelines.skin.training.stacking import Stacker

        evaluator = Evaluator(stacker := Stacker(cohort, task))
        model = stacker.final_model(evaluator.by_patient)
        performance = [
            Performance.of(
                f"{name} from {mix.words}", figure, chance=chance, scheme=evaluator.scheme(mix)
            )
            for mix in dict.fromkeys([evaluator.headline, *stacker.variants])
            for name, chance, figure in zip(
                ("AUC", "pAUC"), (0.5, CHANCE_PAUC), evaluator.estimates(mix), strict=True
            )
        ]
        keeps_shipped_network = model.network and not task.options.fine_tune
        benign_mm = cohort.lesions.diameter_mm[~cohort.truth, None]
        card = self.card(
            replace(cohort, used=np.logical_or.reduce(list(map(stacker.rows, stacker.variants)))),
            name="skin-site",
            method="Tree ensembles and kernel regression on measurements, joined to a tile network",
            data=f"Total-body photography lesions of {SMALLEST_MM} mm and over",
            performance=performance,
            parameters={"options": task.options.model_dump(), "seed": task.seed},
            sources=shipped_model().card.sources if keeps_shipped_network else (),
            limits=(SKIN_TONE, f"Performance under {SMALLEST_MM} mm is unknown."),
            reference=summarise_features(["longest_diameter_mm"], benign_mm),
        )
        return model.as_bundle(card)

    def assess(
        self, cohort: SkinCohort, task: Task[SkinOptions], report: Report
    ) -> tuple[dict[str, Any], Predictions]:
        from pipelines.skin.training.report import assess

        return assess(cohort, task, report)

    def predict(self, bundle: Bundle, cohort: SkinCohort) -> Predictions:
        from pipelines.skin.training.answers import model_answers

        return model_answers(model_of(bundle), cohort)

    def validate(
        self, cohort: SkinCohort, predictions: Predictions, task: Task[SkinOptions], report: Report
    ) -> Mapping[str, Any]:
        from pipelines.skin.training.answers import triage_figures

        shared = super().validate(cohort, predictions, task, report)
        return {**shared, **triage_figures(cohort, predictions, report)}

    def score(self, task: Task[SkinOptions], bundle: Bundle) -> Scores:
        if task.save_features:
            raise InputError("--save-features has nothing to add: the table holds the features")
        table = read_lesion_table(task.data, task.id)
        refuse_patients(bundle, table)
        id_column = table.require(*([task.id] if task.id else ID_COLUMNS))
        lesions = lesions_of(table, patient_ids(table), id_column)
        tiles = tile_paths(lesions, task.tiles)
        tiled = [row for row, tile in enumerate(tiles) if tile]
        scored = score_lesions(
            model_of(bundle), lesions, tiled, lambda row: read_source(tiles[row])
        )
        triage = scored.triage
        has_reason = triage.is_far | triage.is_too_young
        if np.isnan(triage.scores).all() and not (scored.tile_problems or has_reason.any()):
            has = " or ".join(
                inputs.words for inputs in model_of(bundle).scales if len(inputs) == 1
            )
            raise InputError(
                f"No row of {table.path.name} has what the model needs ({has}). Give SLICE-3D's "
                "measurement columns, or --tiles"
            )
        notes = ["; ".join(_unused_inputs(scored, row)) for row in range(len(table))]
        for line, inputs, note in zip(table.lines.tolist(), triage.inputs, notes, strict=True):
            if not inputs:
                task.left_out(Unusable(line, note or "it has nothing that the model can score"))
        columns = {
            "score": triage.scores,
            "flagged_at_sensitivity": triage.flagged_at,
            "ugly_duckling_rank": [
                None if np.isnan(r) else int(r) for r in scored.ugly_duckling_ranks
            ],
            "scored_from": [inputs.words for inputs in triage.inputs],
        }
        if not np.isnan(triage.probabilities).all():
            columns["probability"] = triage.probabilities
        return Scores(id_column, lesions.ids.tolist(), columns | {"note": notes})

    def require_servable(self, bundle: Bundle) -> None:
        model_of(bundle)


def _unused_inputs(scored: Scored, row: int) -> Iterator[str]:
    """Why each input of a row was set aside. The row is still scored if another remains."""
    if problem := scored.tile_problems.get(row):
        yield f"its tile is not used, as {problem[0].lower()}{problem[1:]}"
    if scored.triage.is_too_young[row]:
        yield "it is a child's, and the model knows only adults"
    elif scored.triage.is_far[row]:
        yield "its measurements are unlike any in training"
