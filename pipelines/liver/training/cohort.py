"""The regions to train on or score: from a sheet of studies, or from a table of features."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.arrays import Floats
from pipelines.contract import PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.imaging.study import Kind, Study
from pipelines.learning.cohort import Cohort, Example, table_examples
from pipelines.learning.sheet import (
    Arrays,
    Case,
    Sheet,
    cached,
    lesion_index,
    measure_cases,
    require_ready,
)
from pipelines.learning.trainer import Task, Unusable
from pipelines.liver.classes import CLASSES, LABELS
from pipelines.liver.method.phase import Phase
from pipelines.liver.model import TOO_SMALL, is_too_small, preprocessing_of
from pipelines.liver.selection import NAME, LiverInputs, select_marked
from pipelines.regions.labels import LesionNames
from pipelines.tables import normal_word
from pipelines.texture.planar.settings import PlanarSettings


@dataclass(frozen=True)
class RegionMeasurer:
    """Measures regions as the service does. One that it would not classify is left out."""

    names: LesionNames
    texture: PlanarSettings
    version: str

    def read(self, sheet: Sheet, task: Task[Any], *, labelled: bool) -> Cohort:
        has_features = sheet.table.find(self.texture.names[0])
        if not (has_features or sheet.folder or sheet.image):
            raise InputError(
                f"{sheet.table.path.name} has neither a 'study' column of folders, nor Image and "
                "Mask columns, nor the features that --save-features writes, from "
                f"{self.texture.names[0]} on"
            )
        read = self._from_table if has_features else self._from_studies
        examples = []
        for one in read(sheet, task, labelled):
            if is_too_small(one.data):
                task.left_out(Unusable(int(sheet.table.lines[one.row]), TOO_SMALL))
            else:
                examples.append(one)
        return Cohort.of(sheet, examples, CLASSES, self.texture.names)

    def _from_table(self, sheet: Sheet, task: Task[Any], labelled: bool) -> list[Example[Floats]]:
        table = sheet.table
        values = table.matrix(list(map(table.require, self.texture.names)), missing_ok=True)
        labels = sheet.labels(LABELS) if labelled else [""] * len(table)
        return table_examples(table, labels, values, range(len(table)))

    def _from_studies(self, sheet: Sheet, task: Task[Any], labelled: bool) -> list[Example[Floats]]:
        from pipelines.batch.studies import ImageSheet

        wanted, cache = sheet.lesions(), task.cache
        images = ImageSheet(sheet, NAME, Kind.CT) if sheet.image else None
        cases = sheet.cases(LABELS if labelled else None, apart_by=wanted, images=images)

        def measure_case(case: Case) -> Example[Floats]:
            study = case.study()
            found = self._measured(study, self._names_for(wanted[case.row], case.label), cache)
            at = lesion_index(found["labels"].tolist(), wanted[case.row])
            if problem := str(found["problems"][at]):
                raise InputError(problem)
            return Example.of(case, found["values"][at], study)

        return measure_cases(measure_case, cases, task)

    def _names_for(self, wanted: str, label: str) -> LesionNames:
        """An outline that the sheet names counts whatever its name, as "normal liver" must."""
        if wanted and not self.names.is_lesion(wanted):
            letters = map(re.escape, normal_word(wanted))
            return LesionNames(include=(r"^[\W_]*" + r"[\W_]*".join(letters),), exclude=())
        if not wanted and label == "normal":
            return LesionNames(include=(*self.names.include, "normal"), exclude=())
        return self.names

    def _measured(self, study: Study, names: LesionNames, cache: Path | None) -> Arrays:
        selected = require_ready(select_marked(Request(study, PipelineSettings()), names))
        recipe = ["liver", self.version, preprocessing_of(self.texture), repr(names)]
        return cached(cache, selected.instances, recipe, lambda: self._features(selected.inputs))

    def _features(self, inputs: LiverInputs) -> Arrays:
        from pipelines.liver.analysis import measure
        from pipelines.texture.planar.features import planar_features

        regions = measure(inputs).regions
        samples = [item.sample_in(Phase.PLAIN) for item in regions]
        missing = np.full(len(self.texture.names), np.nan)
        return {
            "labels": np.array([item.lesion.label for item in regions]),
            "problems": np.array([item.why_no_class or "" for item in regions]),
            "values": np.array(
                [planar_features(s.volume, s.core, self.texture) if s else missing for s in samples]
            ),
        }
