"""The steps that training and evaluation take in every pipeline, whatever its model."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card
from pipelines.learning.cohort import Cohort
from pipelines.learning.overlap import Overlap, remembering
from pipelines.learning.predictions import Predictions
from pipelines.learning.report import Report
from pipelines.learning.trainer import Assessment, OptionsT, Task, Trainer, Unusable
from pipelines.wording import counted

CohortT = TypeVar("CohortT", bound=Cohort)

_MAX_LINES_SHOWN = 20


class CohortTrainer(Trainer[OptionsT], Generic[OptionsT, CohortT]):
    """A `Trainer` made from four steps: read a cohort, fit a model, assess that, and predict.

    It adds the dry run, the checks on the cohort, the validation of a frozen model, and what every
    card and report says.
    """

    pipeline: ClassVar[str]
    title: ClassVar[str]
    """Of the evaluation report."""

    @abstractmethod
    def read_cohort(self, task: Task[OptionsT]) -> CohortT:
        """The usable cases of `task.data`. Tell `task.left_out` of the others."""

    @abstractmethod
    def fit(self, cohort: CohortT, task: Task[OptionsT]) -> Bundle:
        """Fit on every case, with held-out performance on the `card`."""

    @abstractmethod
    def assess(
        self, cohort: CohortT, task: Task[OptionsT], report: Report
    ) -> tuple[Mapping[str, Any], Predictions]:
        """Cross-validate and add to the report.

        Return metrics with `auc` or `accuracy`, and each case's held-out answer.
        """

    @abstractmethod
    def predict(self, bundle: Bundle, cohort: CohortT) -> Predictions:
        """Apply a frozen model as the service would, fitting nothing."""

    def read_for(self, bundle: Bundle, task: Task[OptionsT]) -> CohortT:
        """The usable cases, measured as that model's own were."""
        self.require_preprocessing(bundle.card)
        return self.read_cohort(task)

    def validate(
        self, cohort: CohortT, predictions: Predictions, task: Task[OptionsT], report: Report
    ) -> Mapping[str, Any]:
        """Report on a frozen model's answers. Extend it to add the pipeline's own measures."""
        from pipelines.learning.validation import validation_figures

        return validation_figures(cohort, predictions, report, seed=task.seed)

    def card(self, cohort: CohortT, **described: Any) -> Card:
        """`described` gives `name`, `performance`, and any other field of `Card`."""
        ours = {"pipeline": self.pipeline, "preprocessing": dict(self.preprocessing())}
        return cohort.card(**ours | described)

    def check(self, task: Task[OptionsT]) -> Mapping[str, int]:
        return self.read_cohort(task).saved_for(task).class_counts

    def train(self, task: Task[OptionsT]) -> Bundle:
        cohort = self.trainable(self.read_cohort(task).saved_for(task))
        return remembering(self.fit(cohort, task), cohort)

    def evaluate(self, task: Task[OptionsT], model: Bundle | None = None) -> Assessment:
        """Cross-validate, or with `model` validate that frozen model on the task's cases."""
        task, left_out = task.recording()
        if model is None:
            cohort = self.trainable(self.read_cohort(task).saved_for(task))
            report = Report(self.title, phantom=cohort.holds_phantom)
            metrics, predictions = self.assess(cohort, task, report)
            options = {name: value for name, value in task.options if not isinstance(value, Path)}
            metrics = {"options": options, **metrics}
        else:
            cohort = _with_patients(self.read_for(model, task).saved_for(task))
            is_phantom = cohort.holds_phantom or model.card.provenance is Provenance.PHANTOM
            report = Report(f"{self.title}: validation of {model.card.name}", phantom=is_phantom)
            metrics, predictions = self._validate_frozen(model, cohort, task, report)
        left_out += _withheld(cohort, predictions, left_out)
        left_out.sort(key=lambda case: case.line)
        _describe_cases(report, cohort, left_out)
        shared = {
            "cases": int(cohort.used.sum()),
            "patients": cohort.patient_count,
            "class_counts": cohort.class_counts,
            "left_out": [{"line": case.line, "reason": case.reason} for case in left_out],
            "seed": task.seed,
        }
        return Assessment({**shared, **metrics}, report, predictions.table(cohort), left_out)

    def trainable(self, cohort: CohortT) -> CohortT:
        """The cohort to fit on. Raise `InputError` if it cannot be cross-validated."""
        _with_patients(cohort).require_patients()
        return cohort

    def _validate_frozen(
        self, model: Bundle, cohort: CohortT, task: Task[OptionsT], report: Report
    ) -> tuple[Mapping[str, Any], Predictions]:
        card = model.card
        if not model.may_score(is_phantom=bool(cohort.is_phantom.all())):
            raise InputError(
                f"{card.name} is a phantom model, which never scores a patient, and line "
                f"{cohort.lines[~cohort.is_phantom][0]} of {task.data.name} has no phantom marker"
            )
        predictions, overlap = self.predict(model, cohort), Overlap.of(model, cohort)
        if not (answered := predictions.answered).any():
            why = "" if predictions.withheld is None else f" {predictions.withheld[0]}"
            raise InputError(f"{card.name} answers for no case of {task.data.name}.{why}")
        unseen = answered & ~overlap.found
        # With no unseen patient, the figures are still shown, but not as a validation.
        tested = unseen if unseen.any() else answered
        report.paragraph(
            f"{card.name}, version {card.version}, was applied as it is; nothing was fitted here. "
            f"{card.sentence()} It answers for {answered.sum()} of {len(cohort)} usable cases."
        )
        for notice in _overlap_notices(overlap, cohort, is_left_out=bool(unseen.any())):
            report.warn(notice)
        if not (overlap.found.any() or overlap.why_unsure):
            report.paragraph(
                "No patient's id matches one in training. A patient who has another id here would "
                "not be noticed, unless the images are the same."
            )
        part = cohort.take(tested)
        metrics = {
            "model": {
                **card.model_dump(mode="json", include={"name", "version", "provenance"}),
                "digest": model.digest,
                "performance_on_card": [one.model_dump() for one in card.performance],
            },
            "overlap": overlap.as_json(cohort),
            "on_training_patients": not unseen.any(),
            "cases_tested": len(part),
            **self.validate(part, predictions.take(tested), task, report),
        }
        columns = {**predictions.columns, "training_patient": overlap.found}
        return metrics, replace(predictions, columns=columns)


def _with_patients(cohort: CohortT) -> CohortT:
    if not len(cohort):
        raise InputError("The sheet has no usable case")
    if len(set(cohort.rows)) > 1 and len(set(cohort.patients)) == 1:
        raise InputError(
            "Every case has the same patient id. If an anonymiser did that, tell the patients "
            "apart in a column of the sheet, and name it with --id"
        )
    return cohort


def _overlap_notices(overlap: Overlap, cohort: Cohort, *, is_left_out: bool) -> list[str]:
    notices = []
    if (found := overlap.found).any():
        patients = counted(len(np.unique(cohort.patients[found])), "patient")
        consequence = (
            "They are left out of the figures."
            if is_left_out
            else "No other case is left, so these figures are on training patients and flatter."
        )
        notices.append(
            f"Overlap with the training patients: {patients}, with {counted(found.sum(), 'case')} "
            f"(sheet lines: {_listed(np.unique(cohort.lines[found]).tolist())}). {consequence}"
        )
        if (overlap.by_id & ~overlap.by_content).any():
            notices[-1] += " Two cohorts that both number their patients from 1 also match."
    if overlap.why_unsure:
        which = "further overlap" if found.any() else "overlap with the training patients"
        notices.append(f"coread cannot tell whether there is {which}: {overlap.why_unsure}.")
    return notices


def _withheld(cohort: Cohort, predictions: Predictions, told: Sequence[Unusable]) -> list[Unusable]:
    """The cases without an answer, but for those whose line has a reason already."""
    if predictions.withheld is None:
        return []
    named = {case.line for case in told} if cohort.parts is None else set()
    cases = zip(cohort.lines.tolist(), predictions.withheld.tolist(), strict=True)
    return [Unusable(line, reason) for line, reason in cases if reason and line not in named]


def _listed(lines: Sequence[int]) -> str:
    return ", ".join(map(str, lines[:_MAX_LINES_SHOWN])) + ", …" * (len(lines) > _MAX_LINES_SHOWN)


def _describe_cases(report: Report, cohort: Cohort, left_out: Sequence[Unusable]) -> None:
    sites = [site for site in np.unique(cohort.sites).tolist() if site]
    parts = [(site, cohort.take(cohort.sites == site)) for site in sites if len(sites) > 1]
    report.heading("Cases")
    report.table(
        ("Site", "Patients", *cohort.classes),
        (
            (name, part.patient_count, *part.class_counts.values())
            for name, part in [("All", cohort), *parts]
        ),
    )
    lines = defaultdict(list)
    for case in left_out:
        lines[case.reason].append(case.line)
    rows = [(reason, len(at), _listed([*dict.fromkeys(at)])) for reason, at in lines.items()]
    if rows:
        report.table(("Reason", "Cases", "Lines of the sheet"), rows, caption="Left out")
