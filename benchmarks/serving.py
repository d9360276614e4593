"""The whole service, a PACS for its results, and patients to send it."""

import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from pipelines.imaging.reading import read_studies
from pipelines.parallel import CORES
from testbed.dcmtk import ENVIRONMENT, storescu, tool
from testbed.ports import free_port
from testbed.service import Service, eventually

SETTLE_S = 0.5


@dataclass(frozen=True)
class Patient:
    pipeline: str
    folder: Path
    studies: dict[str, list[Path]]
    """Each study's files by its UID, the oldest first."""

    @classmethod
    def of(cls, pipeline: str, folder: Path) -> Self:
        studies = read_studies([folder])
        return cls(pipeline, folder, {s.uid: [one.path for one in s.instances] for s in studies})

    def push(self, service: Service, uid: str) -> None:
        """Only the latest study asks for the pipeline."""
        is_latest = uid == [*self.studies][-1]
        title = service.settings.ae_title_of(self.pipeline) if is_latest else "COREAD"
        storescu(service.port, *self.studies[uid], called=title, options=["--propose-jpeg8"])


def whole_service(folder: Path, takers: Mapping[str, str], settle_s: float = SETTLE_S) -> Service:
    """`takers` are the destinations' addresses, by name."""
    return Service(
        folder,
        only=(),
        destinations=[{"name": name, "address": address} for name, address in takers.items()],
        work={"workers": CORES},
        routing={"settle_s": settle_s},
    )


@contextmanager
def discarding_pacs() -> Iterator[str]:
    """Its address. A real PACS would not take its time from the service's cores."""
    words = [tool("storescp"), "--ignore", "--accept-all", str(port := free_port())]
    with subprocess.Popen(words, env=ENVIRONMENT) as process:
        try:
            yield f"PACS@127.0.0.1:{port}"
        finally:
            process.kill()


def busy_share(service: Service, seconds: float) -> float:
    root = psutil.Process(service.process.pid)
    tree = [root, *root.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in tree)
    time.sleep(seconds)
    return (sum(sum(process.cpu_times()[:2]) for process in tree) - before) / seconds


def until_idle(service: Service) -> None:
    eventually(lambda: busy_share(service, 0.5) < 0.1)
