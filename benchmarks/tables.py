"""The Markdown tables, and their places in the docs."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Row, StudyRow

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
_COLUMNS = {
    Row: ("What", "coread", "Peer", "Speed-up", "Target"),
    StudyRow: ("Study", "DICOM", "Python", "CLI", "HL7, FHIR", "Peak MB", "Results MB", "Target"),
}


def header(row: Row | StudyRow) -> str:
    columns = _COLUMNS[type(row)]
    return f"{_line(columns)}\n|{'---|' * len(columns)}"


def table_line(row: Row | StudyRow) -> str:
    if isinstance(row, StudyRow):
        times = (_figure(one, "s") if one else "" for one in (row.dicom_s, row.python_s, row.cli_s))
        messages = f"{1000 * row.messages_s:.0f} ms"
        sizes = f"{row.cli_mb:.0f} / {row.worker_mb:.0f}", f"{row.results_mb:.2f}"
        return _line([row.what, *times, messages, *sizes, row.target])
    peer = "" if row.peer is None else f"{row.peer_name}: {_figure(row.peer, row.unit)}"
    ratio = "" if row.peer is None else f"{row.peer / row.ours:.{1 + (row.peer < row.ours)}f}×"
    return _line([row.what, _figure(row.ours, row.unit), peer, ratio, row.target])


def with_table(page: str, topic: str, lines: list[str]) -> str:
    """Replaces what lies between the topic's two markers, and nothing else."""
    start, end = f"<!-- {topic} -->", f"<!-- /{topic} -->"
    table = "\n".join([start, "", *lines, "", end])
    place = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    page, found = place.subn(lambda _: table, page)
    if found != 1:
        raise LookupError(f"{PAGE.name} needs the lines {start} and {end}, once")
    return page


def _figure(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):g} {unit}"  # 2190, where `.3g` alone gives 2.19e+03


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
