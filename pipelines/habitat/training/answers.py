"""The answer for each labelled region, from the calls of its voxels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from pipelines.habitat.habitats import LABELS, NOVEL, OUTSIDE, TISSUES
from pipelines.habitat.method.labelling import log_likelihoods
from pipelines.habitat.model import NaiveBayes
from pipelines.habitat.training.cohort import HabitatCohort
from pipelines.habitat.training.evaluation import ConfusionCounts, SplitResult
from pipelines.habitat.training.fitting import Array
from pipelines.learning import Predictions, Report
from pipelines.learning.metrics import bootstrap

_VOXELS = [f"voxels_{label}" for label in LABELS[:OUTSIDE]]


def held_out_answers(cohort: HabitatCohort, trials: Sequence[SplitResult]) -> Predictions:
    """From folds that test each region once. The synthetic ones come last, and are dropped."""
    order = np.concatenate([trial.tested for trial in trials]).argsort()
    return _answers(np.concatenate([trial.calls for trial in trials])[order][: len(cohort)])


def model_answers(model: NaiveBayes, cohort: HabitatCohort) -> Predictions:
    """A region's probabilities are the means of its voxels', without smoothing."""
    scores = [log_likelihoods(model, model.as_judged(voxels.T)) for voxels in cohort.voxels]
    calls = np.array([np.bincount(one.argmax(axis=0), minlength=OUTSIDE) for one in scores])
    means = np.array([softmax(one.astype(float), axis=0).mean(axis=1) for one in scores])
    return replace(_answers(calls), probabilities=dict(zip(TISSUES, means.T[:NOVEL], strict=True)))


def voxel_figures(
    cohort: HabitatCohort, predictions: Predictions, report: Report, *, seed: int
) -> dict[str, Any]:
    """The accuracy over voxels, which is what a card states."""
    calls = np.column_stack([predictions.columns[name] for name in _VOXELS])
    counts = ConfusionCounts(calls, cohort.targets, cohort.patients)
    plain, balanced = (
        bootstrap(statistic, cohort.patients, seed=seed)
        for statistic in (counts.accuracy, counts.balanced_accuracy)
    )
    report.paragraph(
        f"Of the regions' voxels, {plain:.1%} are right, and the balanced voxel accuracy is "
        f"{balanced:.1%}. Below, a case is a region: its class is that of most of its voxels, and "
        "its probabilities are their means."
    )
    return {"voxel_accuracy": plain, "balanced_voxel_accuracy": balanced}


def _answers(calls: Array) -> Predictions:
    return Predictions(
        called=np.array(LABELS)[calls.argmax(axis=1)],
        columns=dict(zip(_VOXELS, calls.T, strict=True)),
    )
