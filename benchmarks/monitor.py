"""Each page of the monitor, over HTTP, with 10,000 and 100,000 jobs in a SQLite ledger."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import Row, command, peak_memory, seconds
from node.admin.accounts import add_token
from node.ledger.schema.monitor import Access
from testbed.history import USUAL_STATES, fill_history
from testbed.service import Service

TARGET = "under 200 ms"
PAGES = {
    "overview": ["/", "/?span=7d", "/?span=30d"],
    "studies": [
        "/studies",
        "/studies?before=500",
        "/studies?view=unwanted",
        "/studies?modality=US",
    ],
    "jobs": [
        "/jobs",
        "/jobs?before=500",
        *(f"/jobs?view={view}" for view in ("done", "queued", "failed", "undelivered", "unmarked")),
        "/jobs?view=done&pipeline=alt&days=1",
        "/jobs?view=queued&pipeline=alt",
    ],
    "search": [
        f"/{page}?q={words}"
        for page in ("studies", "jobs")
        for words in ("phantom", "maple 123", "A0000777", "nobody", "müller")
    ],
    "a study": ["/studies/777"],
    "review, models, set-up and audit": [
        *("/review", "/models", "/models/alt", "/intake", "/setup", "/access", "/audit"),
    ],
    "status API and metrics": ["/api/status", "/metrics"],
}


def run() -> Iterator[Row]:
    yield from _site(10_000, "", USUAL_STATES)
    yield from _site(100_000, " (a third queued)", USUAL_STATES | {"queued": 500})


def _site(jobs: int, remark: str, states: dict[str, int]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        service = Service(Path(folder), send_to="PACS@127.0.0.1:1", only=["monitor"])
        service.ledger.upgrade()
        fill_history(service.ledger, jobs, states=states)
        token = add_token(service.ledger, "benchmark", "benchmark", Access.ADMIN)
        headers = {"Authorization": f"Bearer {token}"}
        with service, httpx.Client(base_url=service.settings.monitor.url, headers=headers) as web:
            for name, paths in PAGES.items():
                with peak_memory(service.process.pid) as peak:
                    slowest = max(seconds(partial(_get, web, path)) for path in paths)
                what = f"Monitor, {jobs:,} jobs{remark}: {name}, slowest of {len(paths)}"
                yield Row(
                    what=what,
                    interface="HTTP",
                    ours=1000 * slowest,
                    unit="ms",
                    target=TARGET,
                    peak_mb=peak.mb,
                )
            # It exits with 1, since only the monitor is running.
            ours, peak_mb = command("status", "--config", service.config, statuses=(0, 1))
            what = f"`coread status`, {jobs:,} jobs"
            yield Row(what=what, interface="CLI", ours=ours, peak_mb=peak_mb)
            if remark:
                yield _idle(service)


def _get(web: httpx.Client, path: str) -> None:
    web.get(path).raise_for_status()


def _idle(service: Service) -> Row:
    (monitor,) = psutil.Process(service.process.pid).children()
    time.sleep(2)
    monitor.cpu_percent()
    time.sleep(10)
    share = monitor.cpu_percent()
    return Row(what="Monitor, idle", interface="HTTP", ours=share, unit="% of a core")
