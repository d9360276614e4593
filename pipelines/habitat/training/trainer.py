"""`coread train habitat` and `coread evaluate habitat`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from pydantic import Field

from pipelines.habitat.habitats import TISSUES
from pipelines.habitat.model import PAPER, PREPROCESSING, NaiveBayes
from pipelines.habitat.settings import NAME, HabitatSettings
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card, Performance, TrainingPatients, provenance_of
from pipelines.learning.trainer import Assessment, Options, Task, Trainer

if TYPE_CHECKING:
    from pipelines.habitat.training.dataset import Dataset

ClassifierName = Literal["lr", "svm", "rf", "knn", "kde", "kde_opt", "nb", "nn"]


class HabitatOptions(Options):
    folds: int = Field(5, ge=2, le=1000, description="Cross-validation folds, split by patient")
    voxels: int = Field(60, ge=4, le=2000, description="The most voxels to take from one region")
    cycles: int = Field(
        12, ge=1, le=100_000, description="evaluate: how many ways to hold out regions, at most"
    )
    classifiers: tuple[ClassifierName, ...] = Field(
        get_args(ClassifierName), description="evaluate: the classifiers to compare"
    )


class HabitatTrainer(Trainer[HabitatOptions]):
    options_type = HabitatOptions
    min_cases_per_class = 5

    def __init__(self, settings: HabitatSettings) -> None:
        self.settings = settings

    def preprocessing(self) -> Mapping[str, Any]:
        return PREPROCESSING

    def check(self, task: Task[HabitatOptions]) -> Mapping[str, int]:
        from pipelines.habitat.training.dataset import read_dataset

        return read_dataset(task, self.settings).counts

    def train(self, task: Task[HabitatOptions]) -> Bundle:
        from pipelines.habitat.training.classifiers import SERVED
        from pipelines.habitat.training.validation import ConfusionCounts, Regions, nested_folds
        from pipelines.learning.metrics import bootstrap

        dataset, options = self._dataset(task), task.options
        regions = Regions.of(dataset, voxels=options.voxels, seed=task.seed)
        trials = nested_folds(regions, [SERVED], options.folds, task.seed, task.progress)[SERVED]
        tally = ConfusionCounts.of(regions, trials).drawn()
        accuracy = bootstrap(tally.balanced_accuracy, tally.patients, seed=task.seed)
        held_out = Performance(
            metric="balanced voxel accuracy",
            value=accuracy.value,
            interval=accuracy.interval,
            chance=1 / len(TISSUES),
            scheme=f"{len(trials)}-fold cross-validation by patient",
        )
        everything = np.arange(len(regions.classes))
        model = NaiveBayes.fit(*regions.voxels(everything, len(everything) * options.voxels)[:2])
        count, patients = len(dataset.samples), len(set(dataset.patients))
        card = Card(
            pipeline=NAME,
            name="habitat-naive-bayes",
            provenance=provenance_of([dataset.holds_phantom]),
            method="Gaussian naive Bayes with a uniform novelty class",
            data="Small labelled regions; each counts as a case",
            cases=count,
            patients=patients,
            class_counts=dataset.counts,
            performance=(held_out,),
            preprocessing=PREPROCESSING,
            parameters=model.readable(),
            sources=(PAPER,),
            limits=("Its accuracy is that within regions clear enough to be labelled.",),
            training_patients=TrainingPatients.of(dataset.patient_ids),
            basis=f"Fitted on {count} labelled regions of {patients} local patients; "
            f"held-out {held_out}.",
        )
        return Bundle(card, model.arrays)

    def evaluate(self, task: Task[HabitatOptions]) -> Assessment:
        from pipelines.habitat.training.evaluation import assess

        return assess(self._dataset(task), task)

    def require_servable(self, bundle: Bundle) -> None:
        NaiveBayes.of(bundle)

    def _dataset(self, task: Task[HabitatOptions]) -> Dataset:
        from pipelines.habitat.training.dataset import read_dataset

        dataset = read_dataset(task, self.settings)
        dataset.require_every_tissue()
        return dataset
