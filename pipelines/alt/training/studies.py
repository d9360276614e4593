"""Measures a sheet's studies exactly as the service would, keeping the features between runs."""

from __future__ import annotations

import numpy as np

from pipelines.alt.analysis import MeasuredLesion, MeasuredT1, measure, with_features
from pipelines.alt.method.fat import composition_of
from pipelines.alt.model import PREPROCESSING, scanner_of
from pipelines.alt.selection import select_inputs
from pipelines.alt.training.cohort import AltCohort, Listing
from pipelines.alt.training.options import AltOptions
from pipelines.arrays import Floats
from pipelines.contract import PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.learning import Example, Task
from pipelines.learning.sheet import (
    Arrays,
    Case,
    cached,
    lesion_index,
    measure_cases,
    require_ready,
)
from pipelines.regions.labels import LesionNames
from pipelines.regions.outlining import regrown
from pipelines.regions.selection import MarkedStack
from pipelines.texture.names import FEATURE_NAMES

_NO_FEATURES = np.full(len(FEATURE_NAMES), np.nan)
_VOLUME = FEATURE_NAMES.index("original_shape_VoxelVolume")


def study_cohort(
    listing: Listing, task: Task[AltOptions], *, names: LesionNames, version: str, grow: bool
) -> AltCohort:
    """Measure the studies. A lesion that the service would not classify is left out."""
    sheet, cache = listing.sheet, task.cache
    wanted = sheet.lesions()

    def measure_case(case: Case) -> Example[Arrays]:
        study = case.study()
        selected = require_ready(select_inputs(Request(study, PipelineSettings()), names))
        label, inputs = wanted[case.row], selected.inputs
        recipe = [version, PREPROCESSING, repr(names), label, grow]
        arrays = cached(cache, selected.instances, recipe, lambda: _features(inputs, label, grow))
        if problem := str(arrays["problem"]):
            raise InputError(problem)
        scanner = np.array(scanner_of(inputs.stack.acquisition))
        return Example.of(case, arrays | {"scanner": scanner}, study)

    cases = sheet.cases(apart_by=wanted)
    found = measure_cases(measure_case, [cases[row] for row in listing.labelled_rows(task)], task)
    return listing.cohort(
        [one.holding(one.data["values"], listing.labels[one.row]) for one in found],
        FEATURE_NAMES,
        volume=np.array([one.data["values"][_VOLUME] for one in found]),
        grown=np.array([one.data["grown"] for one in found]) if grow else None,
        scanners=np.array([one.data["scanner"] for one in found]),
    )


def _features(inputs: MarkedStack, label: str, grow: bool) -> Arrays:
    measured = measure(inputs)
    item = measured.lesions[lesion_index([one.lesion.label for one in measured.lesions], label)]
    problem, values = _in_scope(item, measured)
    grown = values if item.lesion.mark else _NO_FEATURES
    if grow and not problem and not item.lesion.mark:
        again = with_features(regrown(item.lesion, measured.volume), measured.corrected)
        grown = _in_scope(again, measured)[1]
    return {"values": values, "grown": grown, "problem": np.array(problem)}


def _in_scope(item: MeasuredLesion, measured: MeasuredT1) -> tuple[str, Floats]:
    problem = item.why_no_class or composition_of(measured.corrected, item.lesion.mask).why_no_class
    if problem or item.features is None:
        return problem or "", _NO_FEATURES
    return "", np.array([item.features[name] for name in FEATURE_NAMES])
