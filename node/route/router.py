"""Turns a settled study into jobs."""

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import select

from node.analysis import run
from node.analysis.rules import RoutingMatch, why_unwanted
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs.upsert import Plan, current_job
from node.ledger.results.standing import is_good, last_answer
from node.ledger.routing import settling
from node.ledger.routing.priors import reopen_later_studies
from node.ledger.routing.settling import Adoption
from node.ledger.schema.jobs import UNFINISHED, JobRow
from node.ledger.schema.studies import AskRow, InstanceRow, StudyRow
from node.logs import describe, log_failure
from node.net.archive import archive_for
from node.route.adopting import hand_over_outlines
from node.route.basis import basis_of
from node.route.checking import check_before_routing, watch_for_marks
from node.route.forgotten import ask_for_forgotten
from node.route.retrieval import fetch_missing
from node.route.stored import StoredRequest, StoredStudy, load_request, load_study, load_wants
from pipelines.answers import awaits_prior
from pipelines.contract import Declined, Need, Ready, Waiting
from pipelines.errors import InputError
from pipelines.regions.asks import missing_images
from pipelines.regions.labels import DEFAULT_NAMES, pipelines_named
from pipelines.regions.readers.annotations import read_annotations
from pipelines.registry import load_pipeline


def route_study(ledger: Ledger, study_id: int) -> None:
    """Route a study if it has settled and no other scheduler has it."""
    if not settling.claim(ledger, study_id):
        return
    try:
        if not check_before_routing(ledger, study_id) or _settle_if_empty(ledger, study_id):
            return
        stored = load_study(ledger, study_id)
        adoption = hand_over_outlines(ledger, stored)
        matches = [] if adoption is Adoption.ADOPTED else load_wants(ledger, stored)
        plans = [_plan(ledger, stored, match) for match in matches]
        # A wait for a prior ends in another routing, which checks with the PACS anyway.
        if any(plan.need is not Need.PRIOR for plan in plans):
            ask_for_forgotten(ledger, stored.row)
        reopen_later_studies(ledger, stored.row)
    except Exception as error:  # noqa: BLE001 - whatever it is, the study must say why
        log_failure(f"Routing study {study_id}", error)
        # After bad input, trying again would change nothing.
        return settling.fail(ledger, study_id, describe(error), final=isinstance(error, InputError))
    settling.finish(
        ledger,
        stored.row,
        plans,
        adoption=adoption,
        why_unwanted="" if plans or adoption else why_unwanted(ledger.settings, stored.study),
        skipped=stored.study.skipped,
    )
    watch_for_marks(ledger, study_id)


def _settle_if_empty(ledger: Ledger, study_id: int) -> bool:
    """End this routing of a study with no objects. For a flawed result they are fetched again."""
    with ledger.read() as tx:
        before = tx.get_one(StudyRow, study_id)
        if before.instance_count:
            return False
        current = select(JobRow.id).filter_by(study_id=study_id, is_current=True)
        flawed = tx.scalar(current.where(JobRow.flaw.is_not(None)).limit(1))
    routing, again = ledger.settings.routing, False
    if flawed and (archive := archive_for(ledger.settings)):
        try:
            fetch_missing(ledger, archive, before.uid, None)
        except (TryAgainError, NeverWorksError) as error:
            in_time = ledger.clock() < before.last_received_at + routing.wait_for_series_s
            again = in_time and isinstance(error, TryAgainError)
    settling.finish_empty(ledger, before, again=again)
    return True


def _plan(ledger: Ledger, stored: StoredStudy, match: RoutingMatch) -> Plan:
    plan = Plan(
        pipeline=match.pipeline,
        because=match.because,
        asked=match.asked,
        urgent=match.urgent or stored.row.urgent,
    )
    deadlines = _deadlines(ledger, stored.row, match.pipeline)
    try:
        plan = replace(plan, input_key=_input_key(stored, match))
        if deadlines[Need.IMAGES] > ledger.clock() and (
            missing := _awaited_images(ledger, stored, match)
        ):
            reason = f"{len(missing)} images that an outline or mark refers to have not arrived."
            return replace(
                plan, need=Need.IMAGES, reason=reason, deadline_at=deadlines[Need.IMAGES]
            )
        loaded = load_request(ledger, stored, match.pipeline, asked=match.asked)
        selection = run.select(load_pipeline(match.pipeline), loaded.request)
    except Exception as error:  # noqa: BLE001 - one pipeline's fault must not stop the others
        # The worker meets the same fault, and fails the job where people will see it.
        log_failure(f"Selecting for {match.pipeline} in study {stored.row.id}", error)
        return replace(plan, key=_digest("fault", sorted(stored.digests.values())))
    plan = replace(plan, choices=[asdict(choice) for choice in selection.choices])
    if not isinstance(selection, Ready):
        plan = replace(plan, reason=selection.reason, advice=selection.advice)
    if awaits_prior(selection) and not loaded.request.prior:
        return replace(plan, need=Need.PRIOR, deadline_at=deadlines[Need.PRIOR])
    plan = replace(
        plan,
        key=job_key(match.pipeline, loaded, selection),
        declined=not isinstance(selection, Ready),
        basis=basis_of(ledger, stored, match.pipeline, loaded, selection),
        fetch_until=deadlines[Need.IMAGES],
    )
    if not isinstance(selection, Waiting) or selection.need is Need.PRIOR:
        return plan
    deadline = deadlines[selection.need]
    if deadline <= ledger.clock() or _nothing_to_add(ledger, stored, match.pipeline):
        return plan
    answer_at = None
    if selection.need is Need.MARK and match.by_person:
        routing = ledger.settings.routing
        answer_at = deadline - routing.wait_for_mark_s + routing.say_unmarked_after_s
    return replace(plan, need=selection.need, deadline_at=deadline, answer_at=answer_at)


def _input_key(stored: StoredStudy, match: RoutingMatch) -> str:
    """A digest of the ask and of the study's objects, without marks for other pipelines."""
    others = set()
    for instance, annotation in read_annotations(stored.study).items():
        asks = [pipelines_named(one.label) for one in annotation.drawings]
        asks += [pipelines_named(one.label) for one in annotation.outlines]
        if asks and all(named and match.pipeline not in named for named in asks):
            others.add(instance.path)
    own = {digest for path, digest in stored.digests.items() if path not in others}
    return _digest(match.because, match.asked, own)


def _awaited_images(ledger: Ledger, stored: StoredStudy, match: RoutingMatch) -> set[str]:
    """Those that an outline or mark refers to, unless they came and were set aside."""
    names = getattr(ledger.settings.for_pipeline(match.pipeline), "lesion_names", DEFAULT_NAMES)
    missing = {one.sop_uid for one in missing_images(stored.study, marks=match.asked, names=names)}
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
    """A digest that is equal for two jobs exactly when the second would repeat the first."""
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
