"""The liver's side of `coread train`, `evaluate` and `score`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import CitedSource, Performance
from pipelines.learning.cohort import Cohort
from pipelines.learning.frame import CohortTrainer
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report
from pipelines.learning.sheet import read_sheet
from pipelines.learning.trainer import Scores, Task, refuse_patients
from pipelines.liver.classes import CLASSES
from pipelines.liver.ensemble.design import ARCHITECTURES, EnsembleDesign
from pipelines.liver.model import LiverModel, model_arrays, preprocessing_of
from pipelines.liver.selection import NAME
from pipelines.liver.training.cohort import RegionMeasurer
from pipelines.liver.training.options import LiverOptions

_PAPER = (
    "Mougiakakou et al. 2007, Differential diagnosis of CT focal liver lesions using texture "
    "features, feature selection and ensemble driven classifiers"
)


class LiverTrainer(CohortTrainer[LiverOptions, Cohort]):
    """Trains the voting ensemble on the texture of liver regions."""

    options_type = LiverOptions
    pipeline = NAME
    title = "Liver regions on non-enhanced CT"

    def __init__(self, source: RegionMeasurer) -> None:
        self._source = source

    def preprocessing(self) -> Mapping[str, Any]:
        return preprocessing_of(self._source.texture)

    def read_cohort(self, task: Task[LiverOptions]) -> Cohort:
        return self._source.read(read_sheet(task), task, labelled=True)

    def read_for(self, bundle: Bundle, task: Task[LiverOptions]) -> Cohort:
        source = replace(self._source, texture=LiverModel.of(bundle).texture)
        return source.read(read_sheet(task), task, labelled=True)

    def trainable(self, cohort: Cohort) -> Cohort:
        return super().trainable(cohort.with_classes_present())

    def fit(self, cohort: Cohort, task: Task[LiverOptions]) -> Bundle:
        from pipelines.liver.ensemble.voting import VotingEnsemble
        from pipelines.liver.training.evaluation import BootstrapResult, run_rounds, sample_of

        texture = self._source.texture
        options, counts, sample = task.options, cohort.class_counts, sample_of(cohort, texture)
        rounds = run_rounds(sample, task, [options.architecture])
        outcome = BootstrapResult.of(sample, rounds, (options.architecture, options.voting))
        figures = (
            ("balanced accuracy", outcome.balanced_accuracy(task.seed), 1 / len(counts)),
            ("accuracy", outcome.mean_of(outcome.right, task.seed), outcome.majority_share),
        )
        scheme = f"{options.rounds} bootstrap rounds over patients"
        ensemble = VotingEnsemble(design=options, families=sample.families, random_state=task.seed)
        committee = ensemble.fit(sample.values, sample.labels, groups=sample.patients).committee_
        card = self.card(
            cohort,
            name="liver-ensemble",
            method=f"{options.voting.capitalize()} vote of {ARCHITECTURES[options.architecture]}",
            data="Regions of the liver on non-enhanced CT",
            performance=tuple(
                Performance.of(name, one, chance=chance, scheme=scheme)
                for name, one, chance in figures
            ),
            parameters={
                **options.model_dump(mode="json", include=set(EnsembleDesign.model_fields)),
                "features": [texture.names[column] for column in committee.columns],
            },
            sources=(
                CitedSource(what="The feature families and the two ensembles", citation=_PAPER),
            ),
            limits=(
                "Metastasis is not among the classes.",
                "Texture depends on dose, slice thickness and reconstruction kernel.",
                "Probabilities reflect the classes' shares among the training regions.",
            ),
        )
        return Bundle(
            card, model_arrays(committee, sample.values, sample.patients, sample.families)
        )

    def assess(
        self, cohort: Cohort, task: Task[LiverOptions], report: Report
    ) -> tuple[dict[str, Any], Predictions]:
        from pipelines.liver.training.report import assess

        return assess(cohort, task, self._source.texture, report)

    def predict(self, bundle: Bundle, cohort: Cohort) -> Predictions:
        model = LiverModel.of(bundle)
        withheld = np.array([model.why_no_class(values) or "" for values in cohort.values], str)
        probabilities = np.full((len(cohort), len(model.classes)), np.nan)
        for at in np.flatnonzero(withheld == ""):
            probabilities[at] = list(model.verdict(cohort.values[at]).probabilities.values())
        return replace(Predictions.likeliest(model.classes, probabilities), withheld=withheld)

    def score(self, task: Task[LiverOptions], bundle: Bundle) -> Scores:
        """`score` is the probability of HCC."""
        model, sheet = LiverModel.of(bundle), read_sheet(task)
        table, (task, left_out) = sheet.table, task.recording()
        cohort = replace(self._source, texture=model.texture).read(sheet, task, labelled=False)
        if len(cohort):
            refuse_patients(bundle, table.take(cohort.rows), cohort.is_phantom.tolist())
        answers = self.predict(bundle, cohort.saved_for(task))
        shares = answers.probabilities
        columns = {"score": shares.get("hcc"), "class": answers.called, "note": answers.withheld}
        rows = {
            row: {
                name: one[at].item()
                for name, one in {**columns, **shares}.items()
                if one is not None
            }
            for at, row in enumerate(cohort.rows.tolist())
        }
        names = ("score", "class", *CLASSES, "note")
        return Scores.of(table, sheet.id or sheet.folder or sheet.image, names, rows, left_out)

    def require_servable(self, bundle: Bundle) -> None:
        if absent := [name for name in CLASSES if name not in bundle.card.class_counts]:
            raise InputError(f"it has no cases of {', '.join(absent)}")
        LiverModel.of(bundle)
