"""`coread train habitat` and `coread evaluate habitat`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.habitat.habitats import TISSUES
from pipelines.habitat.model import PAPER, PREPROCESSING, NaiveBayes
from pipelines.habitat.settings import NAME, HabitatSettings
from pipelines.habitat.training.options import HabitatOptions
from pipelines.learning import Bundle, CohortTrainer, Performance, Predictions, Report, Task

if TYPE_CHECKING:
    from pipelines.habitat.training.cohort import HabitatCohort


class HabitatTrainer(CohortTrainer[HabitatOptions, "HabitatCohort"]):
    """Trains the voxel classifier on small labelled regions."""

    options_type = HabitatOptions
    pipeline = NAME
    title = "Sarcoma habitats: voxel classifiers"
    min_cases_per_class = 5

    def __init__(self, settings: HabitatSettings) -> None:
        self.settings = settings

    def preprocessing(self) -> Mapping[str, Any]:
        return PREPROCESSING

    def read_cohort(self, task: Task[HabitatOptions]) -> HabitatCohort:
        from pipelines.habitat.training.cohort import read_cohort

        return read_cohort(task, self.settings)

    def fit(self, cohort: HabitatCohort, task: Task[HabitatOptions]) -> Bundle:
        from pipelines.habitat.training.evaluation import ConfusionCounts, Regions, nested_folds
        from pipelines.habitat.training.fitting import SERVED
        from pipelines.learning.metrics import bootstrap

        options = task.options
        regions = Regions.of(cohort, voxels=options.voxels, seed=task.seed)
        trials = nested_folds(regions, [SERVED], options.folds, task.seed, task.progress)[SERVED]
        counts = ConfusionCounts.of(regions, trials).drawn()
        accuracy = bootstrap(counts.balanced_accuracy, counts.patients, seed=task.seed)
        scheme = f"{len(trials)}-fold cross-validation by patient"
        held_out = Performance.of(
            "balanced voxel accuracy", accuracy, chance=1 / len(TISSUES), scheme=scheme
        )
        everything = np.arange(len(regions.classes))
        model = NaiveBayes.fit(*regions.voxels(everything, len(everything) * options.voxels)[:2])
        card = self.card(
            cohort,
            name="habitat-naive-bayes",
            method="Gaussian naive Bayes with a uniform novelty class",
            data="Small labelled regions; each counts as a case",
            performance=(held_out,),
            parameters=model.readable(),
            sources=(PAPER,),
            limits=("Its accuracy is that within regions clear enough to be labelled.",),
            basis=f"Fitted on {len(cohort)} labelled regions of {cohort.patient_count} "
            f"local patients; held-out {held_out}.",
        )
        return Bundle(card, model.arrays)

    def assess(
        self, cohort: HabitatCohort, task: Task[HabitatOptions], report: Report
    ) -> tuple[dict[str, Any], Predictions]:
        from pipelines.habitat.training.report import assess

        return assess(cohort, task, report)

    def predict(self, bundle: Bundle, cohort: HabitatCohort) -> Predictions:
        from pipelines.habitat.training.answers import model_answers

        return model_answers(NaiveBayes.of(bundle), cohort)

    def validate(
        self,
        cohort: HabitatCohort,
        predictions: Predictions,
        task: Task[HabitatOptions],
        report: Report,
    ) -> Mapping[str, Any]:
        from pipelines.habitat.training.answers import voxel_figures

        voxels = voxel_figures(cohort, predictions, report, seed=task.seed)
        return {**voxels, **super().validate(cohort, predictions, task, report)}

    def require_servable(self, bundle: Bundle) -> None:
        NaiveBayes.of(bundle)
