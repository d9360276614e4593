"""The liver's side of `coread train`, `evaluate` and `score`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.cohort import read_sheet
from pipelines.learning.trainer import Assessment, Scores, Task, Trainer, refuse_patients
from pipelines.liver.classes import CLASSES
from pipelines.liver.model import LiverModel, preprocessing_of
from pipelines.liver.training.dataset import Cohort, RegionMeasurer
from pipelines.liver.training.options import LiverOptions


class LiverTrainer(Trainer[LiverOptions]):
    options_type = LiverOptions

    def __init__(self, source: RegionMeasurer) -> None:
        self._source = source

    def preprocessing(self) -> Mapping[str, Any]:
        return preprocessing_of(self._source.texture)

    def check(self, task: Task[LiverOptions]) -> Mapping[str, int]:
        return dict.fromkeys(CLASSES, 0) | self._labelled(task).class_counts

    def train(self, task: Task[LiverOptions]) -> Bundle:
        from pipelines.liver.training.fitting import train_bundle

        return train_bundle(self._labelled(task), task, self._source.texture)

    def evaluate(self, task: Task[LiverOptions]) -> Assessment:
        from pipelines.liver.training.evaluation import assess

        return assess(self._labelled(task), task, self._source.texture)

    def score(self, task: Task[LiverOptions], bundle: Bundle) -> Scores:
        """`score` is the probability of HCC."""
        model, sheet = LiverModel.of(bundle), read_sheet(task)
        table = sheet.table
        cohort = replace(self._source, texture=model.texture).read(sheet, task, labelled=False)
        if examples := cohort.examples:
            scored = table.take([one.row for one in examples])
            refuse_patients(bundle, scored, [one.is_phantom for one in examples])
        rows: dict[int, dict[str, Any]] = {}
        for one in examples:
            if reason := model.why_no_class(one.values):
                rows[one.row] = {"note": reason}
                continue
            verdict = model.verdict(one.values)
            shares = verdict.probabilities
            rows[one.row] = {"score": shares.get("hcc"), "class": verdict.name, **shares}
        names = ("score", "class", *CLASSES, "note")
        return Scores.of(table, sheet.id or sheet.folder, names, rows, cohort.left_out)

    def require_servable(self, bundle: Bundle) -> None:
        if absent := [name for name in CLASSES if name not in bundle.card.class_counts]:
            raise InputError(f"it has no cases of {', '.join(absent)}")
        LiverModel.of(bundle)

    def _labelled(self, task: Task[LiverOptions]) -> Cohort:
        path = task.options.save_features
        if path and path.resolve() == task.data.resolve():
            raise InputError("--save-features would overwrite DATA")
        cohort = self._source.read(read_sheet(task), task, labelled=True)
        if path:
            cohort.save(path, self._source.texture)
        return cohort
