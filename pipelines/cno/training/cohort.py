"""Reads a sheet of study pairs, and measures each with the default method and for the ensemble."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Indices
from pipelines.cno.analysis import analyse
from pipelines.cno.ensemble.features import Features, describe
from pipelines.cno.ensemble.model import CLASSES, Pair
from pipelines.cno.ensemble.slices import SlicePicker, augmented
from pipelines.cno.outcomes import SPELLINGS
from pipelines.cno.selection import CnoInputs, choose_inputs, why_unlike
from pipelines.errors import InputError
from pipelines.learning import Cohort, Example, Task, Unusable
from pipelines.learning.sheet import Arrays, Case, Sheet, cached, measure_cases, read_sheet
from pipelines.regions.labels import LesionNames

_READER_COLUMN = re.compile(r"(reader|rater)[\W_]*\w*", re.IGNORECASE)
_UNREGISTERED = "its studies could not be registered, so it counts as indeterminate"


@dataclass(frozen=True, eq=False, kw_only=True)
class CnoCohort(Cohort):
    """Pairs of studies. Those that did not register are not `used`, and count as indeterminate."""

    pairs: list[list[Pair]]
    """As scanned, then augmented."""
    rule_answers: NDArray[np.str_]
    network: bytes
    """The ONNX network that described the pairs."""

    def features(self) -> tuple[Indices, dict[str, NDArray[Any]]]:
        """The network's embedding of both pictures of each registered pair, as scanned."""
        values = np.array([one for one in self.measurements() if len(one)]).T
        visits = ("earlier", "later")
        names = [f"{visit}_{at}" for visit in visits for at in range(len(values) // 2)]
        return np.flatnonzero(self.used), dict(zip(names, values, strict=True))

    def measurements(self) -> list[NDArray[Any]]:
        return [
            np.ravel([one.embedding for pair in pairs[:1] for one in pair]) for pairs in self.pairs
        ]


def find_pairs(sheet: Sheet, task: Task[Any], names: LesionNames) -> list[Example[CnoInputs]]:
    """Find each row's two studies: both in its folder, or the earlier in a `prior` column's."""
    find = partial(_visits, priors=_priors(sheet), names=names)
    return measure_cases(find, _cases(sheet), task, stage="Reading studies", threads=True)


def read_panel(task: Task[Any]) -> dict[str, list[str]]:
    """Read each reader's answer for every row, from the columns named `reader...`."""
    table = read_sheet(task).table
    columns = filter(_READER_COLUMN.fullmatch, table.columns)
    return {column: table.choices(column, SPELLINGS) for column in columns}


def measure_pairs(
    sheet: Sheet,
    found: Sequence[Example[CnoInputs]],
    task: Task[Any],
    network: bytes,
    recipe: object,
) -> CnoCohort:
    """Register each pair, and describe it for the ensemble."""
    recipe = [recipe, hashlib.sha256(network).hexdigest(), task.seed]
    by_row = {one.row: one for one in found}

    def measure(case: Case) -> Example[Arrays]:
        inputs = by_row[case.row].data
        compute = partial(_arrays, inputs, network, task.seed)
        order = [one.sop_uid for one in inputs.instances]  # which study is the prior
        arrays = cached(task.cache, inputs.instances, [recipe, order], compute)
        return by_row[case.row].holding(arrays)

    cases = [case for case in _cases(sheet) if case.row in by_row]
    measured = measure_cases(measure, cases, task, threads=True)
    pairs = [_pairs(one.data) for one in measured]
    answers = np.array([one.data["rule"] for one in measured])
    used = np.array(list(map(bool, pairs)), bool)
    for one in compress(measured, ~used):
        task.left_out(Unusable(int(sheet.table.lines[one.row]), _UNREGISTERED))
    return CnoCohort.of(
        sheet, measured, CLASSES, pairs=pairs, rule_answers=answers, used=used, network=network
    )


def _priors(sheet: Sheet) -> list[Path]:
    column = sheet.table.find("prior", "prior_study", "prior_folder", "before")
    return sheet.table.paths(column) if column else []


def _cases(sheet: Sheet) -> list[Case]:
    return sheet.cases(SPELLINGS, apart_by=list(map(str, _priors(sheet))))


def _pairs(arrays: Arrays) -> list[Pair]:
    embeddings = arrays["embeddings"]
    features = [Features(one, arrays[f"descriptors_{at}"]) for at, one in enumerate(embeddings)]
    return list(zip(features[: len(features) // 2], features[len(features) // 2 :], strict=True))


def _visits(case: Case, *, priors: Sequence[Path], names: LesionNames) -> Example[CnoInputs]:
    studies = case.studies()
    if priors:
        if not priors[case.row].exists():
            raise InputError("its prior's folder does not exist")
        studies += replace(case, folder=priors[case.row]).studies()
    if len(studies) != 2:
        raise InputError(f"it needs two studies, and has {len(studies)}")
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
    return Example.of(case, inputs, later, earlier)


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
