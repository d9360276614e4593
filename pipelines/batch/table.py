"""The features of each row of a table of cases, laid out as for PyRadiomics' batch mode."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pipelines.batch.cases import CaseTable
from pipelines.batch.image_files import read_image
from pipelines.batch.recipe import Recipe
from pipelines.errors import InputError
from pipelines.parallel import thread_count
from pipelines.tables import PHANTOM_COLUMN, Table, read_table, write_table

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


def write_features(
    cases: Path, out: Path, recipe: Recipe, report: Callable[[CaseFeatures], None]
) -> None:
    """Write each row's own cells and then its features, and `report` it as it is finished."""
    table = read_table(cases, expect=("Image", "Mask"))
    extractor = _Extractor(table, recipe)
    names, record = recipe.parameters.feature_names, recipe.record
    added = (PHANTOM_COLUMN, PROBLEM_COLUMN, *record, *names)
    replaced = set(map(table.find, added))
    kept = [index for index, name in enumerate(table.columns) if name not in replaced]
    marked = table.phantom_rows()
    pool = ThreadPoolExecutor(thread_count())

    def rows() -> Iterator[list[object]]:
        for row, outcome in enumerate(pool.map(extractor.outcome, range(len(table)))):
            report(outcome)
            status = outcome.is_phantom or marked[row], outcome.problem, *record.values()
            yield [*table.cells[row, kept], *status, *map(outcome.features.get, names)]

    try:
        write_table(out, [*(table.columns[index] for index in kept), *added], rows())
    finally:
        pool.shutdown(cancel_futures=True)


class _Extractor:
    def __init__(self, table: Table, recipe: Recipe) -> None:
        self._cases, self._recipe = CaseTable(table, complete=recipe.query), recipe
        # Rows that follow one another often name several lesions of one image.
        self._read_image = lru_cache(maxsize=2)(read_image)

    def outcome(self, index: int) -> CaseFeatures:
        line = int(self._cases.table.lines[index])
        try:
            case = self._cases.load(index, self._read_image)
            features = self._recipe.measure(case)
            return CaseFeatures(
                line, features, is_phantom=case.is_phantom, label_unused=case.picked.label_unused
            )
        except InputError as error:
            return CaseFeatures(line, {}, str(error))
        except OSError as error:
            return CaseFeatures(line, {}, f"a file cannot be read: {error.strerror}")
