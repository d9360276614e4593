"""Durable receive beside Orthanc: C-STORE from DCMTK's storescu, and STOW-RS from curl."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.curl import post, sender_of, write_body
from benchmarks.harness import Row
from benchmarks.studies import new_study, new_uid, until_recorded
from testbed.dcmtk import ENVIRONMENT, tool
from testbed.orthanc import Orthanc
from testbed.service import Service


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "orthanc"), DicomThreadsCount=4) as orthanc,
        Service(Path(name, "coread"), only=["receiver", "monitor"]) as service,
    ):
        root, token = sender_of(service)

        def by_dicom(associations: int, count: int) -> tuple[float, float]:
            with tempfile.TemporaryDirectory() as files:
                parts = _written(Path(files), count, associations, uid := new_uid())
                theirs = _push(parts, orthanc.ae_title, orthanc.port)
                ours = _push(parts, "COREAD", service.port) + until_recorded(service, uid, count)
            return ours, theirs

        def by_http(count: int) -> tuple[float, float]:
            body = write_body(Path(name, "body"), new_study(count, uid := new_uid()))
            os.sync()
            theirs = post(body, f"{orthanc.dicomweb}/studies")
            ours = post(body, f"{root}/studies", token)
            return ours + until_recorded(service, uid, count), theirs

        for how, both, count, repeats in (
            ("on one association", partial(by_dicom, 1), 200, 5),
            ("on one association", partial(by_dicom, 1), 2000, 1),
            ("on four associations", partial(by_dicom, 4), 200, 3),
            ("in one STOW-RS request", by_http, 200, 3),
        ):
            both(8)  # neither server is timed while it starts
            times = [both(count) for _ in range(repeats)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            what = f"{count:,} CT images {how}"
            yield Row(what=what, ours=ours, peer_name="Orthanc", peer=theirs, target="≥ 2×")


def _written(root: Path, count: int, parts: int, uid: str) -> list[Path]:
    folders = [root / uid / str(number) for number in range(parts)]
    for folder in folders:
        folder.mkdir(parents=True)
    for number, content in enumerate(new_study(count, uid)):
        (folders[number % parts] / f"{number}.dcm").write_bytes(content)
    os.sync()  # or the first receiver's syncs would wait for these files too
    return folders


def _push(folders: list[Path], called: str, port: int) -> float:
    words = [tool("storescu"), "+sd", "-aec", called, "127.0.0.1", str(port)]
    start = time.perf_counter()
    senders = [subprocess.Popen([*words, folder], env=ENVIRONMENT) for folder in folders]
    if any([sender.wait() for sender in senders]):  # noqa: C419
        raise RuntimeError(f"storescu failed against {called}")
    return time.perf_counter() - start
