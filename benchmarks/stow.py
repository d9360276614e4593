"""Durable receive by STOW-RS, beside Orthanc's DICOMweb plug-in."""

import os
import statistics
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.curl import post, sender_of, write_body
from benchmarks.harness import Row, peak_memory
from benchmarks.studies import new_study, new_uid, until_recorded
from testbed.orthanc import Orthanc
from testbed.service import Service

CASES = (("CT", 200, 1), ("MR", 200, 1), ("CT", 200, 200), ("CT", 2000, 1))
"""Modality, images and requests."""


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "orthanc")) as orthanc,
        Service(Path(name, "coread"), only=["monitor"]) as service,
    ):
        root, token = sender_of(service)

        def both(modality: str, count: int, requests: int) -> tuple[float, float]:
            files = new_study(modality, count, uid := new_uid())
            with tempfile.TemporaryDirectory() as folder:
                bodies = [
                    write_body(Path(folder, str(number)), islice(files, count // requests))
                    for number in range(requests)
                ]
                os.sync()  # or the first receiver's syncs would wait for these files too
                theirs = post(bodies, f"{orthanc.dicomweb}/studies")
                ours = post(bodies, f"{root}/studies", token)
                return ours + until_recorded(service, uid, count), theirs

        both("CT", 2, 1)  # neither server is timed while it starts
        for modality, count, requests in CASES:
            with peak_memory(service.process.pid) as peak:
                times = [both(modality, count, requests) for _ in range(3 if count < 1000 else 1)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            how = "in one request" if requests == 1 else "in a request each"
            yield Row(
                what=f"Receive {count} {modality} images {how}",
                interface="HTTP",
                ours=ours,
                peer_name="Orthanc",
                peer=theirs,
                target="≥ 2×",
                peak_mb=peak.mb,
            )
