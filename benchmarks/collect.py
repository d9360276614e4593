"""`coread collect` from an Orthanc, beside the script that people write."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import collect_script
from benchmarks.curl import post, write_body
from benchmarks.harness import Row, command, seconds
from benchmarks.studies import new_study, new_uid
from pipelines.wording import counted
from testbed.dcmtk import ENVIRONMENT, tool
from testbed.orthanc import Orthanc

IMAGES = 100
"""In each study."""


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        # Only filling it is quicker without syncs.
        Orthanc(Path(name, "orthanc"), SyncStorageArea=False) as pacs,
    ):
        folder, accessions = Path(name), [f"A{number:04}" for number in range(10)]
        for number, accession in enumerate(accessions):
            files = new_study(("CT", "MR")[number % 2], IMAGES, new_uid(), accession)
            post([write_body(folder / "body", files)], f"{pacs.dicomweb}/studies")
        for count in (1, 10):
            (folder / "list.csv").write_text("\n".join(["accession", *accessions[:count]]))
            yield from _rows(pacs, folder, count)


def _rows(pacs: Orthanc, folder: Path, studies: int) -> Iterator[Row]:
    table, out = folder / "list.csv", folder / "cohort"

    def check_and_clear() -> None:
        assert len(list(out.glob("*/*.dcm"))) == studies * IMAGES
        shutil.rmtree(out)
        os.sync()

    os.sync()
    words = [table, out, pacs.ae_title, str(pacs.port), Path(tool("getscu")).parent]
    script = partial(subprocess.run, [sys.executable, collect_script.__file__, *words], check=True)
    peer_s = seconds(partial(script, env=ENVIRONMENT), repeats=1, warm=False)
    check_and_clear()
    for protocol, address in (("C-GET", pacs.address), ("WADO-RS", pacs.dicomweb)):
        options = ("--out", out, "--from", address, "--data-dir", folder / "data")
        ours_s, peak_mb = command("collect", table, *options)
        check_and_clear()
        yield Row(
            what=f"`coread collect` by {protocol}, {counted(studies, 'case')} of {IMAGES} images",
            interface="CLI",
            ours=ours_s,
            peer_name="findscu, getscu and pydicom",
            peer=peer_s,
            target="≥ 2×",
            peak_mb=peak_mb,
        )
