"""What `coread train`, `evaluate` and `score` do for skin."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import (
    Card,
    Performance,
    TrainingPatients,
    provenance_of,
    summarise_features,
)
from pipelines.learning.trainer import Assessment, Scores, Task, Trainer, Unusable, refuse_patients
from pipelines.skin.analysis import score_lesions
from pipelines.skin.model import PREPROCESSING, model_of, shipped_bundle
from pipelines.skin.report import SKIN_TONE
from pipelines.skin.table import ID_COLUMNS, lesions_of, patient_ids, read_lesion_table
from pipelines.skin.training.cohort import read_cohort, read_source, tile_paths
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.vocabulary import SMALLEST_MM

if TYPE_CHECKING:
    from pipelines.skin.training.evaluation import Evaluator


class SkinTrainer(Trainer[SkinOptions]):
    options_type = SkinOptions

    def preprocessing(self) -> Mapping[str, Any]:
        return PREPROCESSING

    def check(self, task: Task[SkinOptions]) -> Mapping[str, int]:
        cohort = read_cohort(task)
        usable = cohort.large_enough & (cohort.tiled | cohort.lesions.is_measured)
        return _class_counts(cohort.truth[usable])

    def train(self, task: Task[SkinOptions]) -> Bundle:
        return fitted_bundle(judge_for(task))

    def evaluate(self, task: Task[SkinOptions]) -> Assessment:
        return judge_for(task).assess()

    def score(self, task: Task[SkinOptions], bundle: Bundle) -> Scores:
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
        if np.isnan(triage.scores).all() and not (scored.tile_problems or triage.is_far.any()):
            has = " or ".join(
                inputs.words for inputs in model_of(bundle).scales if len(inputs) == 1
            )
            raise InputError(
                f"No row of {table.path.name} has what the model needs ({has}). Give SLICE-3D's "
                "measurement columns, or --tiles"
            )
        for row, line in enumerate(table.lines.tolist()):
            if problem := scored.tile_problems.get(row):
                task.left_out(Unusable(line, problem))
            if triage.is_far[row]:
                task.left_out(Unusable(line, "its measurements are unlike any in training"))
            elif not (triage.inputs[row] or problem):
                task.left_out(Unusable(line, "it has nothing that the model can score"))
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
        return Scores(id_column, lesions.ids.tolist(), columns)

    def require_servable(self, bundle: Bundle) -> None:
        model_of(bundle)


def judge_for(task: Task[SkinOptions]) -> Evaluator:
    from pipelines.skin.training.evaluation import Evaluator
    from pipelines.skin.training.stacking import Stacker

    cohort, options = read_cohort(task), task.options
    if options.calibrate and not (cohort.is_whole or options.prevalence):
        raise InputError("These are not whole captures, so --calibrate needs --prevalence")
    return Evaluator(Stacker(cohort, task))


def fitted_bundle(judge: Evaluator) -> Bundle:
    from pipelines.skin.training.metrics import CHANCE_PAUC

    stacker, cohort = judge.stacker, judge.stacker.cohort
    model = stacker.final_model(judge.by_patient)
    used = np.logical_or.reduce([stacker.rows(inputs) for inputs in stacker.variants])
    counts, performance = _class_counts(cohort.truth[used]), []
    for inputs in dict.fromkeys([judge.headline, *stacker.variants]):
        for name, chance, figure in zip(
            ("AUC", "pAUC"), (0.5, CHANCE_PAUC), judge.estimates(inputs), strict=True
        ):
            performance.append(
                Performance(
                    metric=f"{name} from {inputs.words}",
                    value=figure.value,
                    interval=figure.interval,
                    chance=chance,
                    scheme=judge.scheme(inputs),
                )
            )
    keeps_shipped_network = model.network and not stacker.task.options.fine_tune
    card = Card(
        pipeline="skin",
        name="skin-site",
        provenance=provenance_of([cohort.holds_phantom]),
        method="Tree ensembles and kernel regression on measurements, joined to a tile network",
        data=f"Total-body photography lesions of {SMALLEST_MM} mm and over",
        cases=int(used.sum()),
        patients=len(set(cohort.patient_ids) - {""}),
        class_counts=counts,
        prevalence=float(cohort.truth[used].mean()),
        performance=tuple(performance),
        preprocessing=PREPROCESSING,
        parameters={"options": stacker.task.options.model_dump(), "seed": stacker.task.seed},
        sources=shipped_bundle().card.sources if keeps_shipped_network else (),
        limits=(SKIN_TONE, f"Performance under {SMALLEST_MM} mm is unknown."),
        reference=summarise_features(
            ["longest_diameter_mm"], cohort.lesions.diameter_mm[~cohort.truth, None]
        ),
        training_patients=TrainingPatients.of(cohort.patient_ids),
    )
    return model.as_bundle(card)


def _class_counts(truth: Any) -> dict[str, int]:
    return {"malignant": int(truth.sum()), "benign": int((~truth).sum())}
