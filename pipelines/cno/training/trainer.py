"""`coread train cno` and `coread evaluate cno`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pipelines.cno.training.options import CnoOptions
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import CitedSource, Performance
from pipelines.learning.frame import CohortTrainer
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report
from pipelines.learning.sheet import read_sheet
from pipelines.learning.trainer import Task
from pipelines.regions.labels import LesionNames

if TYPE_CHECKING:
    from pipelines.cno.training.cohort import CnoCohort

_MIN_PATIENTS = 4
_PAPER = (
    "Bhat et al. 2020, Artificial intelligence for interpretation of segments of whole body MRI "
    "in CNO"
)


class CnoTrainer(CohortTrainer[CnoOptions, "CnoCohort"]):
    """Trains the paper's ensemble on pairs of studies."""

    options_type = CnoOptions
    pipeline = "cno"
    title = "CNO treatment response"

    def __init__(self, lesion_names: LesionNames) -> None:
        self.lesion_names = lesion_names

    def preprocessing(self) -> Mapping[str, Any]:
        return {"slices": "registered, marked or most changed", "words": "SIFT", "version": 1}

    def check(self, task: Task[CnoOptions]) -> Mapping[str, int]:
        """Reads headers only, so it needs no network, unless features are to be saved."""
        from pipelines.cno.training.cohort import find_pairs, read_panel

        if task.save_features:
            return super().check(task)
        read_panel(task)
        return Counter(one.label for one in find_pairs(read_sheet(task), task, self.lesion_names))

    def read_cohort(self, task: Task[CnoOptions]) -> CnoCohort:
        from pipelines.cno.ensemble.features import load_network

        return self._read(task, lambda: load_network(task.options.network))

    def read_for(self, bundle: Bundle, task: Task[CnoOptions]) -> CnoCohort:
        from pipelines.cno.ensemble.features import NETWORK_FILE

        self.require_preprocessing(bundle.card)
        if NETWORK_FILE not in bundle.files:
            raise InputError(f"The model {bundle.card.name} lacks its network")
        return self._read(task, lambda: bundle.files[NETWORK_FILE])

    def _read(self, task: Task[CnoOptions], load_network: Callable[[], bytes]) -> CnoCohort:
        from pipelines.cno.method import rule
        from pipelines.cno.training.cohort import find_pairs, measure_pairs, read_panel

        read_panel(task)
        found = find_pairs(sheet := read_sheet(task), task, self.lesion_names)
        network = load_network() if found else b""
        recipe = [self.preprocessing(), rule.EVIDENCE.version]
        return measure_pairs(sheet, found, task, network, recipe)

    def trainable(self, cohort: CnoCohort) -> CnoCohort:
        cohort = super().trainable(cohort.with_classes_present())
        if cohort.patient_count < _MIN_PATIENTS:
            raise InputError(f"Cross-validation needs pairs of {_MIN_PATIENTS} patients or more")
        return cohort

    def fit(self, cohort: CnoCohort, task: Task[CnoOptions]) -> Bundle:
        from pipelines.cno.ensemble.features import NETWORK, NETWORK_FILE
        from pipelines.cno.training.evaluation import answers_of, balanced_accuracy, cross_validate
        from pipelines.cno.training.fitting import fit_variant

        options = task.options
        answers = answers_of(cohort, cross_validate(cohort, task, options.variant))
        held_out = Performance.of(
            "balanced accuracy",
            balanced_accuracy(cohort, answers, task.seed),
            chance=1 / len(cohort.classes),
            scheme=f"{options.folds}-fold cross-validation by patient",
        )
        card = self.card(
            cohort,
            name="cno-ensemble",
            method=f"Soft vote of network features and {options.words} visual words",
            data="Pairs of STIR or fat-suppressed studies",
            performance=(held_out,),
            parameters={
                "variant": options.variant,
                "network": options.network.name if options.network else NETWORK,
            },
            sources=(CitedSource(what="The design", citation=_PAPER),),
            limits=("It sees one slice of each study.",),
        )
        arrays = fit_variant(cohort, task, options.variant)
        return Bundle(card, arrays, {NETWORK_FILE: cohort.network})

    def assess(
        self, cohort: CnoCohort, task: Task[CnoOptions], report: Report
    ) -> tuple[dict[str, Any], Predictions]:
        from pipelines.cno.training.report import assess

        return assess(cohort, task, report)

    def predict(self, bundle: Bundle, cohort: CnoCohort) -> Predictions:
        from pipelines.cno.ensemble.model import predict
        from pipelines.cno.training.evaluation import predictions_of

        if not cohort.used.any():
            raise InputError("No pair of studies could be registered")
        try:
            votes = predict(bundle.arrays, [pairs[0] for pairs in cohort.pairs if pairs])
        except KeyError as error:
            raise InputError(f"The model {bundle.card.name} lacks its part {error}") from None
        return predictions_of(cohort, votes)

    def validate(
        self, cohort: CnoCohort, predictions: Predictions, task: Task[CnoOptions], report: Report
    ) -> Mapping[str, Any]:
        from pipelines.cno.training.report import default_figures

        shared = super().validate(cohort, predictions, task, report)
        return {**shared, **default_figures(cohort, predictions, report)}
