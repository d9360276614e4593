"""Fits the chosen architecture on a cohort, and writes its card."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import (
    Card,
    CitedSource,
    Performance,
    TrainingPatients,
    provenance_of,
    summarise_features,
)
from pipelines.learning.trainer import Task
from pipelines.liver.ensemble.bootstrap import BootstrapResult, LabelledFeatures, Round, run_rounds
from pipelines.liver.ensemble.design import ARCHITECTURES, Architecture, EnsembleDesign
from pipelines.liver.ensemble.voting import VotingEnsemble
from pipelines.liver.model import family_columns, model_arrays, preprocessing_of
from pipelines.liver.selection import NAME
from pipelines.liver.training.dataset import Cohort
from pipelines.liver.training.options import LiverOptions
from pipelines.texture.planar.settings import PlanarSettings

_PAPER = (
    "Mougiakakou et al. 2007, Differential diagnosis of CT focal liver lesions using texture "
    "features, feature selection and ensemble driven classifiers"
)


def sample_of(cohort: Cohort, texture: PlanarSettings) -> LabelledFeatures:
    classes = list(cohort.class_counts)
    if len(classes) < 2:
        raise InputError("The usable regions are of fewer than two classes")
    labels, patients = (
        np.array([classes.index(one.label) for one in cohort.examples]),
        cohort.patients,
    )
    for number, name in enumerate(classes):
        if len(set(patients[labels == number])) < 2:
            raise InputError(f"Every class needs at least two patients, and {name} has one")
    values = np.array([one.values for one in cohort.examples])
    return LabelledFeatures(
        values=values, labels=labels, patients=patients, families=family_columns(texture)
    )


def rounds_of(
    sample: LabelledFeatures, task: Task[LiverOptions], architectures: Sequence[Architecture]
) -> list[Round]:
    return run_rounds(
        sample,
        task.options,
        architectures,
        rounds=task.options.rounds,
        validation_share=task.options.validation_share,
        seed=task.seed,
        progress=task.progress,
    )


def train_bundle(cohort: Cohort, task: Task[LiverOptions], texture: PlanarSettings) -> Bundle:
    options, counts, sample = task.options, cohort.class_counts, sample_of(cohort, texture)
    rounds = rounds_of(sample, task, [options.architecture])
    outcome = BootstrapResult.of(sample, rounds, (options.architecture, options.voting))
    figures = (
        ("balanced accuracy", outcome.balanced_accuracy(task.seed), 1 / len(counts)),
        ("accuracy", outcome.mean_of(outcome.right, task.seed), outcome.majority_share),
    )
    scheme = f"{options.rounds} bootstrap rounds over patients"
    ensemble = VotingEnsemble(design=options, families=sample.families, random_state=task.seed)
    committee = ensemble.fit(sample.values, sample.labels, groups=sample.patients).committee_
    card = Card(
        pipeline=NAME,
        name="liver-ensemble",
        provenance=provenance_of(one.holds_phantom for one in cohort.examples),
        method=f"{options.voting.capitalize()} vote of {ARCHITECTURES[options.architecture]}",
        data="Regions of the liver on non-enhanced CT",
        cases=len(sample.labels),
        patients=len(set(sample.patients)),
        class_counts=counts,
        performance=tuple(
            Performance(
                metric=name, value=one.value, interval=one.interval, chance=chance, scheme=scheme
            )
            for name, one, chance in figures
        ),
        preprocessing=preprocessing_of(texture),
        parameters={
            **options.model_dump(mode="json", include=set(EnsembleDesign.model_fields)),
            "features": [texture.names[column] for column in committee.columns],
        },
        sources=(CitedSource(what="The feature families and the two ensembles", citation=_PAPER),),
        limits=(
            "Metastasis is not among the classes.",
            "Texture depends on dose, slice thickness and reconstruction kernel.",
            "Probabilities reflect the classes' shares among the training regions.",
        ),
        reference=summarise_features(texture.names, sample.values),
        training_patients=TrainingPatients.of(
            one.patient_id or one.sheet_id for one in cohort.examples
        ),
    )
    return Bundle(card, model_arrays(committee, sample.values, sample.patients, sample.families))
