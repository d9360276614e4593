"""The state of the whole service, read from the ledger: it holds nothing about any patient."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import ColumnElement, func, select

from node.admin.holdups import pauses
from node.config import Review, Settings
from node.ledger.database import Transaction
from node.ledger.heartbeats import living
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, JobState, Release
from node.ledger.schema.monitor import OPEN_WITHDRAWAL, WatchRow, WithdrawalRow
from node.ledger.schema.operations import EventRow, HeartbeatRow, Pausable
from node.ledger.schema.studies import InstanceRow, QuarantineRow, SetAside, StudyRow
from node.roles import ProcessRole
from pipelines.contract import Need
from pipelines.registry import pipeline_names

REFUSED = "refused"
DAY_S = 86_400
PACS_FAILING = (JobRow.state == JobState.WAITING) & (JobRow.last_error != "")
WANTS_MARK = (JobRow.state == JobState.WAITING) & (JobRow.need == Need.MARK)
TO_REVIEW = (JobRow.release == Release.HELD) & JobRow.is_current & JobRow.flaw.is_(None)
"""A held result that a newer job has overtaken, or that is flawed, cannot be approved."""
WITH_STRAYS = select(InstanceRow.study_id).where(
    InstanceRow.set_aside.is_not(None), InstanceRow.set_aside == SetAside.STRAY
)


@dataclass(frozen=True, kw_only=True)
class PipelineStatus:
    """One pipeline's queue and jobs."""

    name: str
    paused: bool
    review: Review
    jobs: dict[JobState, int]
    """Current jobs only."""
    oldest_queued_s: float | None


@dataclass(frozen=True, kw_only=True)
class DestinationStatus:
    """One destination's undelivered objects."""

    name: str
    address: str | None
    """None if it is no longer in the configuration."""
    paused: bool
    pending: int
    failed: int
    oldest_pending_s: float | None
    last_error: Annotated[str, Field(serialization_alias="trouble")]
    last_delivered_at: float | None


@dataclass(frozen=True)
class ModelAlert:
    """A warning about an active model's performance or drift."""

    pipeline: str
    kind: str
    text: str


@dataclass(frozen=True, kw_only=True)
class ServiceStatus:
    """The state of the processes, queues, destinations and disk at one moment."""

    now: float
    processes: dict[ProcessRole, int]
    """How many of each are alive."""
    broker_up: bool
    broker_error: Annotated[str, Field(serialization_alias="broker_trouble")]
    pipelines: list[PipelineStatus]
    destinations: list[DestinationStatus]
    disk_free_bytes: int
    disk_total_bytes: int
    last_received_at: float | None
    settling_studies: int
    routing_failures: int
    quarantined_files: int
    studies_with_strays: int
    refusals_24h: int
    held_results: int
    waiting_for_marks: int
    waiting_on_pacs_errors: Annotated[int, Field(serialization_alias="waiting_on_pacs_trouble")]
    open_withdrawals: int
    model_alerts: list[ModelAlert]

    def total(self, state: JobState) -> int:
        return sum(pipeline.jobs[state] for pipeline in self.pipelines)

    @property
    def oldest_queued_s(self) -> float | None:
        ages = (pipeline.oldest_queued_s for pipeline in self.pipelines)
        return max((age for age in ages if age is not None), default=None)


def read_status(tx: Transaction, settings: Settings) -> ServiceStatus:
    """Read the service's state."""
    beats = living(tx)
    roles = Counter(beat.role for beat in beats)
    schedulers = [beat for beat in beats if beat.role == ProcessRole.SCHEDULER]
    broker_error = next((beat.last_error for beat in schedulers if beat.last_error), "")
    held, withdrawals = review_counts(tx)
    paused = pauses(tx)
    free_bytes, total_bytes = disk_bytes(settings)
    waits = select(func.count().filter(WANTS_MARK), func.count().filter(PACS_FAILING))
    unmarked, pacs_errors = tx.execute(waits.where(JobRow.state == JobState.WAITING)).one()
    return ServiceStatus(
        now=tx.now,
        processes={role: roles[role] for role in ProcessRole},
        broker_up=bool(schedulers) and not broker_error,
        broker_error=broker_error,
        pipelines=_pipelines(tx, settings, paused),
        destinations=_destinations(tx, settings, paused),
        disk_free_bytes=free_bytes,
        disk_total_bytes=total_bytes,
        last_received_at=tx.scalar(select(func.max(StudyRow.last_received_at))),
        settling_studies=tx.count(StudyRow, StudyRow.route_at > 0),
        routing_failures=tx.count(StudyRow, StudyRow.routing_failed == True),  # noqa: E712
        quarantined_files=tx.count(QuarantineRow),
        studies_with_strays=tx.count(StudyRow, StudyRow.id.in_(WITH_STRAYS)),
        refusals_24h=tx.count(EventRow, EventRow.action == REFUSED, EventRow.at > tx.now - DAY_S),
        held_results=held,
        waiting_for_marks=unmarked,
        waiting_on_pacs_errors=pacs_errors,
        open_withdrawals=withdrawals,
        model_alerts=[
            ModelAlert(watch.pipeline, kind, watch.report[kind]["alert"])
            for watch in tx.scalars(select(WatchRow).order_by(WatchRow.pipeline))
            for kind in ("performance", "drift")
            if watch.report[kind]["alert"] and watch.pipeline in pipeline_names()
        ],
    )


def review_counts(tx: Transaction) -> tuple[int, int]:
    """Count the results that await approval, and the removals that await confirmation."""
    held = tx.count(JobRow, TO_REVIEW)
    return held, tx.count(WithdrawalRow, OPEN_WITHDRAWAL)


def list_processes(tx: Transaction) -> Sequence[HeartbeatRow]:
    """Give each process's last heartbeat, silent ones too."""
    return tx.scalars(select(HeartbeatRow).order_by(HeartbeatRow.role, HeartbeatRow.holder)).all()


def disk_bytes(settings: Settings) -> tuple[int, int]:
    """Give the free and total bytes of the disk that holds the spool, or will."""
    usage = shutil.disk_usage(nearest_existing(settings.spool_dir.absolute()))
    return usage.free, usage.total


def nearest_existing(folder: Path) -> Path:
    """Give the folder or, until it is made, its nearest parent."""
    return next(path for path in (folder, *folder.parents) if path.exists())


def _pipelines(
    tx: Transaction, settings: Settings, paused: set[tuple[Pausable, str]]
) -> list[PipelineStatus]:
    keys = (JobRow.state, JobRow.pipeline, JobRow.is_current)
    groups = select(*keys, func.count(), func.min(JobRow.queued_at)).group_by(*keys)
    counts, oldest = Counter[tuple[str, JobState]](), {}
    for state, name, is_current, jobs, queued_at in tx.execute(groups):
        if is_current:
            counts[name, state] = jobs
            if state is JobState.QUEUED and queued_at is not None:
                oldest[name] = tx.now - queued_at
    return [
        PipelineStatus(
            name=name,
            paused=(Pausable.PIPELINE, name) in paused,
            review=settings.review.get(name, Review.DELIVER),
            jobs={state: counts[name, state] for state in JobState},
            oldest_queued_s=oldest.get(name),
        )
        for name in sorted({*pipeline_names(), *(name for name, _ in counts)})
    ]


def _destinations(
    tx: Transaction, settings: Settings, paused: set[tuple[Pausable, str]]
) -> list[DestinationStatus]:
    keys = (DeliveryRow.state, DeliveryRow.destination)
    unsent = select(*keys, func.count(), func.min(DeliveryRow.created_at)).group_by(*keys)
    unsent = unsent.where(DeliveryRow.state.in_((DeliveryState.PENDING, DeliveryState.FAILED)))
    counts, oldest = Counter[tuple[str, DeliveryState]](), {}
    for state, name, objects, created_at in tx.execute(unsent):
        counts[name, state] = objects
        if state is DeliveryState.PENDING:
            oldest[name] = tx.now - created_at

    def latest(column: Any, name: str, state: DeliveryState, *also: ColumnElement[bool]) -> Any:
        query = select(column).filter_by(state=state, destination=name).where(*also)
        return tx.scalar(query.order_by(DeliveryRow.due_at.desc()).limit(1))

    delayed = (DeliveryRow.reason != "", DeliveryRow.transaction_uid.is_(None))
    addresses = {to.name: to.address for to in settings.destinations}
    return [
        DestinationStatus(
            name=name,
            address=addresses.get(name),
            paused=(Pausable.DESTINATION, name) in paused,
            pending=counts[name, DeliveryState.PENDING],
            failed=counts[name, DeliveryState.FAILED],
            oldest_pending_s=oldest.get(name),
            last_error=latest(DeliveryRow.reason, name, DeliveryState.PENDING, *delayed)
            or latest(DeliveryRow.reason, name, DeliveryState.FAILED)
            or "",
            last_delivered_at=latest(DeliveryRow.delivered_at, name, DeliveryState.DELIVERED),
        )
        for name in dict.fromkeys([*addresses, *(name for name, _ in counts)])
    ]
