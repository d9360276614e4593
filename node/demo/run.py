"""Pushes a phantom for each pipeline through the real service."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from node.config import Settings, load_settings
from node.config.peer import Peer
from node.demo.stand_in import stand_in_pacs
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import UNFINISHED, FindingsRow, JobRow, JobState, ResultRow
from node.net.sending import send_files
from node.results.kinds import ResultKind
from node.results.objects.key_image import key_image_png
from pipelines.errors import InputError
from pipelines.imaging.reading import read_studies
from pipelines.registry import load_pipeline

_COREAD = (sys.executable, "-m", "node")
_PATIENCE_S = 900


@dataclass(frozen=True)
class DemoResult:
    """What came back for one pipeline's phantom."""

    pipeline: str
    succeeded: bool
    summary: str
    received: tuple[ResultKind, ...]
    pictures: tuple[Path, ...]


@dataclass(frozen=True)
class Demo:
    """A running service to which phantoms can be pushed."""

    folder: Path
    settings: Settings
    service: subprocess.Popen[bytes]

    def push(self, pipeline: str) -> None:
        """Only the latest study asks; an earlier one is there to be its prior."""
        phantom = self.folder / "phantoms" / pipeline
        phantom.mkdir(parents=True)
        load_pipeline(pipeline).write_phantom(phantom, 1)
        self._wait(lambda: "coread is ready" in self._log())
        *earlier, latest = read_studies([phantom])
        for study in (*earlier, latest):
            title = self.settings.ae_title_of(pipeline) if study is latest else "COREAD"
            to = f"{title}@127.0.0.1:{self.settings.receive.port}"
            send_files([instance.path for instance in study.instances], Peer(address=to))

    def outcomes(self, pipelines: Sequence[str]) -> Iterator[DemoResult]:
        ledger = Ledger(self.settings)
        for pipeline in pipelines:
            yield self._outcome(ledger, pipeline)

    def _outcome(self, ledger: Ledger, pipeline: str) -> DemoResult:
        asked = select(JobRow).filter_by(pipeline=pipeline, asked=True, is_current=True)
        undelivered = select(DeliveryRow).filter_by(state=DeliveryState.PENDING)

        def delivered() -> bool:
            with ledger.read() as tx:
                job = tx.scalar(asked)
                return bool(job and job.state not in UNFINISHED and not tx.scalar(undelivered))

        self._wait(delivered)
        with ledger.read() as tx:
            job = tx.scalars(asked).one()
            findings = tx.get(FindingsRow, job.id)
            results = tx.scalars(select(ResultRow).filter_by(job_id=job.id)).all()
        arrived = {self.folder / "pacs" / f"{row.sop_uid}.dcm": row.kind for row in results}
        arrived = {path: kind for path, kind in arrived.items() if path.exists()}
        pictures: list[Path] = []
        for path, kind in arrived.items():
            if kind is ResultKind.KEY_IMAGE:
                pictures.append(self.folder / f"{pipeline}-{len(pictures) + 1}.png")
                pictures[-1].write_bytes(key_image_png(path))
        summary = job.reason or (findings.entry["summary"] if findings else "")
        succeeded = job.state is JobState.DONE and bool(arrived)
        return DemoResult(pipeline, succeeded, summary, tuple(arrived.values()), tuple(pictures))

    def _log(self) -> str:
        return (self.folder / "service.log").read_text()

    def _wait(self, reached: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not reached():
            if self.service.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"The service stopped or stalled. Its log:\n{self._log()}")
            time.sleep(0.1)


@contextmanager
def running_demo(folder: Path) -> Iterator[Demo]:
    """Run the service and a stand-in PACS in a folder, for as long as the block lasts."""
    # A site's own COREAD_ variables could point the demo at its real PACS or ledger.
    for name in [name for name in os.environ if name.upper().startswith("COREAD_")]:
        del os.environ[name]
    with stand_in_pacs(folder / "pacs") as pacs, (folder / "service.log").open("w") as log:
        config = folder / "coread.toml"
        config.write_text(
            f'data_dir = "data"\n\n[receive]\nport = {_free_port()}\n\n'
            f"[monitor]\nport = {_free_port()}\n\n[routing]\nsettle_s = 0.5\n\n"
            f'[[destinations]]\nname = "stand-in"\naddress = "{pacs}"\n'
        )
        service = subprocess.Popen([*_COREAD, "serve", "--config", config], stdout=log, stderr=log)
        try:
            yield Demo(folder, load_settings(config), service)
        finally:
            service.terminate()
            service.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
