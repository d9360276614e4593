"""A worker's side of one job: claim it, analyse, store the results, commit."""

import errno
from dataclasses import replace
from typing import Any

from sqlalchemy.exc import OperationalError

from node.analysis import run
from node.analysis.run import Analysis, Selection
from node.config import Settings
from node.ledger.database import Ledger
from node.ledger.jobs import leases
from node.ledger.results.files import discard_results, read_headers, store_results
from node.ledger.results.forgotten import bars_refusal, next_edition, unrecalled
from node.ledger.results.releases import released_results
from node.ledger.schema.forgotten import ForgottenRow
from node.ledger.schema.jobs import JobRow, JobState, ResultRow
from node.logs import describe, log, log_failure
from node.messages.content import REPLACEMENT_NOTICE
from node.results.context import ResultReference
from node.route.basis import basis_of
from node.route.router import job_key
from node.route.stored import forget_studies, load_request, load_study
from node.work.watchdog import watchdog
from pipelines.answers import awaits_prior
from pipelines.contract import Declined, Request, Waiting
from pipelines.dicom.source import INHERITED, SourceObject, read_only
from pipelines.registry import load_pipeline

_PASSING_ERRNOS = frozenset(
    (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE)
)


def run_job(ledger: Ledger, job_id: int, holder: str) -> None:
    """Claim a job and run it. Whatever goes wrong becomes the job's reason."""
    job = leases.claim(ledger, job_id, holder)
    if job is None:
        return
    try:
        with watchdog(ledger, job):
            _attempt(ledger, job)
    except MemoryError:
        limit = ledger.settings.work.memory_limit_mb
        leases.fail(ledger, job, f"It needed more than the limit of {limit} MB.", final=True)
    except Exception as error:  # noqa: BLE001 - whatever it is, the job must say why
        log_failure(f"Job {job.id}", error)
        if isinstance(error, OSError) and error.errno in _PASSING_ERRNOS:
            leases.hold_back(ledger, job, f"The disk cannot be used: {error.strerror}.")
        elif isinstance(error, OperationalError):
            leases.hold_back(ledger, job, "The ledger could not be used.")
        else:
            leases.fail(ledger, job, describe(error))
    finally:
        forget_studies()  # a worker's memory is for the next analysis


def _attempt(ledger: Ledger, job: JobRow) -> None:
    settings, pipeline = ledger.settings, load_pipeline(job.pipeline)
    stored = load_study(ledger, job.study_id)
    failed = leases.is_spent(settings, job)
    selection: Selection
    basis = None
    if failed:
        request = Request(stored.study, settings.for_pipeline(job.pipeline), job.asked)
        selection = Declined("The analysis failed.", f"Tell the PACS administrator: job {job.id}.")
        key = job.key
    else:
        loaded = load_request(ledger, stored, job.pipeline, asked=job.asked)
        request, selection = loaded.request, run.select(pipeline, loaded.request)
        if awaits_prior(selection) and not request.prior:
            leases.postpone(ledger, job, "Its prior has changed.")
            return
        key = job_key(job.pipeline, loaded, selection)
        basis = basis_of(ledger, stored, job.pipeline, loaded, selection)
        if isinstance(selection, Waiting) and job.answer_at is not None:
            selection = _still_waiting(settings, selection)
    done = _analyse_in_place_of_earlier(ledger, job, request, selection)
    done = replace(done, masks=())  # a liver's mask can outweigh all the files to be written
    if failed:
        done = replace(done, entry=done.entry | {"status": JobState.FAILED, "reason": job.reason})
    elif basis and done.entry["status"] != JobState.DONE:
        basis = replace(basis, refuses=True)
    rows = store_results(settings, job.id, stored.study.uid, done.objects)
    if leases.finish(ledger, job, key, done.entry, rows, basis, done.content):
        log.info("Job %d (%s) %s", job.id, job.pipeline, done.entry["status"])
    else:
        discard_results(settings, rows)


def _still_waiting(settings: Settings, selection: Waiting) -> Waiting:
    hours = settings.routing.wait_for_mark_s / 3600
    outlook = (
        f"coread looks for a mark for {round(hours, 2):g} h. When it finds one, a result replaces "
        "this answer. After that time, send the study again."
    )
    return replace(selection, advice=f"{selection.advice} {outlook}".strip())


def _analyse_in_place_of_earlier(
    ledger: Ledger, job: JobRow, request: Request[Any], selection: Selection
) -> Analysis:
    settings, pipeline = ledger.settings, load_pipeline(job.pipeline)
    with ledger.read() as tx:
        of_job = tx, job.study_id, job.pipeline
        earlier, forgotten = released_results(*of_job), unrecalled(*of_job)
        edition, barred = next_edition(*of_job), bars_refusal(*of_job)
    times = []
    if earlier:
        (header,) = read_headers(settings, earlier[:1])
        times.append(SourceObject(header).local_time(header.SeriesDate + header.SeriesTime))
    if forgotten and forgotten[0].created:
        header = read_only(request.study.instances[0].path, *INHERITED)
        times.append(SourceObject(header).local_time(f"{forgotten[0].created:%Y%m%d%H%M%S}"))
    replaced: list[ResultRow | ForgottenRow] = [*forgotten, *earlier]
    done = run.analyse(
        settings,
        pipeline,
        request,
        selection,
        replaces=tuple(
            ResultReference(row.kind, row.sop_class_uid, row.series_uid, row.sop_uid)
            for row in replaced
        ),
        replaced_created=max(times, default=None),
        edition=edition,
    )
    if done.content is None:
        return replace(done, objects=()) if barred else done
    if forgotten and not earlier:  # no message of ours is on record for this one to correct
        notes = (REPLACEMENT_NOTICE, *done.content.notes)
        return replace(done, content=done.content.model_copy(update={"notes": notes}))
    return done
