"""Durable receive from DCMTK's storescu beside Orthanc, and `coread send` beside storescu."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, command, peak_memory
from benchmarks.studies import new_study, new_uid, until_recorded
from testbed.dcmtk import ENVIRONMENT, tool
from testbed.orthanc import Orthanc
from testbed.service import Service

CASES = (
    ("CT", 200, 1),
    ("CT", 200, 4),
    ("MR", 200, 1),
    ("MR", 200, 4),
    ("CT", 2000, 1),
    ("CT", 2000, 4),
)
"""Modality, images and associations."""


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "orthanc"), DicomThreadsCount=4) as orthanc,
        Service(Path(name, "coread"), only=["receiver"]) as service,
    ):

        def both(modality: str, count: int, associations: int) -> tuple[float, float]:
            with tempfile.TemporaryDirectory() as files:
                parts = _written(Path(files), modality, count, associations, uid := new_uid())
                theirs = _push(parts, orthanc.ae_title, orthanc.port)
                ours = _push(parts, "COREAD", service.port) + until_recorded(service, uid, count)
            return ours, theirs

        both("CT", 8, 4)  # neither server is timed while it starts
        for modality, count, associations in CASES:
            with peak_memory(service.process.pid) as peak:
                times = [both(modality, count, associations) for _ in range(_repeats(count))]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            yield Row(
                what=f"Receive {count} {modality} images on {associations} association(s)",
                interface="DICOM",
                ours=ours,
                peer_name="Orthanc",
                peer=theirs,
                target="≥ 2×",
                peak_mb=peak.mb,
            )
        for count in (200, 2000):
            yield from _sending(Path(name), count, service.port)


def _repeats(count: int) -> int:
    return 5 if count < 1000 else 1


def _sending(folder: Path, count: int, port: int) -> Iterator[Row]:
    def study() -> list[Path]:
        return _written(folder, "MR", count, 1, new_uid())

    peers = {"DCMTK's storescu": _push(study(), "COREAD", port)}
    if count < 1000:
        peers["pynetdicom's storescu"] = _pynetdicom_storescu(*study(), port)
    seconds, peak_mb = command("send", *study(), "--to", f"COREAD@127.0.0.1:{port}")
    for name, peer in peers.items():
        what = f"`coread send`, {count} MR images"
        yield Row(
            what=what, interface="CLI", ours=seconds, peer_name=name, peer=peer, peak_mb=peak_mb
        )


def _written(root: Path, modality: str, count: int, parts: int, uid: str) -> list[Path]:
    folders = [root / uid / str(number) for number in range(parts)]
    for folder in folders:
        folder.mkdir(parents=True)
    for number, content in enumerate(new_study(modality, count, uid)):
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


def _pynetdicom_storescu(folder: Path, port: int) -> float:
    words = ["-m", "pynetdicom", "storescu", "-aec", "COREAD", "127.0.0.1", str(port), folder]
    start = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True)
    return time.perf_counter() - start
