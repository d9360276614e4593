"""What keeps a job from running, or its result from a destination."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import select

from node.ledger.database import Transaction
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, JobState, ResultRow
from node.ledger.schema.operations import Pausable, PauseRow


class HoldupKind(StrEnum):
    """Why a job or its result has not got where it is going."""

    PAUSED = "paused"
    PENDING = "pending"
    FAILED = "undelivered"
    GIVEN_UP = "given up"


@dataclass(frozen=True)
class Holdup:
    """One thing in a job's way, and a sentence that names the pipeline or destination."""

    kind: HoldupKind
    text: str


def holdups_of(tx: Transaction, jobs: Collection[JobRow]) -> dict[int, list[Holdup]]:
    """Give each job's holdups, by its id."""
    found, paused = defaultdict(list), pauses(tx)
    for job in jobs:
        unstarted = job.state in (JobState.WAITING, JobState.QUEUED)
        if unstarted and (Pausable.PIPELINE, job.pipeline) in paused:
            found[job.id].append(Holdup(HoldupKind.PAUSED, _pipeline_paused(job.pipeline)))
    keys = (ResultRow.job_id, DeliveryRow.destination, DeliveryRow.state, DeliveryRow.given_up)
    sent = select(*keys).join(DeliveryRow).where(ResultRow.job_id.in_([job.id for job in jobs]))
    for job_id, to, state, given_up in sorted(set(tx.execute(sent))):
        if state is DeliveryState.PENDING and (Pausable.DESTINATION, to) in paused:
            found[job_id].append(Holdup(HoldupKind.PAUSED, f"Delivery to {to} is paused."))
        elif state is DeliveryState.PENDING:
            found[job_id].append(Holdup(HoldupKind.PENDING, f"Delivery to {to} is pending."))
        elif state is DeliveryState.FAILED:
            found[job_id].append(Holdup(HoldupKind.FAILED, f"Delivery to {to} has failed."))
        elif given_up and state is DeliveryState.CANCELLED:
            found[job_id].append(Holdup(HoldupKind.GIVEN_UP, f"Delivery to {to} was given up."))
    return found


def pauses(tx: Transaction) -> set[tuple[Pausable, str]]:
    """Give the pipelines and destinations that are paused."""
    return {(pause.kind, pause.name) for pause in tx.scalars(select(PauseRow))}


def pauses_on_jobs(tx: Transaction, job_ids: Collection[int]) -> list[str]:
    """Name each pause that now holds any of these jobs or their results."""
    jobs = tx.scalars(select(JobRow).where(JobRow.id.in_(job_ids))).all()
    every = (one for own in holdups_of(tx, jobs).values() for one in own)
    return sorted({one.text for one in every if one.kind is HoldupKind.PAUSED})


def pauses_on_pipelines(tx: Transaction, names: Collection[str]) -> list[str]:
    """Name each pause that would hold a new job of these pipelines."""
    paused = pauses(tx)
    return [_pipeline_paused(name) for name in sorted(names) if (Pausable.PIPELINE, name) in paused]


def _pipeline_paused(name: str) -> str:
    return f"The {name} pipeline is paused."
