"""A study's routing in the ledger: the router's claim on it, and each way in which that ends."""

from collections.abc import Sequence
from enum import Enum

from sqlalchemy import select

from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.jobs.upsert import Plan, current_job, end_unfinished, place_job
from node.ledger.notifying import notify, notify_of_end
from node.ledger.results.standing import inputs_rejected
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import InstanceRow, StudyRow
from pipelines.contract import Need
from pipelines.imaging.study import Skipped

ROUTING_ATTEMPTS = 5


class Adoption(Enum):
    """What came of a study that holds only outlines of another. Its value is for people."""

    ADOPTED = "Its outline was drawn on another study of the patient, and is analysed there."
    OTHER_PATIENT = "Its outline names the images of another study, whose patient is not the same."


def claim(ledger: Ledger, study_id: int) -> bool:
    """Take the lease of a settled study. False if it is not due, or another router has it."""
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        if study is None or study.route_at is None:
            return False
        if max(study.route_at, study.routing_until) > tx.now:
            return False
        # Counted first, so that a study that kills the scheduler cannot do so for ever.
        study.routing_attempts += 1
        if study.routing_attempts <= ROUTING_ATTEMPTS:
            study.routing_until = tx.now + ledger.settings.work.lease_s
            return True
        study.reason = "It could not be routed: the scheduler stopped when it tried."
        _give_up(tx, ledger.settings, study)
        return False


def finish(
    ledger: Ledger,
    routed: StudyRow,
    plans: Sequence[Plan],
    *,
    adoption: Adoption | None,
    why_unwanted: str,
    skipped: Sequence[Skipped],
) -> None:
    """Give a study its planned jobs and end its others, unless it has changed since `routed`."""
    with ledger.write() as tx:
        if (study := tx.lock_study(routed.id)) is None:
            return
        _end_lease(study)
        if (study.revision, study.route_at) != (routed.revision, routed.route_at):
            return
        of_outlines = adoption.value if adoption else ""
        _rest(study, "" if plans else of_outlines or why_unwanted)
        study.adopted = adoption is Adoption.ADOPTED
        for files in skipped[:20]:
            detail = f"{len(files.paths)} file(s) left out: {files.reason}"
            tx.note("left out", detail, study_id=study.id)
        if not plans:
            tx.note("not routed", study.reason, study_id=study.id)
        for plan in plans:
            job = current_job(tx, study.id, plan.pipeline)
            told = job if job and job.release and job.state is JobState.WAITING else None
            place_job(tx, study, plan)
            if told and told.is_current and told.state is JobState.DECLINED:  # with no worker
                notify_of_end(tx, ledger.settings, told)
        reason = of_outlines or "No rule or ask applies any more."
        end_unfinished(tx, study, JobState.DECLINED, reason, kept=[one.pipeline for one in plans])


def finish_empty(ledger: Ledger, routed: StudyRow, *, again: bool) -> None:
    """End the routing of a study with no objects, for good or to try fetching them `again`."""
    with ledger.write() as tx:
        if study := tx.lock_study(routed.id):
            _end_lease(study)
            if again:
                study.route_soon(tx.now + ledger.settings.routing.longest_poll_s)
            elif study.revision == routed.revision:
                _rest(study, "None of its objects is left: they have expired, or were rejected.")
                end_unfinished(tx, study, JobState.DECLINED, study.reason)


def put_off(ledger: Ledger, study_id: int, reason: str, gap_s: float) -> None:
    """Route a study later, at no cost to its attempts."""
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            if study.reason != reason:  # the timeline says it once
                tx.note("routing put off", reason, study_id=study_id)
            study.reason = reason
            _end_lease(study)
            study.route_soon(tx.now + gap_s)


def fail(ledger: Ledger, study_id: int, why: str, *, final: bool) -> None:
    """End an attempt. Unless it is `final` or the last, another follows when the lease ends."""
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            study.reason = f"It could not be routed: {why}"
            if final or study.routing_attempts >= ROUTING_ATTEMPTS:
                _give_up(tx, ledger.settings, study)


def end_overdue_waits(ledger: Ledger) -> None:
    """Route each study whose job has waited long enough. The search for a prior ends its own."""
    with ledger.read() as tx:
        waiting = select(JobRow.study_id).filter_by(state=JobState.WAITING)
        due = (JobRow.deadline_at <= tx.now) | (JobRow.answer_at <= tx.now)
        overdue = waiting.where(due, JobRow.need != Need.PRIOR)
        study_ids = set(tx.scalars(overdue))
    for study_id in study_ids:
        with ledger.write() as tx:
            if (study := tx.lock_study(study_id)) and study.route_at is None:
                study.route_at = tx.now


def route_unless_adopted(ledger: Ledger, outlines_id: int) -> None:
    """Route a study of outlines that came before their images, so that it says where they went."""
    with ledger.write() as tx:
        if (study := tx.lock_study(outlines_id)) and study.pushed and not study.adopted:
            study.route_soon(tx.now)


def adopt_outlines(ledger: Ledger, scan_id: int, outlines: StudyRow) -> None:
    """Count a study of outlines as new input of the scan that they were drawn on."""
    with ledger.write() as tx:
        if scan := tx.lock_study(scan_id):
            scan.pushed, scan.urgent = True, scan.urgent or outlines.urgent
            if scan.last_received_at < outlines.last_received_at:
                scan.last_received_at = outlines.last_received_at
                scan.revision += 1
            scan.route_soon(tx.now)


def disown_outlines(ledger: Ledger, scan_id: int, sop_uids: set[str]) -> None:
    """Treat outlines from another patient's study as rejected inputs of a scan."""
    with ledger.write() as tx:
        if scan := tx.lock_study(scan_id):
            own = select(InstanceRow.sop_uid).filter_by(study_id=scan_id)
            inputs_rejected(tx, scan, sop_uids.difference(tx.scalars(own)))


def _end_lease(study: StudyRow) -> None:
    study.routing_until, study.routing_attempts = 0, 0


def _rest(study: StudyRow, reason: str, *, failed: bool = False) -> None:
    study.route_at, study.reason, study.routing_failed, study.adopted = None, reason, failed, False


def _give_up(tx: Transaction, settings: Settings, study: StudyRow) -> None:
    _end_lease(study)
    _rest(study, study.reason, failed=True)
    tx.note("routing failed", study.reason, study_id=study.id)
    end_unfinished(tx, study, JobState.FAILED, study.reason)
    notify(tx, settings, {"event": "routing_failed", "study": study.id})
