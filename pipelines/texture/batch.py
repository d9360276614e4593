"""The features of each row of a table of cases, laid out as for PyRadiomics' batch mode."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pipelines.errors import InputError
from pipelines.imaging.grid import Mask, Volume
from pipelines.imaging.threads import thread_count
from pipelines.tables import PHANTOM_COLUMN, Table, read_table, write_table
from pipelines.texture.image_files import is_image_file, read_image, read_label
from pipelines.texture.names import FEATURE_NAMES
from pipelines.texture.radiomics import extract_features

PROBLEM_COLUMN = "coread_problem"
"""Why a row has no features."""


@dataclass(frozen=True)
class Outcome:
    line: int
    """Of the row in the table of cases."""
    features: dict[str, float]
    problem: str = ""
    is_phantom: bool = False


def write_features(cases: Path, out: Path, report: Callable[[Outcome], None]) -> None:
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
        self._label = _mask_label_column(table)
        self._channel = table.find("Label_channel")
        self._segment = table.find("Segment")
        # Rows that follow one another often name several lesions of one image.
        self._read_image = lru_cache(maxsize=2)(read_image)

    def outcome(self, index: int) -> Outcome:
        row, line = self._table.take([index]), int(self._table.lines[index])
        try:
            volume, mask, is_phantom = self._load(row)
            return Outcome(line, extract_features(volume, mask), is_phantom=is_phantom)
        except InputError as error:
            return Outcome(line, {}, str(error))
        except OSError as error:
            return Outcome(line, {}, f"a file cannot be read: {error.strerror}")

    def _load(self, row: Table) -> tuple[Volume, Mask, bool]:
        image, mask = (row.paths(column)[0] for column in self._files)
        for role, path in (("image", image), ("mask", mask)):
            if not path.exists():
                raise InputError(f"the {role} does not exist; paths start from the table's folder")
        drawn = None
        if is_image_file(mask):
            label, channel = (_whole_number(row, name) for name in (self._label, self._channel))
            drawn = read_label(mask, label, channel or 0)
        if not is_image_file(image):
            from pipelines.texture.dicom_cases import load_dicom_case

            name = row.text(self._segment)[0] if self._segment else ""
            return load_dicom_case(image, drawn or mask, name)
        if drawn is None:
            raise InputError("the mask of an image file must be NIfTI, NRRD or MetaImage too")
        return self._read_image(image), drawn, False


def _mask_label_column(table: Table) -> str | None:
    """`Label` picks a value of the mask, unless it holds words or a 0: then it is a diagnosis."""
    column = table.find("Label")
    if column and table.is_numeric(column) and not {"0", "0.0", "0,0"} & set(table.text(column)):
        return column
    return None


def _whole_number(row: Table, column: str | None) -> int | None:
    if column is None or not row.text(column)[0]:
        return None
    (number,) = row.numbers(column)
    if number < 0 or number % 1:
        raise row.error(0, column, f"{number:g} is not a whole number from 0 up")
    return int(number)
