"""Training and evaluation.

`CohortTrainer` supplies the dry run, folds by patient, the card's counts and provenance, the tables
of cases and predictions, and `evaluate --model`.
"""

from typing import Any

import numpy as np
from pydantic import Field
from sklearn.linear_model import LogisticRegression

from density.analysis import measure
from density.model import LogisticModel
from density.selection import NAME, select_inputs
from pipelines import learning
from pipelines.arrays import Floats
from pipelines.contract import PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.imaging import Study
from pipelines.learning import (
    Bundle,
    Cohort,
    Performance,
    Predictions,
    Report,
    Task,
    metrics,
    plots,
)

LABELS = {"solid": "solid", "cyst": "cyst", "cystic": "cyst"}  # The first class is the positive.


class DensityOptions(learning.Options):
    folds: int = Field(5, ge=2, description="Folds of the cross-validation.")


class DensityTrainer(learning.CohortTrainer[DensityOptions, Cohort]):
    options_type = DensityOptions
    pipeline = NAME
    title = "Solid lesion or cyst"

    def preprocessing(self) -> dict[str, Any]:
        return {"features": "mean and SD of the whole lesion, in HU"}

    def read_cohort(self, task: Task[DensityOptions]) -> Cohort:
        return learning.measure_cohort(task, LABELS, features_of)

    def fit(self, cohort: Cohort, task: Task[DensityOptions]) -> Bundle:
        auc = metrics.auc(cohort.is_positive, held_out(cohort, task))
        scheme = "cross-validation by patient"
        performance = Performance.of("AUC", auc, chance=0.5, scheme=scheme)
        card = self.card(cohort, name="density-site", performance=(performance,))
        return Bundle(card, vars(fit_model(cohort)))

    def assess(
        self, cohort: Cohort, task: Task[DensityOptions], report: Report
    ) -> tuple[Any, Predictions]:
        scores = held_out(cohort, task)
        report.figure(plots.roc_plot({"Held out": (cohort.is_positive, scores)}), "ROC curve")
        auc = metrics.auc(cohort.is_positive, scores).value
        return {"auc": auc}, Predictions.binary(cohort.classes, scores)

    def predict(self, bundle: Bundle, cohort: Cohort) -> Predictions:
        return Predictions.binary(
            cohort.classes, LogisticModel.of(bundle).probability(cohort.values)
        )

    def require_servable(self, bundle: Bundle) -> None:
        LogisticModel.of(bundle)


def features_of(study: Study) -> dict[str, float]:
    ready = learning.require_ready(select_inputs(Request(study, PipelineSettings())))
    measured = measure(ready.inputs)
    lesion, *others = measured.outlined.lesions
    if reason := "it has several lesions" if others else lesion.why_no_class:
        raise InputError(reason)
    return measured.features(lesion)


def fit_model(cohort: Cohort) -> LogisticModel:
    values = cohort.values
    fitted = LogisticRegression().fit(values, cohort.is_positive)
    limits = values.mean(axis=0) + np.outer([-4, 4], values.std(axis=0))
    return LogisticModel(fitted.coef_[0], fitted.intercept_, limits)


def held_out(cohort: Cohort, task: Task[DensityOptions]) -> Floats:
    def predict(train: Cohort, test: Cohort) -> Floats:
        return fit_model(train).probability(test.values)

    return cohort.held_out(predict, task.options.folds, task.seed)
