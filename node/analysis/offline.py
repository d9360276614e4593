"""Routing and analysis of files with no service: what `coread analyze` runs."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from node.analysis import run
from node.analysis.comparing import none_comparable, why_no_search, why_not_prior
from node.analysis.rules import RoutingMatch, wanted_pipelines
from node.analysis.run import Analysis, Selection, request_on
from node.config import Settings
from node.config.deliver import Destination
from node.logs import describe, log_failure
from node.messages.content import ReportUpdate
from node.messages.encode import encode_message, suffix_for
from pipelines.answers import awaits_prior
from pipelines.contract import Prior, Ready, Request
from pipelines.imaging.reading import Reading
from pipelines.imaging.stacks.splitting import grouped
from pipelines.imaging.study import Study
from pipelines.learning.bundle import Bundle
from pipelines.parallel import parallel_map, sharing_cores
from pipelines.registry import AnyPipeline, load_pipeline

Entry = dict[str, Any]

_SAMPLE_DESTINATIONS = (
    Destination(name="hl7", address="mllp://localhost:2575"),
    Destination(name="fhir", address="fhir+https://localhost"),
)
"""For the default settings of each format. Nothing connects to them."""


def analyse_studies(
    settings: Settings,
    studies: Sequence[Study],
    out: Path,
    *,
    pipeline: str | None = None,
    model: Bundle | None = None,
    processes: int = 1,
    messages: bool = False,
) -> Iterator[Entry]:
    """Write each job's results and yield its entry; `findings.json` is written last.

    Where a pipeline waits for a prior, a study that can serve as one gets no job of it itself.
    `messages` adds what HL7 and FHIR destinations would be sent.
    More than one process means forking, so the caller must have started no thread.
    """
    out.mkdir(parents=True, exist_ok=True)
    latest_first = _latest_first(studies)
    patients = grouped(latest_first, lambda study: study.patient.id)
    processes = min(processes, len(patients))
    work = partial(_write_patient, settings, out, pipeline, model, processes, messages)
    entries = []
    with parallel_map(processes) as each:
        for of_patient in each(work, patients):
            entries += of_patient
            yield from of_patient
    places = {study.uid: place for place, study in enumerate(latest_first)}
    entries.sort(key=lambda entry: places[entry["study_uid"]])
    (out / "findings.json").unlink(missing_ok=True)  # or it would keep its old permissions
    (out / "findings.json").write_text(json.dumps(entries, indent=1), encoding="utf-8")


def analyses_of(
    settings: Settings, studies: Sequence[Study], *, pipeline: str | None, model: Bundle | None
) -> list[Analysis]:
    """The same jobs in the same order as in `findings.json`, in this process and in memory."""
    latest_first = _latest_first(studies)
    found = [
        done
        for patient in grouped(latest_first, lambda study: study.patient.id)
        for done in reversed([*_analyse_patient(settings, pipeline, model, 1, patient)])
    ]
    places = {study.uid: place for place, study in enumerate(latest_first)}
    return sorted(found, key=lambda done: places[done.entry["study_uid"]])


def check_choice(pipeline: str | None, model: Bundle | None) -> None:
    """Raise `InputError` for a pipeline that does not exist, or a model that is another's."""
    if pipeline:
        load_pipeline(pipeline)
        if model:
            model.require_pipeline(pipeline)


def omissions(reading: Reading) -> Iterator[str]:
    """A sentence for each file, or group of files, that no analysis will see."""
    of_studies = (item for study in reading.studies for item in study.skipped)
    for skipped in (*reading.strays, *of_studies):
        more = f" and {len(skipped.paths) - 1} more" if len(skipped.paths) > 1 else ""
        yield f"Left out {skipped.paths[0]}{more}: {skipped.reason}"


def _latest_first(studies: Sequence[Study]) -> list[Study]:
    return sorted(studies, key=lambda study: study.started or datetime.min, reverse=True)


def _write_patient(
    settings: Settings,
    out: Path,
    pipeline: str | None,
    model: Bundle | None,
    processes: int,
    messages: bool,
    latest_first: Sequence[Study],
) -> list[Entry]:
    takers = (settings.message_destinations or _SAMPLE_DESTINATIONS) if messages else ()
    analyses = _analyse_patient(settings, pipeline, model, processes, latest_first)
    return [done.entry | {"files": write_result(done, out, takers)} for done in analyses][::-1]


def _analyse_patient(
    settings: Settings,
    pipeline: str | None,
    model: Bundle | None,
    processes: int,
    latest_first: Sequence[Study],
) -> Iterator[Analysis]:
    jobs: list[tuple[str, Request[Any], Selection | Exception]] = []
    priors: set[tuple[str, str]] = set()
    for study in latest_first:
        wants = [RoutingMatch(pipeline, "")] if pipeline else wanted_pipelines(settings, study)
        for want in wants:
            name = want.pipeline
            if (name, study.uid) in priors:
                continue
            given = model if model and model.card.pipeline == name else None
            request = request_on(settings, study, name, asked=want.asked, model=given)
            try:
                selected = _select_with_prior(load_pipeline(name), request, latest_first, priors)
                jobs.append((name, *selected))
            except Exception as error:  # noqa: BLE001 - `_analyse` reports it as this job's failure
                jobs.append((name, request, error))
    # Earliest first, since a study continues the tracking UIDs in its prior's findings.
    entries: dict[tuple[str, str], Entry] = {}
    for name, request, selection in reversed(jobs):
        if earlier := request.prior_study:
            request = replace(request, prior=Prior(earlier, entries.get((name, earlier.uid))))
        with sharing_cores(processes):
            done = _analyse(settings, load_pipeline(name), request, selection)
        entries[name, request.study.uid] = done.entry
        yield done


def _analyse(
    settings: Settings,
    pipeline: AnyPipeline,
    request: Request[Any],
    selection: Selection | Exception,
) -> Analysis:
    try:
        if isinstance(selection, Exception):
            raise selection
        return run.analyse(settings, pipeline, request, selection)
    except Exception as error:  # noqa: BLE001 - one study's fault must not cost the others
        log_failure(pipeline.name, error)
        failure = {"status": "failed", "reason": describe(error)}
        return Analysis(run.blank_entry(pipeline.name, request.study.uid) | failure, ())


def _select_with_prior(
    pipeline: AnyPipeline,
    request: Request[Any],
    latest_first: Sequence[Study],
    priors: set[tuple[str, str]],
) -> tuple[Request[Any], Selection]:
    selection = run.select(pipeline, request)
    if not awaits_prior(selection):
        return request, selection
    study = request.study
    comparable, passed_over = [], []
    for earlier in latest_first[latest_first.index(study) + 1 :]:
        if reason := why_no_search(study) or why_not_prior(pipeline, request, earlier):
            passed_over.append(reason)
        else:
            comparable.append(earlier)
    if not isinstance(selection, Ready):
        priors.update((pipeline.name, earlier.uid) for earlier in comparable)
    prior = Prior(comparable[0]) if comparable else none_comparable(passed_over)
    request = replace(request, prior=prior)
    return request, run.select(pipeline, request)


def write_result(done: Analysis, out: Path, takers: Sequence[Destination] = ()) -> list[str]:
    """Write a job's objects, and its messages for `takers`, in place of an earlier run's."""
    study = hashlib.sha256(done.entry["study_uid"].encode()).hexdigest()[:8]
    stem = f"{done.entry['pipeline']}-{study}"
    for outdated in (*out.glob(f"{stem}-*.dcm"), *out.glob(f"{stem}-*-message.*")):
        outdated.unlink()
    names = []
    for number, result in enumerate(done.objects, 1):
        names.append(f"{stem}-{number}-{result.kind}.dcm")
        result.dataset.save_as(out / names[-1])
    if content := done.content:
        update = ReportUpdate(
            uid=content.uid, report_uid=content.uid, created=content.created, new=content
        )
        for number, to in enumerate(takers, len(names) + 1):
            names.append(f"{stem}-{number}-message{suffix_for(to)}")
            (out / names[-1]).write_bytes(encode_message(update, to))
    return names
