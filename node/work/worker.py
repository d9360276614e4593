"""A Celery worker that runs one job at a time in its own process.

The solo pool forks nothing after numerical libraries have started their threads, and a job
that hangs or runs out of memory costs only this process, which the supervisor replaces.
"""

import resource
import signal
import threading
from collections.abc import Callable
from functools import partial

from celery.signals import setup_logging
from celery.worker import state
from sqlalchemy import ColumnElement, select

from node.config import Settings
from node.ledger.database import Ledger
from node.ledger.heartbeats import holder_name
from node.ledger.schema.jobs import JobRow, JobState
from node.logs import log_failure
from node.work.broker import TASK_NAME, celery_app, queue_of
from node.work.job import run_job
from pipelines.parallel import sharing_cores
from pipelines.registry import load_pipeline, pipeline_names

_ANNOUNCED = (JobRow.state == JobState.QUEUED) & JobRow.published_at.is_not(None)
_IN_HAND = _ANNOUNCED | (JobRow.state == JobState.RUNNING)


def run(
    settings: Settings, ledger: Ledger, stop: threading.Event, ready: Callable[[], None]
) -> None:
    """Run jobs until the process is terminated, warming the pipelines while idle."""
    # Until Celery takes the signal over there is no job to finish, only warming to cut short.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    limit = settings.work.memory_limit_mb * 1_000_000
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if ceiling == resource.RLIM_INFINITY or limit < ceiling:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, ceiling))
    names = list(settings.work.pipelines) or pipeline_names()
    cold: list[tuple[str, Callable[[], None]]] = [("the result writers", _warm_writers)]
    cold += ((name, partial(_warm, name)) for name in names)
    app = celery_app(settings)

    def warm_while_idle() -> None:
        while cold and state.should_stop is None and not _count(ledger, names, _ANNOUNCED, 1):
            what, warm = cold.pop(0)
            try:
                warm()
            except Exception as error:  # noqa: BLE001 - a broken pipeline must fail only its own jobs
                log_failure(f"Preparing {what}", error)

    def task(job_id: int) -> None:
        with sharing_cores(_count(ledger, names, _IN_HAND, settings.work.workers)):
            run_job(ledger, job_id, holder_name())
        warm_while_idle()

    app.task(name=TASK_NAME)(task)
    ready()
    warm_while_idle()
    setup_logging.connect(lambda **_: None, weak=False)  # or Celery would replace our logging
    app.Worker(
        hostname=holder_name(),
        queues=[queue_of(name) for name in names],
        pool="solo",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _count(ledger: Ledger, pipelines: list[str], which: ColumnElement[bool], limit: int) -> int:
    jobs = select(JobRow.id).where(which, JobRow.pipeline.in_(pipelines))
    with ledger.read() as tx:
        return len(tx.scalars(jobs.limit(limit)).all())


def _warm(pipeline: str) -> None:
    load_pipeline(pipeline).warm()


def _warm_writers() -> None:
    from node.results.encode import warm

    warm()
