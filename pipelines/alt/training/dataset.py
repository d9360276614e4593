"""The cases that ALT's commands work on, from a feature table or a sheet of study folders."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.alt.outcomes import OUTCOMES
from pipelines.alt.training.options import AltOptions
from pipelines.errors import InputError
from pipelines.learning import cohort as sheets
from pipelines.learning.bart.forest import Floats
from pipelines.learning.splits import Rows, patient_groups
from pipelines.learning.trainer import Task, Unusable
from pipelines.tables import PHANTOM_COLUMN, Table
from pipelines.texture.names import FEATURE_NAMES

LABELS: dict[str, bool | None] = {word: kind == "ALT" for word, kind in OUTCOMES.items()}
LABELS[""] = None
ONE_SITE = "training site"
"""The site of every case where the sheet names none."""

_READER_SCORES = {**{str(score): float(score) for score in range(1, 6)}, "": np.nan}
_READER_COLUMNS = ("reader", "reader_score")
_VOLUME = re.compile(r"(?i)(.*shape_(Voxel|Mesh)Volume|.*sf_volume_2\.5D|volume([ _]\w+)?)")
_RADIOMIC = re.compile(r"(?i)_(shape|firstorder|gl[a-z]+m)_")
_NO_FEATURE = re.compile(r"(?i)|(diagnostics_|coread_|unnamed|accession).*|index|row|fold")
_ID = re.compile(r"(?i)(?!.*_glcm_)(.*[ _]u?id|mrn|name|image)")


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort:
    """Every array has a row for each usable case."""

    names: tuple[str, ...]
    values: Floats
    rows: Rows
    """In the sheet."""
    is_alt: NDArray[np.bool_]
    sites: NDArray[np.str_]
    reader: Floats
    """NaN without a score."""
    ids: NDArray[np.str_]
    """(cases, kinds): each of the sheet's ids, and the images' patient id."""
    is_phantom: NDArray[np.bool_]
    holds_phantom: bool
    """Whether any case is marked, if only in part."""
    volume: Floats | None
    """In any unit."""
    grown: Floats | None = None
    """Like `values`, from grown outlines; NaN where growing gave nothing to classify."""
    scanners: NDArray[np.str_] | None = None
    """None for a feature table."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: ArrayLike) -> Cohort:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        index: NDArray[Any] = np.asarray(rows)
        arrays: dict[str, Any] = {
            name: part[index] for name, part in parts.items() if isinstance(part, np.ndarray)
        }
        return replace(self, **arrays)

    @property
    def groups(self) -> Rows:
        return patient_groups(*self.ids.T.tolist())

    @property
    def class_counts(self) -> dict[str, int]:
        return {"ALT": int(self.is_alt.sum()), "lipoma": int((~self.is_alt).sum())}


@dataclass(frozen=True, eq=False)
class Listing:
    """What the sheet itself says of each of its rows."""

    sheet: sheets.Sheet
    labels: list[bool | None]
    reader: Floats

    @classmethod
    def read(cls, task: Task[AltOptions], *, labelled: bool) -> Listing:
        sheet = sheets.read_sheet(task)
        table, named = sheet.table, task.options.reader
        if not labelled:
            return cls(sheet, [False] * len(table), np.full(len(table), np.nan))
        column = table.require(named) if named else table.find(*_READER_COLUMNS)
        reader = table.choices(column, _READER_SCORES) if column else [np.nan] * len(table)
        return cls(sheet, sheet.labels(LABELS), np.array(reader))

    @property
    def holds_studies(self) -> bool:
        """A feature table may keep a column of folders too, but it has columns of features."""
        return bool(self.sheet.folder) and not any(map(_RADIOMIC.search, self.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sheet.table.columns

    def id_column(self, named: str | None) -> str | None:
        """What best tells the rows apart: a case's id rather than its patient's."""
        sheet = self.sheet
        own = sheet.id if named else sheet.table.find("id", "case_id", "case", "lesion_id")
        return own or sheet.id or sheet.folder or next(filter(_ID.fullmatch, self.columns), None)

    def labelled_rows(self, task: Task[AltOptions]) -> list[int]:
        for label, line in zip(self.labels, self.sheet.table.lines.tolist(), strict=True):
            if label is None:
                task.left_out(Unusable(line, "it has no label"))
        return [row for row, label in enumerate(self.labels) if label is not None]

    def cohort(
        self, rows: Sequence[int], *, patient_ids: Sequence[str] = (), **measured: Any
    ) -> Cohort:
        if not rows:
            raise InputError(f"{self.sheet.table.path.name} has no usable case")
        index, table = np.array(rows), self.sheet.table
        # Any id that two rows share makes them one patient, whichever column --id names.
        others = filter(None, map(table.find, sheets.ID_COLUMNS))
        ids = [np.array(column)[index] for column in (self.sheet.ids(), *map(table.text, others))]
        # Some anonymisers give every patient the same id.
        if patient_ids and not (self.sheet.id and len(set(patient_ids)) == 1):
            ids.append(np.array(patient_ids))
        return Cohort(
            rows=index,
            is_alt=np.array([bool(self.labels[row]) for row in rows]),
            sites=np.array([site or ONE_SITE for site in self.sheet.sites()])[index],
            reader=self.reader[index],
            ids=np.column_stack(ids),
            **measured,
        )


def table_cohort(
    listing: Listing, task: Task[AltOptions], names: Sequence[str] | None = None
) -> Cohort:
    """`names` are the columns that a model needs; None takes every feature of the table."""
    table = listing.sheet.table
    names = names or _feature_columns(listing, task)
    values = table.matrix(names, missing_ok=True)
    rows = []
    for row in listing.labelled_rows(task):
        if len(missing := np.flatnonzero(np.isnan(values[row]))):
            more = f" and {len(missing) - 1} more" * (len(missing) > 1)
            reason = f"it has no value for {names[missing[0]]}{more}"
            task.left_out(Unusable(int(table.lines[row]), reason))
        else:
            rows.append(row)
    column = _volume_column(table, task.options.volume, names)
    return listing.cohort(
        rows,
        names=tuple(names),
        values=values[rows],
        is_phantom=(marks := table.phantom_rows()[rows]),
        holds_phantom=bool(marks.any()),
        volume=table.take(rows).numbers(column) if column and rows else None,
    )


def _feature_columns(listing: Listing, task: Task[AltOptions]) -> Sequence[str]:
    sheet, table = listing.sheet, listing.sheet.table
    if all(map(table.find, FEATURE_NAMES)):
        return FEATURE_NAMES
    usual = (*sheets.LABEL_COLUMNS, *sheets.ID_COLUMNS, *sheets.SITE_COLUMNS, *_READER_COLUMNS)
    named = (sheet.label, sheet.site, sheet.id, sheet.folder, task.options.reader, PHANTOM_COLUMN)
    others = {table.find(name) for name in (*usual, *named) if name}
    others |= {name for name in table.columns if _NO_FEATURE.fullmatch(name) or _ID.fullmatch(name)}
    names = [name for name in table.columns if name not in others and table.is_numeric(name)]
    if not names:
        raise InputError(f"{table.path.name} has neither a 'study' column nor columns of numbers")
    return names


def _volume_column(table: Table, named: str | None, names: Sequence[str]) -> str | None:
    if named:
        return table.require(named)
    return min(filter(_VOLUME.fullmatch, names), key=lambda name: "Mesh" in name, default=None)
