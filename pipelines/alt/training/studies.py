"""Measures a sheet's studies exactly as the service would, keeping the features between runs."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pipelines.alt.analysis import MeasuredLesion, MeasuredT1, measure, with_features
from pipelines.alt.method.scope import scope_of
from pipelines.alt.model import PREPROCESSING, scanner_of
from pipelines.alt.selection import NAME, fat_suppressed_stack, select_inputs
from pipelines.alt.training.cohort import AltCohort, Listing
from pipelines.alt.training.making import Making
from pipelines.alt.training.options import AltOptions
from pipelines.arrays import Floats
from pipelines.batch.studies import ImageSheet
from pipelines.contract import PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.imaging import Kind, Stack, Volume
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
    wanted, images = sheet.lesions(), ImageSheet(sheet, NAME, Kind.T1) if sheet.image else None

    def measure_case(case: Case) -> Example[Arrays]:
        study = case.study()
        selected = require_ready(select_inputs(Request(study, PipelineSettings()), names))
        label, inputs = wanted[case.row], selected.inputs
        recipe = [version, PREPROCESSING, repr(names), label, grow]
        second = fat_suppressed_stack(study, inputs)
        read = {*selected.instances, *(second.instances if second else ())}
        arrays = cached(cache, read, recipe, lambda: _features(inputs, second, label, grow))
        if problem := str(arrays["problem"]):
            raise InputError(problem)
        scanner = np.array(scanner_of(inputs.stack.acquisition))
        return Example.of(case, arrays | {"scanner": scanner}, study)

    cases = sheet.cases(apart_by=wanted, images=images)
    found = measure_cases(measure_case, [cases[row] for row in listing.labelled_rows(task)], task)
    return listing.cohort(
        [one.holding(one.data["values"], listing.labels[one.row]) for one in found],
        FEATURE_NAMES,
        volume=np.array([one.data["values"][_VOLUME] for one in found]),
        grown=np.array([one.data["grown"] for one in found]) if grow else None,
        making=Making(),
        scanners=np.array([one.data["scanner"] for one in found]),
    )


def _features(inputs: MarkedStack, second: Stack | None, label: str, grow: bool) -> Arrays:
    measured, suppressed = measure(inputs), None
    with suppress(InputError):  # the service too goes on without it
        suppressed = second.load() if second else None
    item = measured.lesions[lesion_index([one.lesion.label for one in measured.lesions], label)]
    problem, values = _in_scope(item, measured, suppressed)
    grown = values if item.lesion.mark else _NO_FEATURES
    if grow and not problem and not item.lesion.mark:
        again = with_features(regrown(item.lesion, measured.volume), measured.corrected)
        grown = _in_scope(again, measured, suppressed)[1]
    return {"values": values, "grown": grown, "problem": np.array(problem)}


def _in_scope(
    item: MeasuredLesion, measured: MeasuredT1, suppressed: Volume | None
) -> tuple[str, Floats]:
    if item.why_no_class or item.features is None:
        return item.why_no_class or "", _NO_FEATURES
    if doubt := scope_of(measured.corrected, item.lesion.mask, suppressed).doubt:
        return doubt.reason, _NO_FEATURES
    return "", np.array([item.features[name] for name in FEATURE_NAMES])
