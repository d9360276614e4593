"""Reads and writes CSV tables as people really save them. Cells stay text until asked for."""

from __future__ import annotations

import csv
import gzip
import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import Any, TextIO, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.errors import InputError

T = TypeVar("T")

MAX_CHARACTERS = 512_000_000
MAX_LINE_CHARACTERS = 2_000_000
MAX_CELLS = 40_000_000

PHANTOM_COLUMN = "coread_phantom"
"""1 in the rows that come from a phantom. A row without it is a patient's."""

YES_NO = dict.fromkeys(("1", "yes", "y", "true"), True) | dict.fromkeys(
    ("0", "no", "n", "false"), False
)

_TEXT = np.dtypes.StringDType()
_HEAD_LINES = 40
_MAX_REMARKS = 20
_TOTAL_WORDS = ("total", "totals", "grandtotal", "sum")
_MISSING = ["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None"]
_FORMULA = re.compile(r"(?![+-]?[\d.]+(?:[eE][+-]?\d+)?\Z)\s*[=+\-@]|[\t\r]")
# 1,234 and 1.234 could each be a decimal or a thousand.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DRESSING = re.compile(r"^\(|(?<=\d)([)\-]| ?%| [^\W\d]\S{0,5})$")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d*)"
        rf"(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


def normal_word(text: str) -> str:
    """A name or keyword with its letter case, width, spacing and punctuation set aside."""
    word = unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
    if _NUMBER["."].fullmatch(number := word.replace(",", ".")) and " " not in word:
        return f"{_plain(number, '.'):.15g}"
    return re.sub(r"[\s_\-()\[\]]+", "", word)


@dataclass(frozen=True, eq=False)
class Table:
    """A table as read from a file, with the line of each row.

    Every method matches column names by `normal_word`.
    """

    path: Path
    columns: tuple[str, ...]
    cells: NDArray[Any]
    """(rows, columns) of stripped text."""
    lines: NDArray[np.int64]
    """Each row's line in the file."""
    left_out: tuple[str, ...] = ()
    """A sentence for each comment or row of totals under the header."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: ArrayLike) -> Table:
        index = np.asarray(rows)
        return replace(self, cells=self.cells[index], lines=self.lines[index])

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of `names` that it has."""
        for name in names:
            if found := self._names.get(normal_word(name)):
                if len(found) > 1 and found.count(name) != 1:
                    raise InputError(f"{self.path.name} has {len(found)} columns named {name!r}")
                return name if name in found else found[0]
        return None

    def require(self, *names: str) -> str:
        if (found := self.find(*names)) is None:
            wanted = " or ".join(map(repr, names))
            raise InputError(f"{self.path.name} has no column named {wanted}")
        return found

    def text(self, column: str, *, required: bool = False) -> list[str]:
        """Cells as typed, so an id keeps its leading zeros."""
        values: list[str] = self._column(column).tolist()
        if required and "" in values:
            raise self.error(values.index(""), column, "the cell is empty")
        return [v[1:] if v[:1] == "'" and _FORMULA.match(v, 1) else v for v in values]

    def paths(self, column: str) -> list[Path]:
        """A relative path starts from the table's folder."""
        cells = self.text(column, required=True)
        return [self.path.parent / cell.replace("\\", "/") for cell in cells]

    def choices(self, column: str, meanings: Mapping[str, T]) -> list[T]:
        """What each cell's keyword means. Give `""` a meaning to allow empty cells."""
        known = {normal_word(word): meaning for word, meaning in meanings.items()}
        cells = self.text(column, required="" not in meanings)
        words = {cell: normal_word(cell) for cell in dict.fromkeys(cells)}
        for cell, word in words.items():
            if word not in known:
                allowed = ", ".join(filter(None, meanings))
                raise self.error(cells.index(cell), column, f"{cell!r:.40} is none of: {allowed}")
        return [known[words[cell]] for cell in cells]

    def numbers(self, column: str, *, missing_ok: bool = False) -> NDArray[np.float64]:
        """Finite numbers; with `missing_ok`, NaN for a cell that is empty or says NA."""
        cells = self._column(column)
        try:
            values = cells.astype(np.float64)
            plain = np.isfinite(values).all() and (np.strings.find(cells, "_") < 0).all()
            if plain and "," not in self._decimal_marks:
                return values
        except ValueError:
            pass
        texts = list(map(_narrow, cells.tolist()))
        marks = _proven_marks(texts) or self._decimal_marks
        values = np.full(len(texts), np.nan)
        for row, text in enumerate(texts):
            if not (missing_ok and text in _MISSING):
                values[row] = self._number(text, marks, row, column)
        return values

    def matrix(self, columns: Sequence[str], *, missing_ok: bool = False) -> NDArray[np.float64]:
        return np.column_stack([self.numbers(name, missing_ok=missing_ok) for name in columns])

    def is_numeric(self, column: str) -> bool:
        """Whether most filled cells are meant as numbers, even with a unit or in brackets.

        So a column with slips in it is refused by `numbers`, not passed over.
        """
        cells = map(_narrow, self._column(column)[:200].tolist())
        filled = [_DRESSING.sub("", cell) for cell in cells if cell not in _MISSING]
        count = sum(any(form.fullmatch(cell) for form in _NUMBER.values()) for cell in filled)
        return 2 * count > len(filled)

    def phantom_rows(self) -> NDArray[np.bool_]:
        if self.find(PHANTOM_COLUMN) is None:
            return np.zeros(len(self), dtype=bool)
        return np.array(self.choices(PHANTOM_COLUMN, YES_NO | {"": False}))

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.path.name}, line {self.lines[row]}, column {column!r}: {problem}")

    def _column(self, name: str) -> NDArray[Any]:
        return self.cells[:, self.columns.index(self.require(name))]

    def _number(self, text: str, marks: frozenset[str], row: int, column: str) -> float:
        if (unsure := _AMBIGUOUS.fullmatch(text)) and (marks or {"."}) != {unsure[1]}:
            problem = f"{text!r} could be a decimal or a thousand; use one decimal mark throughout"
            raise self.error(row, column, f"{problem} and no thousands separator")
        for decimal in unsure[1] if unsure else ".,":
            if _NUMBER[decimal].fullmatch(text) and np.isfinite(value := _plain(text, decimal)):
                return value
        problem = f"{text!r:.40} is not a number" if text else "the cell is empty"
        raise self.error(row, column, problem)

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in filter(None, self.columns):
            names.setdefault(normal_word(column), []).append(column)
        return names

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        sample = self.cells[: max(20, 20_000 // len(self.columns))]
        return _proven_marks(sample.ravel().tolist())


def _narrow(text: str) -> str:
    """Without full-width digits, no-break spaces and typographic minus signs."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _plain(text: str, decimal: str) -> float:
    return float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", "."))


def _proven_marks(texts: Iterable[str]) -> frozenset[str]:
    """The decimal marks that some number uses beyond doubt."""
    distinct = set(texts)
    return frozenset(
        mark
        for mark, form in _NUMBER.items()
        if any(mark in t and form.fullmatch(t) and not _AMBIGUOUS.fullmatch(t) for t in distinct)
    )


def read_table(path: Path, *, expect: Iterable[str] = ()) -> Table:
    """Read UTF-8 CSV, gzipped if named `.gz`, separated by commas, semicolons, tabs or bars.

    `expect` names columns that the header may have, which tells it from a title above it even in
    a table of one column. Comments and a closing row of totals are left out, with a logged warning.
    """
    try:
        with _open(path, "r") as stream:
            table = _parse(path, _bounded_lines(path, stream), set(map(normal_word, expect)))
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except (csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is not a readable CSV file: {error}") from None
    for sentence in table.left_out:
        logging.getLogger(__name__).warning("%s: %s", path.name, sentence)
    return table


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV, gzipped if named `.gz`. An earlier file is replaced only by a whole one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        with _open(partial, "w") as stream:
            write_rows(stream, columns, rows)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_rows(stream: TextIO, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a header and rows as CSV.

    Text that a spreadsheet would run gains an apostrophe, which `Table.text` takes off.
    """
    writer = csv.writer(stream)
    writer.writerows(map(_cell, row) for row in chain([columns], rows))


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(int(value) if isinstance(value, bool | np.bool_) else value)
    return f"'{text}" if _FORMULA.match(text) else text


def _open(path: Path, mode: str) -> TextIO:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if mode == "r" else "utf-8"
    stream: TextIO = opener(path, f"{mode}t", encoding=encoding, newline="")
    return stream


def _bounded_lines(path: Path, stream: TextIO) -> Iterator[str]:
    total = 0
    while line := stream.readline(MAX_LINE_CHARACTERS + 1):
        # Charging for each line as well keeps a file of empty lines from taking minutes.
        total += max(len(line), 100)
        if len(line) > MAX_LINE_CHARACTERS or total > MAX_CHARACTERS:
            raise InputError(
                f"{path.name} is too large: a table may have {MAX_CHARACTERS // 10**6} MB, "
                f"{MAX_CHARACTERS // 10**8} million lines and {MAX_LINE_CHARACTERS:,} "
                "characters in a line"
            )
        if "\0" in line:
            raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8")
        yield line


def _parse(path: Path, lines: Iterator[str], expected: set[str]) -> Table:
    head = list(islice(lines, _HEAD_LINES))
    comments: list[int] = []
    rows = _rows(path, chain(head, lines), _separator(head), comments)
    first = list(islice(rows, _HEAD_LINES))
    if not first:
        raise InputError(f"{path.name} is empty")
    at = _header_index([row for _, row in first], expected)
    header = first[at][1]
    while not header[-1]:
        header.pop()
    width = len(header)

    numbers: list[int] = []
    blocks: list[NDArray[Any]] = []
    body = _body(path, chain(first[at + 1 :], rows), header)
    while block := list(islice(body, 1 + 100_000 // width)):
        numbers += [line for line, _ in block]
        blocks.append(np.array([row for _, row in block], dtype=_TEXT))
        if len(numbers) * width > MAX_CELLS:
            raise InputError(f"{path.name} is too large: a table may have {MAX_CELLS:,} cells")
    if not numbers:
        raise InputError(f"{path.name} has no rows under its header")
    left_out = [
        f"Line {line} is left out as a comment." for line in comments if line > first[at][0]
    ]
    if len(left_out) > _MAX_REMARKS:
        left_out[_MAX_REMARKS:] = [f"So are {len(left_out) - _MAX_REMARKS:,} more lines."]
    table = Table(path, tuple(header), np.concatenate(blocks), np.array(numbers))
    if _ends_in_totals(table):
        left_out.append(f"Line {numbers[-1]} is left out: it holds the totals of the rows above.")
        table = table.take(np.arange(len(table) - 1))
    return replace(table, left_out=tuple(left_out))


def _ends_in_totals(table: Table) -> bool:
    """The word is no proof, as Sum is a surname: the figures must be the sums or the count too."""
    last, above = table.cells[-1], table.cells[:-1]
    title, *filled = np.flatnonzero(last != "").tolist()
    if not len(above) or normal_word(last[title]).rstrip(":") not in _TOTAL_WORDS:
        return False
    # A case can equal the sums of a few others by chance, but has every cell that they have.
    is_unlike_a_case = normal_word(last[title]) != "sum"
    is_unlike_a_case |= bool(((last == "") & (above != "").all(axis=0)).any())
    for at in filled:
        try:
            cells = replace(table, columns=("x",), cells=table.cells[:, [at]])
            (total,) = cells.take([-1]).numbers("x")
            is_count = total == len(above) and not cells.take(range(len(above))).is_numeric("x")
            values = np.array([]) if is_count else cells.numbers("x", missing_ok=True)[:-1]
        except InputError:
            return False
        if not is_count and not np.isclose(np.nansum(values), total, rtol=1e-3):
            return False
        is_unlike_a_case |= is_count or int(np.count_nonzero(np.nan_to_num(values))) > 2
    return bool(filled) and is_unlike_a_case


def _separator(head: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in rows if len(row) > 1)
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(",;\t|", key=agreement)


def _rows(
    path: Path, lines: Iterable[str], separator: str, comments: list[int]
) -> Iterator[tuple[int, list[str]]]:
    """The filled rows with their lines. The lines of comments are added to `comments`."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw in reader:
            row = list(map(str.strip, raw))
            is_remark = any(row) and row[0].startswith(("# ", "```", "sep=")) and not any(row[1:])
            if is_remark:
                comments.append(line)
            elif any(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path.name}, line {line}: check its quote marks ({error})") from None


def _header_index(rows: list[list[str]], expected: set[str]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    if expected:
        hits = [len(expected.intersection(map(normal_word, row))) for row in rows]
        # A title may hold an expected word too, but it is narrower than the header.
        wide = [hit * (2 * n > median_low(filled)) for hit, n in zip(hits, filled, strict=True)]
        for counts in (wide, hits):
            if any(counts):
                return counts.index(max(counts))
    # A header may leave its first cell empty, over row numbers.
    return next(
        at
        for at, row in enumerate(rows)
        if filled[at] + (not row[0]) >= median_low(filled[at + 1 :] or [0])
    )


def _body(
    path: Path, rows: Iterable[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    for line, row in rows:
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{path.name}, line {line}: {len(row)} cells under a header of {width}. "
                "Give each column a name, and quote a value that holds the separator"
            )
        if row[:width] != header:
            yield line, row[:width]
