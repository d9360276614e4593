"""The Markdown tables, and their places in the docs."""

import re
from pathlib import Path

from benchmarks.harness import Row

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
HEADER = "| What | Through | coread | Peer | Speed-up | Target | Peak MB |\n|" + "---|" * 7


def table_line(row: Row) -> str:
    cells = [
        row.what,
        row.interface,
        _figure(row.ours, row.unit),
        "" if row.peer is None else f"{row.peer_name}: {_figure(row.peer, row.unit)}",
        "" if row.peer is None else f"{row.peer / row.ours:.1f}×",
        row.target,
        "" if row.peak_mb is None else f"{row.peak_mb:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def with_table(page: str, topic: str, lines: list[str]) -> str:
    """Replaces what lies between the topic's two markers, and nothing else."""
    start, end = f"<!-- {topic} -->", f"<!-- /{topic} -->"
    table = "\n".join([start, "", HEADER, *lines, "", end])
    place = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    page, found = place.subn(lambda _: table, page)
    if found != 1:
        raise LookupError(f"{PAGE.name} needs the lines {start} and {end}, once")
    return page


def _figure(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):g} {unit}"  # 2190, where `.3g` alone gives 2.19e+03
