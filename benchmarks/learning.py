"""Evaluating the ALT model on the public table, with the default options."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, command
from testbed import DATA

TABLE = DATA / "lipoma-tables" / "pyradiomics_zscored.csv.gz"


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        elapsed, _ = command("evaluate", "alt", TABLE, "--out", Path(name, "report"))
    yield Row(what="`coread evaluate alt`, 114 cases", ours=elapsed, target="40 s")
