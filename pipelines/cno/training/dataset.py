"""Reads a sheet of study pairs, and measures each with the default method and for the ensemble."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.cno.analysis import analyse
from pipelines.cno.ensemble.features import Features, describe
from pipelines.cno.ensemble.model import Pair
from pipelines.cno.ensemble.slices import SlicePicker, augmented
from pipelines.cno.pipeline import SPELLINGS
from pipelines.cno.selection import CnoInputs, choose_inputs, why_unlike
from pipelines.errors import InputError
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Study
from pipelines.learning.cohort import Arrays, Case, cached, measure_cases, read_sheet
from pipelines.learning.trainer import Task
from pipelines.regions.labels import LesionNames

_READER_COLUMN = re.compile(r"(reader|rater)[\W_]*\w*", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Visits:
    inputs: CnoInputs
    patient_id: str
    holds_phantom: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasuredPair:
    case: Case
    visits: Visits
    pairs: Sequence[Pair]
    """As scanned, then augmented; empty if the two could not be registered."""
    rule_answer: str


def find_pairs(task: Task[Any], names: LesionNames) -> list[tuple[Case, Visits]]:
    """A row's folder holds both visits, unless a `prior` column names the earlier one's."""
    sheet = read_sheet(task)
    column = sheet.table.find("prior", "prior_study", "prior_folder", "before")
    priors = sheet.table.paths(column) if column else []
    cases = sheet.cases(SPELLINGS, apart_by=[str(prior) for prior in priors])
    find = partial(_visits, priors=priors, names=names)
    return measure_cases(find, cases, task, stage="Reading studies", threads=True)


def read_panel(task: Task[Any]) -> dict[str, list[str]]:
    """Each reader's answer for every row, from the columns named `reader...`."""
    table = read_sheet(task).table
    columns = filter(_READER_COLUMN.fullmatch, table.columns)
    return {column: table.choices(column, SPELLINGS) for column in columns}


def measure(
    found: Sequence[tuple[Case, Visits]], task: Task[Any], network: bytes, recipe: object
) -> list[MeasuredPair]:
    visits = dict(found)
    recipe = [recipe, hashlib.sha256(network).hexdigest(), task.seed]

    def one(case: Case) -> MeasuredPair:
        inputs = visits[case].inputs
        compute = partial(_arrays, inputs, network, task.seed)
        order = [one.sop_uid for one in inputs.instances]  # which study is the prior
        arrays = cached(task.cache, inputs.instances, [recipe, order], compute)
        features = [
            Features(embedding, arrays[f"descriptors_{at}"])
            for at, embedding in enumerate(arrays["embeddings"])
        ]
        half = len(features) // 2
        pairs = list(zip(features[:half], features[half:], strict=True))
        return MeasuredPair(
            case=case, visits=visits[case], pairs=pairs, rule_answer=str(arrays["rule"])
        )

    return [measured for _, measured in measure_cases(one, list(visits), task, threads=True)]


def _visits(case: Case, *, priors: Sequence[Path], names: LesionNames) -> Visits:
    studies: list[Study] = case.studies()
    if priors:
        if not priors[case.row].exists():
            raise InputError("its prior's folder does not exist")
        studies += read_studies([priors[case.row]], overrides=case.series_kinds)
    if len(studies) != 2:
        raise InputError(f"it needs two studies, and has {len(studies)}")
    if conflict := next((study.conflict for study in studies if study.conflict), None):
        raise InputError(conflict)
    if len({study.patient.id for study in studies}) > 1:
        raise InputError("its two studies are of different patients")
    later, earlier = studies
    if not priors:
        if not (earlier.started and later.started) or earlier.started == later.started:
            raise InputError("its studies' dates do not say which is the prior")
        earlier, later = sorted(studies, key=lambda study: study.started or datetime.min)
    inputs = choose_inputs(later, earlier, names)
    if not isinstance(inputs, CnoInputs):
        raise InputError(inputs.reason)
    if not inputs.stacks:
        raise InputError("its later study has no STIR or other fat-suppressed series")
    if unlike := why_unlike(inputs.stacks, inputs.prior_stacks):
        raise InputError(f"its earlier study cannot be compared: {unlike}")
    holds_phantom = any(study.holds_phantom for study in studies)
    return Visits(inputs=inputs, patient_id=later.patient.id, holds_phantom=holds_phantom)


def _arrays(inputs: CnoInputs, network: bytes, seed: int) -> Arrays:
    picker = SlicePicker()
    answer = analyse(inputs, watch=picker).response.value
    features = [
        describe(copy, network)
        for picture in picker.pictures or ()
        for copy in augmented(picture, np.random.default_rng([seed, int(picture.sum())]))
    ]
    arrays: dict[str, NDArray[Any]] = {
        f"descriptors_{at}": one.descriptors for at, one in enumerate(features)
    }
    return arrays | {
        "rule": np.array(answer),
        "embeddings": np.array([f.embedding for f in features]),
    }
