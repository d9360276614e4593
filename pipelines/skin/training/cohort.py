"""Labelled lesions to learn from: a table's rows, or the captures that a sheet names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.errors import InputError
from pipelines.learning.cohort import (
    FOLDER_COLUMNS,
    LABEL_COLUMNS,
    SITE_COLUMNS,
    Case,
    measure_cases,
    read_sheet,
)
from pipelines.learning.splits import patient_groups
from pipelines.learning.trainer import Task, Unusable
from pipelines.skin.capture import CapturedLesion, read_capture
from pipelines.skin.lesions import Flags, Lesions, Rows
from pipelines.skin.method.context import MIN_LESIONS
from pipelines.skin.report import read_tile_of
from pipelines.skin.table import ID_COLUMNS, lesions_of, patient_ids, read_lesion_table
from pipelines.skin.tiles import Pixels, TilePath, find_tiles, read_tile
from pipelines.skin.vocabulary import MEASURES, SMALLEST_MM
from pipelines.tables import YES_NO, Table, normal_word

_LABELS = YES_NO | {"malignant": True, "benign": False}
_DIAGNOSIS_COLUMNS = ("iddx_full", "iddx_3", "diagnosis")
_BLOCK_TILES = 1024
_MAX_CANCERS_IF_WHOLE = 0.08

TileSource = TilePath | CapturedLesion | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort:
    lesions: Lesions
    truth: Flags
    is_melanoma: Flags
    patient_ids: Sequence[str]
    patients: Rows
    """A number for each lesion's patient; a lesion without a patient's id has its own."""
    hospitals: Sequence[str]
    tiles: Sequence[TileSource]
    holds_phantom: bool

    @cached_property
    def tiled(self) -> Flags:
        return np.array([tile is not None for tile in self.tiles])

    @cached_property
    def large_enough(self) -> Flags:
        """A lesion of unknown size counts."""
        return np.asarray(~(self.lesions.diameter_mm < SMALLEST_MM))

    @cached_property
    def is_whole(self) -> bool:
        """Whether these look like whole captures. In a sample that keeps every cancer, a patient's
        other lesions give the label away."""
        sizes = Counter(self.lesions.captures.tolist())
        if sizes.pop("", 0):
            return False
        is_rare = self.truth.mean() <= _MAX_CANCERS_IF_WHOLE
        return bool(is_rare and np.median(list(sizes.values())) >= MIN_LESIONS)

    def thinned(self, rows: Rows, most_benign: int, *, seed: int) -> Rows:
        """Every cancer among `rows`, and a random sample of the others."""
        benign = np.random.default_rng(seed).permutation(rows[~self.truth[rows]])[:most_benign]
        return np.union1d(rows[self.truth[rows]], benign)

    def pixels(self, rows: Rows) -> Pixels:
        return np.stack([read_source(self.tiles[row]) for row in rows])

    def pixel_blocks(self, rows: Rows) -> Iterator[Pixels]:
        return (
            self.pixels(rows[at : at + _BLOCK_TILES]) for at in range(0, len(rows), _BLOCK_TILES)
        )


def read_source(source: TileSource) -> Pixels:
    assert source is not None
    return read_tile_of(source) if isinstance(source, CapturedLesion) else read_tile(source)


def tile_paths(lesions: Lesions, folder: Path | None) -> list[TileSource]:
    found = find_tiles([folder] if folder else [])
    paths: list[TileSource] = [found.get(lesion.casefold()) for lesion in lesions.ids.tolist()]
    if folder and not any(paths):
        raise InputError(f"No picture in {folder.name} is named by a lesion's id")
    return paths


def read_cohort(task: Task[Any]) -> Cohort:
    """Every tile is read once here, so that a bad one is reported before hours of training."""
    table = read_lesion_table(task.data, task.label, task.id, *FOLDER_COLUMNS, *LABEL_COLUMNS)
    is_sheet = table.find(*FOLDER_COLUMNS) and not table.find(ID_COLUMNS[0], *MEASURES[0].columns)
    return _from_captures(task) if is_sheet else _from_table(table, task)


def _from_table(table: Table, task: Task[Any]) -> Cohort:
    label = table.require(*([task.label] if task.label else LABEL_COLUMNS))
    truth = np.array(table.choices(label, _LABELS))
    # Both, in case `--id` names the lesion rather than the patient.
    usual, named = patient_ids(table), patient_ids(table, task.id)
    patients = usual if any(usual) else named
    lesions = lesions_of(table, patients)
    diagnosis = table.find(*_DIAGNOSIS_COLUMNS)
    diagnoses = table.text(diagnosis) if diagnosis else [""] * len(table)
    site = table.require(task.site) if task.site else table.find("attribution", *SITE_COLUMNS)
    spellings: dict[str, str] = {}
    hospitals = table.text(site) if site else [""] * len(table)

    tiles = tile_paths(lesions, task.tiles)
    for row, (path, is_measured) in enumerate(zip(tiles, lesions.is_measured, strict=True)):
        problem = _problem_with(path) if path or is_measured else "it has no tile or measurements"
        if problem:
            task.left_out(Unusable(int(table.lines[row]), problem))
            tiles[row] = None
    if not any(tiles) and not lesions.is_measured.any():
        raise InputError(f"{table.path.name} lacks the scanner's measurements; give --tiles")
    return Cohort(
        lesions=lesions,
        truth=truth,
        is_melanoma=truth & ["melanoma" in words.lower() for words in diagnoses],
        patient_ids=patients,
        patients=patient_groups(usual, named),
        hospitals=[spellings.setdefault(normal_word(name), name) for name in hospitals],
        tiles=tiles,
        holds_phantom=bool(table.phantom_rows().any()),
    )


def _problem_with(tile: TileSource) -> str:
    try:
        if tile:
            read_source(tile)
    except InputError as error:
        return str(error)
    return ""


@dataclass(frozen=True)
class _Visit:
    lesions: Lesions
    tiles: list[TileSource]
    patient_id: str
    holds_phantom: bool


def _from_captures(task: Task[Any]) -> Cohort:
    sheet = read_sheet(task)
    table = sheet.table
    label = sheet.label or table.require("label")
    found = measure_cases(_visit, sheet.cases(), task, stage="Reading captures")
    if not found:
        raise InputError(f"No folder in {table.path.name} holds a usable capture")

    def listed(column: str | None) -> Flags:
        """Each cell names a capture's lesions of that kind, or says `none`."""
        cells = table.text(column, required=column == label) if column else [""] * len(table)
        parts = []
        for case, visit in found:
            names = set(re.split(r"[\s,;]+", cells[case.row].casefold())) - {"", "none"}
            ids = np.char.lower(visit.lesions.ids)
            if unknown := sorted(names - set(ids.tolist())):
                problem = f"the capture has no lesion {unknown[0]!r:.40}; list lesions, or say none"
                raise table.error(case.row, column or label, problem)
            parts.append(np.isin(ids, list(names)))
        return np.concatenate(parts)

    def each(values: Sequence[str]) -> list[str]:
        return [v for v, (_, visit) in zip(values, found, strict=True) for _ in visit.tiles]

    melanoma, patients = listed(table.find("melanoma")), each([v.patient_id for _, v in found])
    lesions = Lesions.joined([visit.lesions for _, visit in found])
    studies = Counter(visit.lesions.captures[0] for _, visit in found)
    if max(studies.values()) > 1:
        raise InputError(f"Two folders in {table.path.name} hold the same capture")
    return Cohort(
        lesions=lesions,
        truth=listed(label) | melanoma,
        is_melanoma=melanoma,
        patient_ids=patients,
        patients=patient_groups(
            patients, each([c.id for c, _ in found]), lesions.captures.tolist()
        ),
        hospitals=each([case.site for case, _ in found]),
        tiles=[tile for _, visit in found for tile in visit.tiles],
        holds_phantom=any(visit.holds_phantom for _, visit in found),
    )


def _visit(case: Case) -> _Visit:
    study = case.study()
    capture = read_capture(study)
    if capture.missing_tiles or not capture.entries:
        raise InputError("its study is not a whole total-body capture")
    tiles: list[TileSource] = [
        e if e.tile and not _problem_with(e) else None for e in capture.entries
    ]
    return _Visit(capture.lesions, tiles, study.patient.id, study.holds_phantom)
