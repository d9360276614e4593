"""The process that watches the ledger and starts whatever has come due."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from sqlalchemy import Double, Executable, bindparam, func, select

from node.config import Settings
from node.errors import TryAgainError
from node.ledger.clock import ClockWatch
from node.ledger.database import Ledger
from node.ledger.heartbeats import report_error
from node.ledger.jobs.publishing import PUBLISHABLE
from node.ledger.routing.checks import HAS_JOB
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.retention import apply_retention
from node.logs import log, log_failure
from node.net.archive import archive_for
from node.route.checking import check_again
from node.route.polling import poll_pacs
from node.route.router import route_study
from node.route.stored import forget_studies
from node.runtime.sweeper import publish_due, sweep
from node.work.broker import Broker
from pipelines.contract import Need
from pipelines.registry import load_pipeline, pipeline_names

_LOOK_S = 0.25
_SWEEP_S = 3
_RETENTION_S = 600
_SEARCH_SPOOL_S = 86_400

_NOW = bindparam("now", type_=Double[float]())
_ROUTABLE = StudyRow.routing_until <= _NOW
_AT_REST = StudyRow.route_at.is_(None)
_WAITING = JobRow.state == JobState.WAITING
_NEXT_DUE = select(
    select(func.min(StudyRow.route_at))
    .where(StudyRow.route_at.is_not(None), _ROUTABLE)
    .scalar_subquery(),
    select(func.min(JobRow.due_at)).where(PUBLISHABLE).scalar_subquery(),
    select(func.min(JobRow.due_at)).where(_WAITING).scalar_subquery(),
    select(func.min(StudyRow.check_at))
    .where(StudyRow.check_at.is_not(None), _AT_REST)
    .scalar_subquery(),
)
_SETTLED = (
    select(StudyRow.id)
    .where(StudyRow.route_at <= _NOW, _ROUTABLE)
    # By arrival, so that one whose prior has just been found does not queue a second time.
    .order_by(StudyRow.urgent.desc(), StudyRow.last_received_at)
    .limit(4)
)
_TO_ROUTE, _TO_REROUTE = _SETTLED.where(~HAS_JOB), _SETTLED.where(HAS_JOB)
_TO_CHECK = (
    select(StudyRow.id)
    .where(StudyRow.check_at <= _NOW, _AT_REST)
    .order_by(StudyRow.check_at)
    .limit(1)
)
_TO_POLL = (
    select(JobRow.id, JobRow.need)
    .where(_WAITING, JobRow.due_at <= _NOW)
    .order_by(JobRow.urgent.desc(), JobRow.due_at)
    .limit(500)
)


class _Lane:
    """A few threads for one kind of task, so that a stalled PACS or broker holds up no other."""

    def __init__(self, threads: int, finished: Callable[[], None]) -> None:
        self._threads, self._finished = threads, finished
        self._pool = ThreadPoolExecutor(threads)
        self.busy: set[Hashable] = set()

    def start(self, key: Hashable, task: Callable[[], None]) -> None:
        """Do nothing if it is under way or no thread is free; it will still be due next time."""
        if key not in self.busy and len(self.busy) < self._threads:
            self.busy.add(key)
            self._pool.submit(task).add_done_callback(partial(self._done, key))

    def _done(self, key: Hashable, future: Future[None]) -> None:
        if error := future.exception():
            log_failure(f"The scheduler's task {key}", error)
            time.sleep(1)  # it is still due, and must not spin
        self.busy.discard(key)
        self._finished()


class Scheduler:
    """Starts routing, publishing, PACS polling, checks and housekeeping as each comes due."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._broker = ledger, Broker(ledger.settings)
        self._wake = threading.Event()
        self._routing, self._polling, self._priors, self._housekeeping = (
            _Lane(threads, self._wake.set) for threads in (2, 4, 2, 3)
        )
        # Routing a study again asks the PACS, which must not hold up new studies.
        self._rerouting, self._checking = (_Lane(threads, self._wake.set) for threads in (2, 1))
        self._clock_watch = ClockWatch(ledger)
        self._sweep_at = self._retention_at = self._search_spool_at = 0.0
        self._last_error = ""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._wake.clear()
            self._wake.wait(self._start_due())

    def _start_due(self) -> float:
        """Returns how long to sleep."""
        self._clock_watch.look()
        ledger, now = self._ledger, self._ledger.clock()
        (due,) = self._rows(_NEXT_DUE, now)
        route, publish, poll, check = (at is not None and at <= now for at in due)
        if route:
            self._route_settled(now)
        if publish:
            self._housekeeping.start("publish", partial(self._with_broker, publish_due))
        if poll:
            self._poll_for_waiting(now)
        if check:
            self._check_next(now)
        if time.monotonic() >= self._sweep_at and not self._clock_watch.has_just_leapt:
            self._sweep_at = time.monotonic() + _SWEEP_S
            if not (route or self._routing.busy or self._rerouting.busy or self._priors.busy):
                forget_studies()
            self._housekeeping.start("sweep", partial(self._with_broker, sweep))
        if time.monotonic() >= self._retention_at:
            self._retention_at = time.monotonic() + _RETENTION_S
            if search := time.monotonic() >= self._search_spool_at:
                self._search_spool_at = time.monotonic() + _SEARCH_SPOOL_S
            self._housekeeping.start(
                "retention", partial(apply_retention, ledger, search_spool=search)
            )
        return min([_LOOK_S, *(at - now for at in due if at is not None and at > now)])

    def _route_settled(self, now: float) -> None:
        for lane, settled in ((self._routing, _TO_ROUTE), (self._rerouting, _TO_REROUTE)):
            for (study_id,) in self._rows(settled, now):
                lane.start(("route", study_id), partial(route_study, self._ledger, study_id))

    def _check_next(self, now: float) -> None:
        for (study_id,) in self._rows(_TO_CHECK, now):
            self._checking.start(("check", study_id), partial(check_again, self._ledger, study_id))

    def _poll_for_waiting(self, now: float) -> None:
        for job_id, need in self._rows(_TO_POLL, now):
            lane = self._priors if need is Need.PRIOR else self._polling
            lane.start(("poll", job_id), partial(poll_pacs, self._ledger, job_id))

    def _rows(self, query: Executable, now: float) -> Sequence[Any]:
        # Without a session, which would cost more than the query.
        with self._ledger.engine.connect() as connection:
            return connection.execute(query, {"now": now}).all()

    def _with_broker(self, task: Callable[[Ledger, Broker], None]) -> None:
        last_error = ""
        try:
            task(self._ledger, self._broker)
        except TryAgainError as error:
            last_error = str(error)
        if last_error or self._last_error:
            report_error(self._ledger, last_error)
        if bool(last_error) != bool(self._last_error):
            log.warning(last_error or "The broker is back")
        self._last_error = last_error


def run(
    settings: Settings, ledger: Ledger, stop: threading.Event, ready: Callable[[], None]
) -> None:
    """Schedule until told to stop."""
    scheduler = Scheduler(ledger)
    ready()
    archive_for(settings)  # its imports are not safe to begin in two threads at once
    for name in pipeline_names():
        try:
            load_pipeline(name)  # now, rather than while the first study waits
        except ImportError as error:
            log.error("The %s pipeline cannot be loaded: %s", name, error)
    scheduler.run(stop)
