"""The cases that ALT's commands work on, from a feature table or a sheet of studies or images."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.alt.outcomes import OUTCOMES
from pipelines.alt.training.making import Making
from pipelines.alt.training.options import AltOptions
from pipelines.arrays import Floats, Indices
from pipelines.errors import InputError
from pipelines.learning import sheet as sheets
from pipelines.learning.cohort import Cohort, Example, table_examples
from pipelines.learning.trainer import Task, Unusable
from pipelines.tables import PHANTOM_COLUMN, Table
from pipelines.texture.names import FEATURE_NAMES

CLASSES = ("ALT", "lipoma")
ONE_SITE = "training site"
"""The site of every case where the sheet names none."""

_READER_SCORES = {**{str(score): float(score) for score in range(1, 6)}, "": np.nan}
_READER_COLUMNS = ("reader", "reader_score")
_VOLUME = re.compile(r"(?i)(.*shape_(Voxel|Mesh)Volume|.*sf_volume_2\.5D|volume([ _]\w+)?)")
_RADIOMIC = re.compile(r"(?i)_(shape(2D)?|firstorder|gl[a-z]+m|ngtdm)_")
_NO_FEATURE = re.compile(r"(?i)|(diagnostics_|coread_|unnamed|accession).*|index|row|fold")
_ID = re.compile(r"(?i)(?!.*_glcm_)(.*[ _]u?id|mrn|name|image)")


@dataclass(frozen=True, kw_only=True, eq=False)
class AltCohort(Cohort):
    """Lesions with their features, and what the models are compared with."""

    reader: Floats
    """NaN without a score."""
    volume: Floats | None
    """In any unit."""
    grown: Floats | None = None
    """Like `values`, from grown outlines; NaN where growing gave nothing to classify."""
    scanners: NDArray[np.str_] | None = None
    """None for a feature table."""
    making: Making

    def features(self) -> tuple[Indices, dict[str, NDArray[Any]]]:
        """With what `train` needs to know of them, and the reader's scores."""
        cases, features = super().features()
        known = {name: np.full(len(self), value) for name, value in self.making.columns.items()}
        if not np.isnan(self.reader).all():
            known[_READER_COLUMNS[0]] = np.array(
                [f"{n:g}" * (n == n) for n in self.reader.tolist()]
            )
        return cases, known | features


@dataclass(frozen=True, eq=False)
class Listing:
    """What the sheet itself says of each of its rows."""

    sheet: sheets.Sheet
    labels: list[str]
    reader: Floats

    @classmethod
    def read(cls, task: Task[AltOptions], *, labelled: bool) -> Listing:
        sheet = sheets.read_sheet(task)
        table, named = sheet.table, task.options.reader
        if not labelled:
            return cls(sheet, ["unlabelled"] * len(table), np.full(len(table), np.nan))
        column = table.require(named) if named else table.find(*_READER_COLUMNS)
        reader = table.choices(column, _READER_SCORES) if column else [np.nan] * len(table)
        return cls(sheet, sheet.labels({**OUTCOMES, "": ""}), np.array(reader))

    @property
    def holds_studies(self) -> bool:
        """A feature table may keep its paths too, but it has columns of features."""
        return bool(self.sheet.folder or self.sheet.image) and not any(
            map(_RADIOMIC.search, self.columns)
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sheet.table.columns

    def id_column(self, named: str | None) -> str | None:
        """What best tells the rows apart: a case's id rather than its patient's."""
        sheet = self.sheet
        own = sheet.id if named else sheet.table.find("id", "case_id", "case", "lesion_id")
        return (
            own
            or sheet.id
            or sheet.folder
            or sheet.image
            or next(filter(_ID.fullmatch, self.columns), None)
        )

    def labelled_rows(self, task: Task[AltOptions]) -> list[int]:
        for label, line in zip(self.labels, self.sheet.table.lines.tolist(), strict=True):
            if not label:
                task.left_out(Unusable(line, "it has no label"))
        return [row for row, label in enumerate(self.labels) if label]

    def cohort(
        self, examples: Sequence[Example[Any]], names: Sequence[str], **columns: Any
    ) -> AltCohort:
        if not (rows := [one.row for one in examples]):
            raise InputError(f"{self.sheet.table.path.name} has no usable case")
        sites = np.array([site or ONE_SITE for site in self.sheet.sites()])[rows]
        return AltCohort.of(
            self.sheet, examples, CLASSES, names, sites=sites, reader=self.reader[rows], **columns
        )


def table_cohort(
    listing: Listing, task: Task[AltOptions], names: Sequence[str] | None = None
) -> AltCohort:
    """Read the cases of a feature table: the columns `names`, or else every feature."""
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
    volume = table.take(rows).numbers(column) if column and rows else None
    used = table.take(np.array(rows, int))
    making = Making.of(used, names, declared_corrected=task.options.bias_corrected)
    examples = table_examples(table, listing.labels, values, rows)
    return listing.cohort(examples, names, volume=volume, making=making)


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
        raise InputError(
            f"{table.path.name} has neither a 'study' column nor columns of numbers, nor Image "
            "and Mask"
        )
    return names


def _volume_column(table: Table, named: str | None, names: Sequence[str]) -> str | None:
    if named:
        return table.require(named)
    return min(filter(_VOLUME.fullmatch, names), key=lambda name: "Mesh" in name, default=None)
