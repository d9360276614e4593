"""Results that the PACS has from us and the ledger has lost, by a restore, an erasure or expiry.

The next result replaces them as it would any other. What they rest on is unknown, so findings
among them never give way to a refusal.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import func, select

from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.results.standing import LIVE, is_good, last_answer, route_afresh
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.forgotten import ForgottenRow
from node.ledger.schema.jobs import UNFINISHED, JobRow, Release, ResultRow
from node.results.kinds import ResultKind
from pipelines.wording import counted


@dataclass(frozen=True, kw_only=True)
class ListedObject:
    """What the PACS's list tells of one object of a result."""

    sop_uid: str
    kind: ResultKind
    sop_class_uid: str
    series_uid: str
    series_number: int
    created: datetime | None
    edition: int
    is_refusal: bool


def known_series(tx: Transaction, study_id: int) -> set[str]:
    """The series of a study's results that the ledger has a record of."""
    made = select(ResultRow.series_uid).join(JobRow).filter_by(study_id=study_id)
    found = select(ForgottenRow.series_uid).filter_by(study_id=study_id)
    return set(tx.scalars(made.union(found)))


def record_forgotten(
    ledger: Ledger, study_id: int, pipeline: str, objects: Sequence[ListedObject]
) -> None:
    """Record what the PACS lists, and redo any later result that was made in ignorance of it."""
    with ledger.write() as tx:
        if (study := tx.lock_study(study_id)) is None:
            return
        known = known_series(tx, study_id)  # a check and a router may both have asked
        if not (new := [one for one in objects if one.series_uid not in known]):
            return
        answered, sent = last_answer(tx, study_id, pipeline), _editions_sent(tx, study_id, pipeline)
        if redo := answered and _should_have_replaced(tx, ledger.settings, answered, new):
            answered.key, answered.reconsider = "", True
        jobs = select(JobRow.id).filter_by(study_id=study_id, pipeline=pipeline)
        if redo or tx.scalar(jobs.where(JobRow.state.in_(UNFINISHED))):
            route_afresh(tx, study)
        whose = {"study_id": study_id, "pipeline": pipeline}
        for one in new:
            tx.add(ForgottenRow(**whose, **asdict(one), editions_lost=max(one.edition - sent, 0)))
        detail = f"The PACS has {counted(len(new), 'object')} from {pipeline} with no job here."
        tx.note("earlier result found", detail, study_id=study_id)


def unrecalled(tx: Transaction, study_id: int, pipeline: str) -> Sequence[ForgottenRow]:
    """The forgotten objects that still look current in the PACS, the latest edition first."""
    rows = select(ForgottenRow).filter_by(study_id=study_id, pipeline=pipeline, is_recalled=False)
    return tx.scalars(rows.order_by(ForgottenRow.edition.desc(), ForgottenRow.series_number)).all()


def bars_refusal(tx: Transaction, study_id: int, pipeline: str) -> bool:
    """Whether a refusal would replace forgotten findings, with none here to weigh it against."""
    rows = unrecalled(tx, study_id, pipeline)
    if not rows or rows[0].is_refusal:
        return False
    return not is_good(last_answer(tx, study_id, pipeline))


def next_edition(tx: Transaction, study_id: int, pipeline: str) -> int:
    """The number of a new result among those sent for its study and pipeline."""
    lost = select(func.max(ForgottenRow.editions_lost))
    lost = lost.filter_by(study_id=study_id, pipeline=pipeline)
    return 1 + _editions_sent(tx, study_id, pipeline) + (tx.scalar(lost) or 0)


def _editions_sent(tx: Transaction, study_id: int, pipeline: str) -> int:
    sent = select(func.count(JobRow.id.distinct())).filter_by(study_id=study_id, pipeline=pipeline)
    return tx.scalar(sent.join(ResultRow).join(DeliveryRow)) or 0


def _should_have_replaced(
    tx: Transaction, settings: Settings, job: JobRow, forgotten: Sequence[ListedObject]
) -> bool:
    """Not if they replaced it: then the PACS has one current result, and a better-informed one."""
    from node.ledger.results.files import read_headers

    if job.release is not Release.RELEASED:
        return job.release in LIVE
    first = select(ResultRow).filter_by(job_id=job.id).order_by(ResultRow.id).limit(1)
    (header,) = read_headers(settings, tx.scalars(first))
    created = datetime.strptime(header.SeriesDate + header.SeriesTime, "%Y%m%d%H%M%S")
    edition = next_edition(tx, job.study_id, job.pipeline) - 1
    return any((one.created or created, one.edition) <= (created, edition) for one in forgotten)
