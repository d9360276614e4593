"""The features of each row of a table of cases, laid out as for PyRadiomics' batch mode."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pipelines.batch.image_files import beside, is_image_file, read_image, read_label
from pipelines.batch.picking import Pick, StructureQuery
from pipelines.errors import InputError
from pipelines.imaging.grid import Mask, Volume
from pipelines.parallel import thread_count
from pipelines.tables import PHANTOM_COLUMN, Table, normal_word, read_table, write_table
from pipelines.texture.names import FEATURE_NAMES
from pipelines.texture.radiomics import extract_features

PROBLEM_COLUMN = "coread_problem"
"""Why a row has no features."""


@dataclass(frozen=True)
class CaseFeatures:
    """The features of one row of the table, or why it has none."""

    line: int
    """Of the row in the table of cases."""
    features: dict[str, float]
    problem: str = ""
    is_phantom: bool = False
    label_unused: bool = False
    """Whether its Label was taken for a diagnosis, and picked nothing."""


def write_features(cases: Path, out: Path, report: Callable[[CaseFeatures], None]) -> None:
    """Write each row's own cells and then its features, and `report` it as it is finished."""
    table = read_table(cases, expect=("Image", "Mask"))
    extractor = _Extractor(table)
    added = (PHANTOM_COLUMN, PROBLEM_COLUMN, *FEATURE_NAMES)
    replaced = set(map(table.find, added))
    kept = [index for index, name in enumerate(table.columns) if name not in replaced]
    marked = table.phantom_rows()
    pool = ThreadPoolExecutor(thread_count())

    def rows() -> Iterator[list[object]]:
        for row, outcome in enumerate(pool.map(extractor.outcome, range(len(table)))):
            report(outcome)
            status = outcome.is_phantom or marked[row], outcome.problem
            yield [*table.cells[row, kept], *status, *map(outcome.features.get, FEATURE_NAMES)]

    try:
        write_table(out, [*(table.columns[index] for index in kept), *added], rows())
    finally:
        pool.shutdown(cancel_futures=True)


class _Extractor:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._files = table.require("Image"), table.require("Mask")
        self._label = table.find("Label")
        cells = table.text(self._label) if self._label else []
        self._may_be_diagnosis = any(cell and not _as_number(cell) for cell in cells)
        self._channel = table.find("Label_channel")
        self._segment = table.find("Segment", "Segment_name")
        # Rows that follow one another often name several lesions of one image.
        self._read_image = lru_cache(maxsize=2)(read_image)

    def outcome(self, index: int) -> CaseFeatures:
        row, line = self._table.take([index]), int(self._table.lines[index])
        try:
            volume, mask, picked, is_phantom = self._load(row)
            features = extract_features(volume, mask)
            return CaseFeatures(
                line, features, is_phantom=is_phantom, label_unused=picked.label_unused
            )
        except InputError as error:
            return CaseFeatures(line, {}, str(error))
        except OSError as error:
            return CaseFeatures(line, {}, f"a file cannot be read: {error.strerror}")

    def _load(self, row: Table) -> tuple[Volume, Mask, Pick, bool]:
        image, mask = (row.paths(column)[0] for column in self._files)
        for role, path in (("image", image), ("mask", mask)):
            if not path.exists():
                raise InputError(f"the {role} does not exist; paths start from the table's folder")
        query = self._query(row)
        if is_image_file(image):
            if not is_image_file(mask):
                raise InputError("the mask of an image file must be NIfTI, NRRD or MetaImage too")
            drawn, picked = read_label(mask, query)
            volume, is_phantom = self._read_image(image), False
        else:
            from pipelines.batch.dicom_cases import load_outlined_series, load_series

            if not is_image_file(mask):
                return load_outlined_series(image, mask, query)
            drawn, picked = read_label(mask, query)
            volume, is_phantom = load_series(image)
        return volume, beside(drawn, volume.grid), picked, is_phantom

    def _query(self, row: Table) -> StructureQuery:
        segment, label = (row.text(at)[0] if at else "" for at in (self._segment, self._label))
        return StructureQuery(
            segment=segment,
            label=label,
            number=None if _as_number(label) is None else _whole_number(row, self._label),
            may_be_diagnosis=self._may_be_diagnosis,
            channel=_whole_number(row, self._channel),
        )


def _as_number(cell: str) -> float | None:
    """None for a word."""
    word = normal_word(cell)
    return float(word) if re.fullmatch(r"-?\d+(\.\d+)?", word) else None


def _whole_number(row: Table, column: str | None) -> int | None:
    if column is None or not row.text(column)[0]:
        return None
    (number,) = row.numbers(column)
    if number < 0 or number % 1:
        raise row.error(0, column, f"{number:g} is not a whole number from 0 up")
    return int(number)
