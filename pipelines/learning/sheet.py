"""Reads a sheet of study folders, or of images and masks, and measures its cases once."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipelines.answers import Declined, Ready, Waiting
from pipelines.errors import InputError
from pipelines.identity import VERSION
from pipelines.learning.trainer import Task, Unusable
from pipelines.parallel import map_cores
from pipelines.tables import Table, normal_word, read_table

if TYPE_CHECKING:
    from pipelines.imaging.classify.overrides import KindOverride
    from pipelines.imaging.study import Instance, Study

R = TypeVar("R")
Arrays = dict[str, NDArray[Any]]

FOLDER_COLUMNS = ("study", "folder", "study_folder", "path")
LABEL_COLUMNS = ("label", "target", "diagnosis", "class", "outcome")
SITE_COLUMNS = ("site", "centre", "center", "institution", "hospital")
ID_COLUMNS = ("patient_id", "patient", "id", "case_id", "case", "subject")
_MASK_COLUMNS = ("Mask", "Label", "Label_channel", "Segment", "Segment_name")


@dataclass(frozen=True)
class Sheet:
    """A table, with the header's names for the columns that the commands know."""

    table: Table
    folder: str | None
    label: str | None
    site: str | None
    id: str | None
    series_kinds: Sequence[KindOverride] = ()

    @property
    def image(self) -> str | None:
        """The column of images, in a sheet of images and masks with no study folders."""
        return self.table.find("Image") if self.table.find("Mask") and not self.folder else None

    def labels(self, meanings: Mapping[str, R]) -> list[R]:
        if self.label is None:
            raise InputError(f"{self.table.path.name} has no 'label' column; name it with --label")
        return self.table.choices(self.label, meanings)

    def sites(self) -> list[str]:
        """Empty names without the column."""
        names = self.table.text(self.site, required=True) if self.site else [""] * len(self.table)
        return one_spelling(names)

    def ids(self) -> list[str]:
        """Empty ids without the column."""
        return self.table.text(self.id, required=True) if self.id else [""] * len(self.table)

    def lesions(self) -> list[str]:
        """The label of each row's outline; empty where its study has only one."""
        column = None if self.image else self.table.find("lesion", "region", "roi")
        return self.table.text(column) if column else [""] * len(self.table)

    def cases(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        apart_by: Sequence[str] = (),
        images: Callable[[int], Study] | None = None,
    ) -> list[Case]:
        """`labels` maps each accepted spelling to its class; None reads no label.

        Rows may share a folder only if they differ in `apart_by`, such as a lesion's name. `images`
        makes a study of a row of an Image and Mask sheet, as `batch.studies.ImageSheet` does.
        """
        table, what = self.table, "folder"
        if self.image and not images:
            raise InputError(
                f"This pipeline needs more than one image and a mask, so {table.path.name} must "
                "name DICOM folders in a 'study' column"
            )
        column = self.folder or self.image or table.require(*FOLDER_COLUMNS)
        if self.image:
            picks = filter(None, map(table.find, _MASK_COLUMNS))
            cells = [table.text(name) for name in picks if name != self.label]
            apart_by, what = list(map("\0".join, zip(*cells, strict=True))), "image and mask"
        else:
            apart_by = list(map(normal_word, apart_by))
        folders, first_rows = table.paths(column), dict[tuple[Path, str], int]()
        for row, folder in enumerate(folders):
            key = folder.resolve(), apart_by[row] if apart_by else ""
            if (first := first_rows.setdefault(key, row)) != row:
                raise table.error(row, column, f"the same {what} as line {table.lines[first]}")
        classes = self.labels(labels) if labels else [""] * len(table)
        rows = zip(table.lines.tolist(), folders, classes, self.sites(), self.ids(), strict=True)
        return [
            Case(row, *fields, self.series_kinds, partial(images, row) if images else None)
            for row, fields in enumerate(rows)
        ]


@dataclass(frozen=True)
class Case:
    """One row of a sheet of study folders, or of images and masks."""

    row: int
    """Indexes the sheet's table, for a pipeline's other columns."""
    line: int
    folder: Path
    label: str
    site: str
    id: str
    series_kinds: Sequence[KindOverride] = ()
    from_files: Callable[[], Study] | None = None
    """Makes the study of an image and a mask. `folder` is then the image."""

    def studies(self) -> list[Study]:
        """At least one, and none with a conflict such as mixed patients."""
        from pipelines.imaging.reading import read_studies

        if self.from_files:
            return [self.from_files()]
        if not self.folder.exists():
            raise InputError("its folder does not exist")
        studies = read_studies([self.folder], overrides=self.series_kinds)
        if conflict := next((study.conflict for study in studies if study.conflict), None):
            raise InputError(conflict)
        return studies

    def study(self) -> Study:
        if len(studies := self.studies()) > 1:
            raise InputError(f"its folder holds {len(studies)} studies, not one")
        return studies[0]


def read_sheet(task: Task[Any]) -> Sheet:
    """Read `task.data`. A column named on the command line must exist."""
    named = [name for name in (task.label, task.site, task.id) if name]
    usual = (*FOLDER_COLUMNS, *LABEL_COLUMNS, *SITE_COLUMNS, *ID_COLUMNS, "Image", "Mask")
    table = read_table(task.data, expect=(*named, *usual))

    def column(given: str | None, names: tuple[str, ...]) -> str | None:
        return table.require(given) if given else table.find(*names)

    labels = list(filter(None, map(table.find, LABEL_COLUMNS)))
    if len(labels) > 1 and table.find("Mask") and _holds_mask_values(table):
        labels.remove(table.require("label"))
    is_plain = {*labels} & {table.find("label"), table.find("target")}
    if not task.label and len(labels) > 1 and not is_plain:
        raise InputError(f"{' and '.join(labels)} could each be the label; choose with --label")
    return Sheet(
        table,
        table.find(*FOLDER_COLUMNS),
        column(task.label, tuple(labels)),
        column(task.site, SITE_COLUMNS),
        column(task.id, ID_COLUMNS),
        task.series_kinds,
    )


def _holds_mask_values(table: Table) -> bool:
    """In PyRadiomics' tables, Label is the structure's value in the mask, and no diagnosis."""
    cells = table.text(column) if (column := table.find("label")) else ["none"]
    return all(not cell or (cell.isdecimal() and int(cell[:9]) > 0) for cell in cells)


def one_spelling(names: Iterable[str]) -> list[str]:
    """Spell each name as it was first spelt, whatever its later case and punctuation."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(normal_word(name), name) for name in names]


def require_ready(selection: Ready[R] | Waiting | Declined) -> Ready[R]:
    """Raise `InputError` where the service would wait or decline, with the same reason."""
    if not isinstance(selection, Ready):
        raise InputError(selection.reason)
    return selection


def lesion_index(labels: Sequence[str], wanted: str) -> int:
    """Which of a study's lesions a row means, given its entry in `Sheet.lesions`."""
    matches = [
        at for at, label in enumerate(labels) if normal_word(wanted) in ("", normal_word(label))
    ]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} of its lesions match; give one's label in a 'lesion' column"
        )
    return matches[0]


def measure_cases(
    measure: Callable[[Case], R],
    cases: Sequence[Case],
    task: Task[Any],
    *,
    stage: str = "Measuring studies",
    threads: bool = False,
) -> list[R]:
    """Run `measure` on every core. A case that raises `InputError` goes to `task.left_out`."""

    def attempt(case: Case) -> R | Unusable:
        try:
            return measure(case)
        except InputError as error:
            return Unusable(case.line, str(error))

    results = map_cores(attempt, cases, stage=stage, progress=task.progress, threads=threads)
    for result in results:
        if isinstance(result, Unusable):
            task.left_out(result)
    return [result for result in results if not isinstance(result, Unusable)]


def cached(
    folder: Path | None,
    instances: Iterable[Instance],
    recipe: object,
    compute: Callable[[], Arrays],
) -> Arrays:
    """Call `compute`, or load its earlier result for the same files' content and JSON `recipe`."""
    if folder is None:
        return compute()
    key = hashlib.sha256(json.dumps([VERSION, recipe], sort_keys=True, default=str).encode())
    for instance in sorted(instances, key=lambda one: one.sop_uid):
        # What is no DICOM object has a UID that derives from its content.
        is_dicom = instance.sop_class_uid or instance.pixels
        key.update(instance.path.read_bytes() if is_dicom else instance.sop_uid.encode())
    path = folder / f"{key.hexdigest()}.npz"
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        arrays = compute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{os.getpid()}-{id(arrays)}.npz")
    unfinished.touch(mode=0o600)
    np.savez(unfinished, allow_pickle=False, **arrays)
    unfinished.replace(path)
    return arrays
