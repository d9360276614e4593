"""The steps that training and evaluation take in every pipeline, whatever its model."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card
from pipelines.learning.cohort import Cohort
from pipelines.learning.report import Report
from pipelines.learning.trainer import Assessment, OptionsT, Task, Trainer, Unusable

CohortT = TypeVar("CohortT", bound=Cohort)

_MAX_LINES_SHOWN = 20


class CohortTrainer(Trainer[OptionsT], Generic[OptionsT, CohortT]):
    """A `Trainer` made from three steps: read a cohort, fit a model on it, and assess that.

    It adds the dry run, the checks on the cohort, and what every card and report says.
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
    def assess(self, cohort: CohortT, task: Task[OptionsT], report: Report) -> Mapping[str, Any]:
        """Cross-validate, add to the report, and return metrics with `auc` or `accuracy`."""

    def card(self, cohort: CohortT, **described: Any) -> Card:
        """`described` gives `name`, `performance`, and any other field of `Card`."""
        ours = {"pipeline": self.pipeline, "preprocessing": dict(self.preprocessing())}
        return cohort.card(**ours | described)

    def check(self, task: Task[OptionsT]) -> Mapping[str, int]:
        return self.read_cohort(task).class_counts

    def train(self, task: Task[OptionsT]) -> Bundle:
        return self.fit(self.trainable(self.read_cohort(task)), task)

    def evaluate(self, task: Task[OptionsT]) -> Assessment:
        task, left_out = task.recording()
        cohort = self.trainable(self.read_cohort(task))
        report = Report(self.title, phantom=cohort.holds_phantom)
        metrics = self.assess(cohort, task, report)
        _describe_cases(report, cohort, left_out)
        shared = {
            "cases": int(cohort.used.sum()),
            "patients": cohort.patient_count,
            "class_counts": cohort.class_counts,
            "left_out": [{"line": case.line, "reason": case.reason} for case in left_out],
            "seed": task.seed,
            "options": {name: value for name, value in task.options if not isinstance(value, Path)},
        }
        return Assessment({**shared, **metrics}, report)

    def trainable(self, cohort: CohortT) -> CohortT:
        """The cohort to fit on. Raise `InputError` if it cannot be cross-validated."""
        if not len(cohort):
            raise InputError("The sheet has no usable case")
        if len(set(cohort.rows)) > 1 and len(set(cohort.patients)) == 1:
            raise InputError(
                "Every case has the same patient id. If an anonymiser did that, tell the patients "
                "apart in a column of the sheet, and name it with --id"
            )
        cohort.require_patients()
        return cohort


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
        lines[case.reason].append(str(case.line))
    rows = [
        (reason, len(at), ", ".join(at[:_MAX_LINES_SHOWN]) + ", …" * (len(at) > _MAX_LINES_SHOWN))
        for reason, at in lines.items()
    ]
    if rows:
        report.table(("Reason", "Cases", "Lines of the sheet"), rows, caption="Left out")
