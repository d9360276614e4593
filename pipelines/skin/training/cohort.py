"""Labelled lesions to learn from: a table's rows, or the captures that a sheet names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats, Indices, Pixels
from pipelines.errors import InputError
from pipelines.learning import Bundle, Cohort, Example, Task, Unusable
from pipelines.learning.sheet import (
    FOLDER_COLUMNS,
    LABEL_COLUMNS,
    SITE_COLUMNS,
    Case,
    measure_cases,
    one_spelling,
    read_sheet,
)
from pipelines.learning.splits import patient_groups
from pipelines.skin.capture import CapturedLesion, read_capture, read_tile_of
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.context import MIN_LESIONS
from pipelines.skin.table import ID_COLUMNS, lesions_of, patient_ids, read_lesion_table
from pipelines.skin.tiles import TilePath, find_tiles, read_tile
from pipelines.skin.training.seen_tiles import SEEN_TILES, id_digests
from pipelines.skin.vocabulary import MEASURES, SMALLEST_MM
from pipelines.tables import YES_NO, Table

_LABELS = YES_NO | {"malignant": True, "benign": False}
_DIAGNOSIS_COLUMNS = ("iddx_full", "iddx_3", "diagnosis")
_BLOCK_TILES = 1024
_MAX_CANCERS_IF_WHOLE = 0.08

CLASSES = ("malignant", "benign")
TileSource = TilePath | CapturedLesion | None


@dataclass(frozen=True, kw_only=True, eq=False)
class SkinCohort(Cohort):
    """Lesions with their measurements and tiles. The sites are hospitals."""

    lesions: Lesions
    is_melanoma: Flags
    tiles: list[TileSource]

    def take(self, rows: Indices | Flags) -> Self:
        return replace(super().take(rows), lesions=self.lesions.take(rows))

    def features(self) -> tuple[Indices, dict[str, NDArray[Any]]]:
        """The scanner's measurements, under SLICE-3D's names."""
        lesions = self.lesions
        if np.isnan(lesions.measures).all():
            return super().features()
        names = (measure.columns[0] for measure in MEASURES)
        measures = dict(zip(names, lesions.measures.T, strict=True))
        return np.arange(len(self)), {"age_approx": lesions.age_years, **measures}

    def measurements(self) -> Floats:
        return self.lesions.measures

    def seen_by(self, bundle: Bundle) -> Flags:
        tiles = bundle.arrays.get(SEEN_TILES, ())
        return super().seen_by(bundle) | np.isin(id_digests(self.lesions.ids.tolist()), tiles)

    @cached_property
    def truth(self) -> Flags:
        return self.is_positive

    @cached_property
    def is_named(self) -> Flags:
        """A lesion that names no patient is split as if it were one, but not counted as one."""
        return np.asarray((self.ids != "").any(axis=1))

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients[self.used & self.is_named]))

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

    def thinned(self, rows: Indices, most_benign: int, *, seed: int) -> Indices:
        """Every cancer among `rows`, and a random sample of the others."""
        benign = np.random.default_rng(seed).permutation(rows[~self.truth[rows]])[:most_benign]
        return np.union1d(rows[self.truth[rows]], benign)

    def pixels(self, rows: Indices) -> Pixels:
        return np.stack([read_source(self.tiles[row]) for row in rows])

    def pixel_blocks(self, rows: Indices) -> Iterator[Pixels]:
        return (
            self.pixels(rows[at : at + _BLOCK_TILES]) for at in range(0, len(rows), _BLOCK_TILES)
        )


def read_source(source: TileSource) -> Pixels:
    """Read a tile's pixels from its file or its capture."""
    assert source is not None
    return read_tile_of(source) if isinstance(source, CapturedLesion) else read_tile(source)


def tile_paths(lesions: Lesions, folder: Path | None) -> list[TileSource]:
    """Find each lesion's tile by its id, or None."""
    found = find_tiles([folder] if folder else [])
    paths: list[TileSource] = [found.get(lesion.casefold()) for lesion in lesions.ids.tolist()]
    if folder and not any(paths):
        raise InputError(f"No picture in {folder.name} is named by a lesion's id")
    return paths


def read_cohort(task: Task[Any]) -> SkinCohort:
    """Read the lesions, and every tile once, to report a bad one before hours of training."""
    table = read_lesion_table(task.data, task.label, task.id, *FOLDER_COLUMNS, *LABEL_COLUMNS)
    is_sheet = table.find(*FOLDER_COLUMNS) and not table.find(ID_COLUMNS[0], *MEASURES[0].columns)
    cohort = _from_captures(task) if is_sheet else _from_table(table, task)
    return replace(cohort, used=cohort.large_enough & (cohort.tiled | cohort.lesions.is_measured))


def _from_table(table: Table, task: Task[Any]) -> SkinCohort:
    label = table.require(*([task.label] if task.label else LABEL_COLUMNS))
    truth = np.array(table.choices(label, _LABELS))
    # Both, in case `--id` names the lesion rather than the patient.
    usual, named = patient_ids(table), patient_ids(table, task.id)
    # Some anonymisers give every patient the same id.
    patients = usual if len(set(usual)) > 1 else named
    lesions = lesions_of(table, patients)
    diagnosis = table.find(*_DIAGNOSIS_COLUMNS)
    diagnoses = table.text(diagnosis) if diagnosis else [""] * len(table)
    site = table.require(task.site) if task.site else table.find("attribution", *SITE_COLUMNS)
    hospitals = table.text(site) if site else [""] * len(table)

    tiles = tile_paths(lesions, task.tiles)
    for row, (path, is_measured) in enumerate(zip(tiles, lesions.is_measured, strict=True)):
        if problem := _problem_with(path):
            task.left_out(Unusable(int(table.lines[row]), "its tile cannot be used", problem))
            tiles[row] = None
        elif not (path or is_measured):
            task.left_out(Unusable(int(table.lines[row]), "it has no tile or measurements"))
    if not any(tiles) and not lesions.is_measured.any():
        raise InputError(f"{table.path.name} lacks the scanner's measurements; give --tiles")
    return SkinCohort(
        classes=CLASSES,
        rows=np.arange(len(table)),
        lines=table.lines,
        labels=np.where(truth, *CLASSES),
        sites=np.array(one_spelling(hospitals)),
        patients=patient_groups(patients, named),
        ids=np.array(patients)[:, None],
        is_phantom=table.phantom_rows(),
        holds_phantom=bool(table.phantom_rows().any()),
        used=np.ones(len(table), bool),
        names=(),
        values=np.empty((len(table), 0)),
        lesions=lesions,
        is_melanoma=truth & ["melanoma" in words.lower() for words in diagnoses],
        tiles=tiles,
    )


def _problem_with(tile: TileSource) -> str:
    try:
        if tile:
            read_source(tile)
    except InputError as error:
        return str(error)
    return ""


def _from_captures(task: Task[Any]) -> SkinCohort:
    sheet = read_sheet(task)
    table = sheet.table
    label = sheet.label or table.require("label")
    found = measure_cases(_capture, sheet.cases(), task, stage="Reading captures")
    if not found:
        raise InputError(f"No folder in {table.path.name} holds a usable capture")

    def listed(column: str | None) -> Flags:
        """Each cell names a capture's lesions of that kind, or says `none`."""
        cells = table.text(column, required=column == label) if column else [""] * len(table)
        parts = []
        for one in found:
            names = set(re.split(r"[\s,;]+", cells[one.row].casefold())) - {"", "none"}
            ids = np.char.lower(one.data[0].ids)
            if unknown := sorted(names - set(ids.tolist())):
                problem = f"the capture has no lesion {unknown[0]!r:.40}; list lesions, or say none"
                raise table.error(one.row, column or label, problem)
            parts.append(np.isin(ids, list(names)))
        return np.concatenate(parts)

    if len({one.study_uid for one in found}) < len(found):
        raise InputError(f"Two folders in {table.path.name} hold the same capture")
    melanoma = listed(table.find("melanoma"))
    labels = iter(np.where(listed(label) | melanoma, *CLASSES).tolist())
    examples = [one.holding(tile, next(labels)) for one in found for tile in one.data[1]]
    return SkinCohort.of(
        sheet,
        examples,
        CLASSES,
        lesions=Lesions.joined([one.data[0] for one in found]),
        is_melanoma=melanoma,
        tiles=[one.data for one in examples],
    )


def _capture(case: Case) -> Example[tuple[Lesions, list[TileSource]]]:
    study = case.study()
    capture = read_capture(study)
    if capture.missing_tiles or not capture.entries:
        raise InputError("its study is not a whole total-body capture")
    tiles: list[TileSource] = [
        e if e.tile and not _problem_with(e) else None for e in capture.entries
    ]
    return Example.of(case, (capture.lesions, tiles), study)
