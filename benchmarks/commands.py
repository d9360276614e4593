"""The commands that no other topic times."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, command, seconds
from benchmarks.reading import CT_SLICE, lengthened
from pipelines.registry import pipeline_names
from testbed import DATA
from testbed.dcmtk import dcmtk
from testbed.recorder import Recorder
from testbed.service import Service

SEED = 41_000
LIST_SERIES = """
import collections, pathlib, sys, pydicom
headers = (pydicom.dcmread(f, stop_before_pixels=True) for f in pathlib.Path(sys.argv[1]).iterdir())
print(collections.Counter((one.SeriesInstanceUID, one.Modality) for one in headers))
"""


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _inspecting(folder)
        yield from _scoring(folder)
        for pipeline in pipeline_names():
            out = ("--out", folder / pipeline, "--seed", SEED)
            yield _row(f"`phantom {pipeline}`, one patient", "phantom", pipeline, *out)
        with Recorder() as pacs:
            service = Service(folder / "service", send_to=pacs.address)
            service.ledger.upgrade()
            config = ("--config", service.config)
            yield _row("`doctor`, with one destination", "doctor", *config)
        yield _row("`models list`", "models", "list", *config)
        yield _row("`users add`", "users", "add", "benchmark", *config)
        yield _row("`demo`, all five pipelines", "demo", "--out", folder / "demo")


def _row(what: str, *arguments: object, peer_name: str = "", peer: float | None = None) -> Row:
    ours, peak_mb = command(*arguments)
    return Row(
        what=what, interface="CLI", ours=ours, peer_name=peer_name, peer=peer, peak_mb=peak_mb
    )


def _inspecting(folder: Path) -> Iterator[Row]:
    """The peers only list each file's series; they build no stacks and ask no pipeline."""
    for slices in (200, 2000):
        study = lengthened(CT_SLICE, folder / f"ct-{slices}", slices, stride=4)
        script = [sys.executable, "-c", LIST_SERIES, study]
        dump = ("--scan-directories", "--load-short", "--search", "SeriesInstanceUID", study)
        for options, name, peer in (
            (
                (),
                "a pydicom loop",
                partial(subprocess.run, script, capture_output=True, check=True),
            ),
            (("--json",), "DCMTK's dcmdump", partial(dcmtk, "dcmdump", *dump)),
        ):
            words, peer_s = ("inspect", *options), seconds(peer, repeats=1, warm=False)
            what = f"`{' '.join(words)}`, {slices} CT slices"
            yield _row(what, *words, study, peer_name=name, peer=peer_s)


def _scoring(folder: Path) -> Iterator[Row]:
    header, *lesions = (DATA / "skin" / "lesions.csv").read_text().splitlines()
    for count in (len(lesions) // 10, len(lesions)):
        (table := folder / "lesions.csv").write_text("\n".join([header, *lesions[:count]]))
        places = ("--out", folder / "scores.csv", "--data-dir", folder, "--cache", folder / "cache")
        yield _row(f"`score skin`, {count} lesions' measurements", "score", "skin", table, *places)
