"""Measures a sheet's studies exactly as the service would, keeping the features between runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pipelines.alt.analysis import MeasuredLesion, MeasuredT1, measure, with_features
from pipelines.alt.method.fat import composition_of
from pipelines.alt.model import PREPROCESSING, scanner_of
from pipelines.alt.selection import AltInputs, select_inputs
from pipelines.alt.training.dataset import Cohort, Listing
from pipelines.alt.training.options import AltOptions
from pipelines.contract import PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.learning.bart.forest import Floats
from pipelines.learning.cohort import (
    Arrays,
    Case,
    cached,
    lesion_index,
    measure_cases,
    require_ready,
)
from pipelines.learning.trainer import Task
from pipelines.regions.labels import LesionNames
from pipelines.regions.outlining import regrown
from pipelines.texture.names import FEATURE_NAMES

_NO_FEATURES = np.full(len(FEATURE_NAMES), np.nan)


@dataclass(frozen=True)
class _Study:
    values: Floats
    grown: Floats
    scanner: str
    patient_id: str
    is_phantom: bool
    holds_phantom: bool


def study_cohort(
    listing: Listing, task: Task[AltOptions], *, names: LesionNames, version: str, grow: bool
) -> Cohort:
    """A lesion that the service would not classify is left out, with the service's reason."""
    sheet, cache = listing.sheet, task.cache
    wanted = sheet.lesions()

    def measure_case(case: Case) -> _Study:
        study = case.study()
        selected = require_ready(select_inputs(Request(study, PipelineSettings()), names))
        label, inputs = wanted[case.row], selected.inputs
        recipe = [version, PREPROCESSING, repr(names), label, grow]
        arrays = cached(cache, selected.instances, recipe, lambda: _features(inputs, label, grow))
        if problem := str(arrays["problem"]):
            raise InputError(problem)
        scanner = scanner_of(inputs.stack.acquisition)
        return _Study(
            arrays["values"],
            arrays["grown"],
            scanner,
            study.patient.id,
            study.is_phantom,
            study.holds_phantom,
        )

    cases = sheet.cases(apart_by=wanted)
    usable = measure_cases(measure_case, [cases[row] for row in listing.labelled_rows(task)], task)
    studies = [study for _, study in usable]
    values = np.array([study.values for study in studies]).reshape(-1, len(FEATURE_NAMES))
    return listing.cohort(
        [case.row for case, _ in usable],
        patient_ids=[study.patient_id for study in studies],
        names=FEATURE_NAMES,
        values=values,
        is_phantom=np.array([study.is_phantom for study in studies]),
        holds_phantom=any(study.holds_phantom for study in studies),
        volume=values[:, FEATURE_NAMES.index("original_shape_VoxelVolume")],
        grown=np.array([study.grown for study in studies]) if grow else None,
        scanners=np.array([study.scanner for study in studies]),
    )


def _features(inputs: AltInputs, label: str, grow: bool) -> Arrays:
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
