"""ALT's side of `coread train`, `evaluate` and `score`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.alt.model import PREPROCESSING, RadiomicModel
from pipelines.alt.selection import NAME
from pipelines.alt.size_model import is_size_model
from pipelines.alt.training import scoring
from pipelines.alt.training.cohort import AltCohort, Listing, table_cohort
from pipelines.alt.training.options import AltOptions
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle, load_bundle
from pipelines.learning.frame import CohortTrainer
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report
from pipelines.learning.trainer import Scores, Task, refuse_patients
from pipelines.regions.labels import LesionNames
from pipelines.texture.names import FEATURE_NAMES


class AltTrainer(CohortTrainer[AltOptions, AltCohort]):
    """Trains BART on radiomic features, and enrols new sites in a trained model."""

    options_type = AltOptions
    pipeline = NAME
    title = "Lipoma or atypical lipomatous tumour"

    def __init__(self, lesion_names: LesionNames, version: str) -> None:
        self._lesion_names = lesion_names
        self._version = version

    def preprocessing(self) -> Mapping[str, Any]:
        return PREPROCESSING

    def check(self, task: Task[AltOptions]) -> Mapping[str, int]:
        if task.options.enrol:
            return {
                "unlabelled": len(
                    self._cohort(Listing.read(task, labelled=False), task).saved_for(task)
                )
            }
        cases = self.read_cohort(task).saved_for(task)
        cases.making.preprocessing(cases.names)  # refuses what `train` would
        return cases.class_counts

    def train(self, task: Task[AltOptions]) -> Bundle:
        from pipelines.alt.training.bundling import enrol_sites

        if not task.options.enrol:
            return super().train(task)
        bundle = load_bundle(task.options.enrol, pipeline=NAME)
        names = RadiomicModel.of(bundle).names
        cases = self._cohort(Listing.read(task, labelled=False), task, names)
        return enrol_sites(bundle, cases.saved_for(task), task.options)

    def read_cohort(self, task: Task[AltOptions]) -> AltCohort:
        return self._cohort(Listing.read(task, labelled=True), task, grow=task.options.grown)

    def fit(self, cohort: AltCohort, task: Task[AltOptions]) -> Bundle:
        from pipelines.alt.training.bundling import train_bundle

        return train_bundle(cohort, task)

    def assess(
        self, cohort: AltCohort, task: Task[AltOptions], report: Report
    ) -> tuple[dict[str, Any], Predictions]:
        from pipelines.alt.training.report import assess

        return assess(cohort, task, report)

    def read_for(self, bundle: Bundle, task: Task[AltOptions]) -> AltCohort:
        return self._cohort_for(bundle, Listing.read(task, labelled=True), task)

    def predict(self, bundle: Bundle, cohort: AltCohort) -> Predictions:
        return scoring.predict(bundle, cohort)

    def validate(
        self, cohort: AltCohort, predictions: Predictions, task: Task[AltOptions], report: Report
    ) -> Mapping[str, Any]:
        from pipelines.alt.training.report import baseline_figures

        shared = super().validate(cohort, predictions, task, report)
        return {**shared, **baseline_figures(cohort, predictions, report)}

    def score(self, task: Task[AltOptions], bundle: Bundle) -> Scores:
        task, left_out = task.recording()
        listing = Listing.read(task, labelled=False)
        table, cases = listing.sheet.table, self._cohort_for(bundle, listing, task).saved_for(task)
        refuse_patients(bundle, table.take(cases.rows), cases.is_phantom.tolist())
        rows = scoring.score_rows(self.predict(bundle, cases))
        scored = dict(zip(cases.rows.tolist(), rows, strict=True))
        return Scores.of(table, listing.id_column(task.id), scoring.COLUMNS, scored, left_out)

    def require_servable(self, bundle: Bundle) -> None:
        if RadiomicModel.of(bundle).names != FEATURE_NAMES:
            raise InputError("its features are not the service's 1132")

    def _cohort_for(self, bundle: Bundle, listing: Listing, task: Task[AltOptions]) -> AltCohort:
        if is_size_model(bundle):
            return self._cohort(listing, task, [_volume_column(listing)])
        if listing.holds_studies and bundle.card.preprocessing != PREPROCESSING:
            raise InputError(f"{bundle.card.name} scores only tables like its training table")
        cases = self._cohort(listing, task, RadiomicModel.of(bundle).names)
        cases.making.require_fits(bundle.card)
        return cases

    def _cohort(
        self,
        listing: Listing,
        task: Task[AltOptions],
        names: Sequence[str] | None = None,
        *,
        grow: bool = False,
    ) -> AltCohort:
        if not listing.holds_studies:
            return table_cohort(listing, task, names)
        from pipelines.alt.training.studies import study_cohort

        return study_cohort(
            listing, task, names=self._lesion_names, version=self._version, grow=grow
        )


def _volume_column(listing: Listing) -> str:
    if listing.holds_studies:
        return "original_shape_VoxelVolume"
    if not (column := next(filter(listing.sheet.table.find, scoring.VOLUME_COLUMNS), None)):
        raise InputError(
            "The shipped model needs a volume in a known unit, in one of the columns "
            f"{', '.join(scoring.VOLUME_COLUMNS)}. For other features, name a bundle with --model"
        )
    return column
