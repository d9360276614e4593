"""Turns a settled study into jobs."""

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import or_, select

from node.analysis import run
from node.analysis.rules import RoutingMatch, why_unwanted
from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.jobs.upsert import Plan, current_job, end_unfinished, place_job
from node.ledger.notifying import notify, notify_of_end
from node.ledger.results.standing import is_good, last_answer
from node.ledger.schema.jobs import UNFINISHED, JobState
from node.ledger.schema.studies import AskRow, InstanceRow, PriorRow, StudyRow
from node.logs import describe, log_failure
from node.route.adopting import ADOPTED, hand_over_outlines
from node.route.basis import basis_of
from node.route.checking import check_before_routing
from node.route.emptied import settle_if_empty
from node.route.stored import StoredRequest, StoredStudy, load_request, load_study, load_wants
from pipelines.contract import Declined, Need, Ready, Waiting
from pipelines.errors import InputError
from pipelines.regions.asks import missing_images
from pipelines.regions.labels import DEFAULT_NAMES
from pipelines.registry import load_pipeline

ROUTING_ATTEMPTS = 5


def route_study(ledger: Ledger, study_id: int) -> None:
    """Route a study if it has settled and no other scheduler has it."""
    if not _claim(ledger, study_id):
        return
    try:
        if not check_before_routing(ledger, study_id) or settle_if_empty(ledger, study_id):
            return
        stored = load_study(ledger, study_id)
        of_outlines = hand_over_outlines(ledger, stored)
        wants = [] if of_outlines == ADOPTED else load_wants(ledger, stored)
        plans = [_plan(ledger, stored, want) for want in wants]
        _reopen_later_studies(ledger, stored.row)
    except Exception as error:  # noqa: BLE001 - whatever it is, the study must say why
        log_failure(f"Routing study {study_id}", error)
        with ledger.write() as tx:
            if study := tx.lock_study(study_id):
                study.reason = f"It could not be routed: {describe(error)}"
                # After bad input, trying again would change nothing.
                if isinstance(error, InputError) or study.routing_attempts >= ROUTING_ATTEMPTS:
                    _give_up(tx, ledger.settings, study)
        return
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        if study is None:
            return
        study.routing_until, study.routing_attempts = 0, 0
        if (study.revision, study.route_at) != (stored.row.revision, stored.row.route_at):
            return
        study.route_at, study.routing_failed = None, False
        study.reason = "" if plans else of_outlines or why_unwanted(ledger.settings, stored.study)
        _note_skipped(tx, stored)
        if not plans:
            tx.note("not routed", study.reason, study_id=study_id)
        for plan in plans:
            job = current_job(tx, study_id, plan.pipeline)
            told = job if job and job.release and job.state is JobState.WAITING else None
            place_job(tx, study, plan)
            if told and told.is_current and told.state is JobState.DECLINED:  # with no worker
                notify_of_end(tx, ledger.settings, told)
        kept = [plan.pipeline for plan in plans]
        reason = of_outlines or "No rule or ask applies any more."
        end_unfinished(tx, study, JobState.DECLINED, reason, kept=kept)


def _claim(ledger: Ledger, study_id: int) -> bool:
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


def _give_up(tx: Transaction, settings: Settings, study: StudyRow) -> None:
    study.route_at, study.routing_attempts, study.routing_until = None, 0, 0
    study.routing_failed = True
    tx.note("routing failed", study.reason, study_id=study.id)
    end_unfinished(tx, study, JobState.FAILED, study.reason)
    notify(tx, settings, {"event": "routing_failed", "study": study.id})


def _plan(ledger: Ledger, stored: StoredStudy, want: RoutingMatch) -> Plan:
    plan = Plan(
        pipeline=want.pipeline,
        because=want.because,
        asked=want.asked,
        urgent=want.urgent or stored.row.urgent,
    )
    deadlines = _deadlines(ledger, stored.row, want.pipeline)
    try:
        if deadlines[Need.IMAGES] > ledger.clock() and (
            missing := _awaited_images(ledger, stored, want)
        ):
            reason = f"{len(missing)} images that an outline or mark refers to have not arrived."
            return replace(
                plan, need=Need.IMAGES, reason=reason, deadline_at=deadlines[Need.IMAGES]
            )
        loaded = load_request(ledger, stored, want.pipeline, asked=want.asked)
        selection = run.select(load_pipeline(want.pipeline), loaded.request)
    except Exception as error:  # noqa: BLE001 - one pipeline's fault must not stop the others
        # The worker meets the same fault, and fails the job where people will see it.
        log_failure(f"Selecting for {want.pipeline} in study {stored.row.id}", error)
        return replace(plan, key=_digest("fault", sorted(stored.digests.values())))
    plan = replace(plan, choices=[asdict(choice) for choice in selection.choices])
    if not isinstance(selection, Ready):
        plan = replace(plan, reason=selection.reason, advice=selection.advice)
    if isinstance(selection, Waiting) and selection.need is Need.PRIOR and not loaded.request.prior:
        return replace(plan, need=Need.PRIOR, deadline_at=deadlines[Need.PRIOR])
    plan = replace(
        plan,
        key=job_key(want.pipeline, loaded, selection),
        declined=not isinstance(selection, Ready),
        basis=basis_of(ledger, stored, want.pipeline, loaded, selection),
        fetch_until=deadlines[Need.IMAGES],
    )
    if not isinstance(selection, Waiting) or selection.need is Need.PRIOR:
        return plan
    deadline = deadlines[selection.need]
    if deadline <= ledger.clock() or _nothing_to_add(ledger, stored, want.pipeline):
        return plan
    answer_at = None
    if selection.need is Need.MARK and want.by_person:
        routing = ledger.settings.routing
        answer_at = deadline - routing.wait_for_mark_s + routing.say_unmarked_after_s
    return replace(plan, need=selection.need, deadline_at=deadline, answer_at=answer_at)


def _awaited_images(ledger: Ledger, stored: StoredStudy, want: RoutingMatch) -> set[str]:
    """Those that an outline or mark refers to, unless they came and were set aside."""
    names = getattr(ledger.settings.for_pipeline(want.pipeline), "lesion_names", DEFAULT_NAMES)
    missing = {one.sop_uid for one in missing_images(stored.study, marks=want.asked, names=names)}
    if missing:
        with ledger.read() as tx:
            came = select(InstanceRow.sop_uid).filter_by(study_id=stored.row.id)
            missing -= set(tx.scalars(came.where(InstanceRow.set_aside.is_not(None))))
    return missing


def _nothing_to_add(ledger: Ledger, stored: StoredStudy, pipeline: str) -> bool:
    """A report that follows a study whose images have expired is no reason to fetch them."""
    if stored.study.stacks or stored.study.photographs:
        return False
    with ledger.read() as tx:
        return is_good(last_answer(tx, stored.row.id, pipeline))


def job_key(name: str, loaded: StoredRequest, selection: Ready[Any] | Waiting | Declined) -> str:
    """Equal for two jobs exactly when the second would only repeat the first."""
    request, study = loaded.request, loaded.request.study
    if not isinstance(selection, Ready):
        patient = asdict(study.patient)
        return _digest(name, request.asked, selection.reason, patient, study.accession_number)
    pipeline = load_pipeline(name)
    model = request.model or pipeline.shipped_model()
    return _digest(
        name,
        pipeline.version,
        request.asked,
        request.settings.model_dump(),
        model and model.digest,
        sorted({loaded.digests[instance.path] for instance in selection.instances}),
    )


def _digest(*parts: object) -> str:
    def plain(value: object) -> object:
        # A set's order differs from one process to the next.
        return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()


def _deadlines(ledger: Ledger, study: StudyRow, pipeline: str) -> dict[Need, float]:
    """Waits run from the last input or ask, so late input reopens one that had ended."""
    with ledger.read() as tx:
        ask = tx.get(AskRow, (study.id, pipeline))
        job, answered = current_job(tx, study.id, pipeline), last_answer(tx, study.id, pipeline)
    since = dict.fromkeys(Need, max(study.last_received_at, ask.asked_at if ask else 0))
    if answered:  # a comparison can be made again long after the last input
        began = job.created_at if job and job.state in UNFINISHED else ledger.clock()
        since[Need.PRIOR] = max(since[Need.PRIOR], began)
    wait_s = ledger.settings.routing.wait_s
    return {
        need: study.hurried_at if study.hurried_at >= at else at + wait_s(need)
        for need, at in since.items()
    }


def _note_skipped(tx: Transaction, stored: StoredStudy) -> None:
    for skipped in stored.study.skipped[:20]:
        detail = f"{len(skipped.paths)} file(s) left out: {skipped.reason}"
        tx.note("left out", detail, study_id=stored.row.id)


def _reopen_later_studies(ledger: Ledger, study: StudyRow) -> None:
    """This study may be a better prior than they found, or be their prior and have changed."""
    if study.started is None:
        return
    found_date = (
        select(StudyRow.started).where(StudyRow.id == PriorRow.prior_id).correlate(PriorRow)
    )
    later = (StudyRow.patient_id == study.patient_id) & (StudyRow.started > study.started)
    outdated = (
        select(PriorRow.study_id, PriorRow.pipeline)
        .join(StudyRow, StudyRow.id == PriorRow.study_id)
        .where(StudyRow.instance_count > 0, PriorRow.revision.is_not(None))
        .where(
            or_(
                (PriorRow.prior_id == study.id) & (PriorRow.prior_revision != study.revision),
                later & PriorRow.prior_id.is_(None),
                later & (found_date.scalar_subquery() < study.started),
            )
        )
    )
    with ledger.read() as tx:
        searches = tx.execute(outdated).all()
    for study_id, pipeline in searches:
        with ledger.write() as tx:
            follow_up = tx.lock_study(study_id)
            if follow_up and (search := tx.get(PriorRow, (study_id, pipeline))):
                search.revision = None
                follow_up.route_soon(tx.now)
