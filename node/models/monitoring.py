"""Keeps each active model's real performance and drift up to date in the ledger."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sqlalchemy import func, select

from node.analysis.model_store import ModelStore
from node.collect.keys import KEY_NAME, Key
from node.ledger.database import Ledger, Transaction
from node.ledger.notifying import notify
from node.ledger.outcomes import store_report
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState
from node.ledger.schema.monitor import OutcomeRow, WatchRow
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.holdings import patient_of
from node.logs import log, log_failure
from node.models import drift, outcomes
from pipelines.findings import Provenance
from pipelines.identity import VERSION
from pipelines.registry import pipeline_names
from pipelines.tables import normal_word

LOOK_EVERY_S = 120
_JOBS_LOOKED_AT = 400
_ANSWERED = (JobRow.state == JobState.DONE) & JobRow.is_current


class ModelMonitor:
    """Refreshes each pipeline's report now and then, or at once when woken."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._wake = ledger, threading.Event()

    def wake(self) -> None:
        self._wake.set()

    def run(self, stop: threading.Event) -> None:
        while True:
            self._wake.wait(LOOK_EVERY_S)
            self._wake.clear()
            if stop.is_set():
                return
            for pipeline in pipeline_names():
                try:
                    refresh(self._ledger, pipeline)
                except (ImportError, FileNotFoundError):
                    continue  # the models page and the checks report it
                except Exception as error:  # noqa: BLE001 - the other models are still watched
                    log_failure(f"Watching the {pipeline} model", error)


def refresh(ledger: Ledger, pipeline: str) -> None:
    """Report anew on a pipeline's active model, if its cases or outcomes have changed."""
    model_id = ModelStore(ledger.settings.models_dir).active_id(pipeline)
    with ledger.read() as tx:
        taken_back = func.count().filter(outcomes.TAKEN_BACK)
        done = select(func.count(), func.max(JobRow.queued_at), taken_back).where(_ANSWERED)
        known = select(func.count(), func.max(OutcomeRow.entered_at))
        state = [tuple(tx.execute(q.filter_by(pipeline=pipeline)).one()) for q in (done, known)]
        stamp, earlier = repr((VERSION, model_id, *state)), tx.get(WatchRow, pipeline)
        if earlier.stamp == stamp if earlier else not any(rows for rows, *_ in state):
            return
        report = _report(tx, ledger, pipeline)
    if report is None and earlier is None:
        return
    with ledger.write() as tx:
        store_report(tx, pipeline, stamp, report and report | {"model": model_id})
        for kind in ("performance", "drift"):
            alert = report and report[kind]["alert"]
            if alert and not (earlier and earlier.report[kind]["alert"]):
                log.warning("The %s model: %s", pipeline, alert)
                payload = {"event": "model_alert", "pipeline": pipeline, "kind": kind}
                notify(tx, ledger.settings, payload)


def _report(tx: Transaction, ledger: Ledger, pipeline: str) -> dict[str, Any] | None:
    # It loads scikit-learn, which would hold up the service's start by a second.
    from node.models import performance

    settings = ledger.settings
    if (card := outcomes.active_card(settings, pipeline)) is None:
        return None
    key = Key.load(settings.data_dir / KEY_NAME)
    on_phantoms = card.provenance is Provenance.PHANTOM
    evidence = {"name": card.name, "version": card.version, "sentence": card.sentence()}

    def why_unfit(study: StudyRow, findings: Mapping[str, Any], seen: set[str]) -> str | None:
        pseudonym = key.patient(patient_of(study), study.uid)
        if bool(findings.get("phantom")) != on_phantoms:
            return "patients, whom a phantom model never scores" if on_phantoms else "phantoms"
        if study.patient_id in card.training_patients or pseudonym in card.training_patients:
            return "training patients"
        if pseudonym in seen:
            return "further studies of a counted patient"
        seen.add(pseudonym)
        return None

    analysed = select(StudyRow, FindingsRow.entry, outcomes.TAKEN_BACK).select_from(JobRow)
    analysed = (
        analysed.where(_ANSWERED).filter_by(pipeline=pipeline).join(StudyRow).join(FindingsRow)
    )
    analysed = analysed.execution_options(yield_per=20)

    recent, seen = [], set[str]()
    if card.reference:
        latest = analysed.order_by(JobRow.id.desc()).limit(_JOBS_LOOKED_AT)
        with tx.execute(latest) as rows:
            for study, findings, taken_back in rows:
                if not (taken_back or why_unfit(study, findings, seen)):
                    recent.append(drift.feature_values(card, findings))
                if len(recent) == drift.RECENT_CASES:
                    break

    same_case = (OutcomeRow.study_id == JobRow.study_id) & (OutcomeRow.pipeline == pipeline)
    names = [name for name in outcomes.classes(settings, pipeline) if name != outcomes.OTHER]
    if not names:
        entered = tx.scalars(select(OutcomeRow.label).filter_by(pipeline=pipeline).distinct())
        names = list({normal_word(label): label for label in sorted(entered)}.values())
    words, cases, left_out, seen = set(map(normal_word, names)), [], Counter[str](), set()
    with_outcome = analysed.join(OutcomeRow, same_case).add_columns(OutcomeRow.label)
    for study, findings, taken_back, label in tx.execute(with_outcome.order_by(JobRow.id)):
        if taken_back:
            left_out["withdrawn results"] += 1
        elif not evidence.items() <= (findings["model"] or {}).items():
            left_out["not analysed with this model"] += 1
        elif normal_word(label) not in words:
            left_out["outcomes that are none of its classes"] += 1
        elif reason := why_unfit(study, findings, seen):
            left_out[reason] += 1
        else:
            cases.append(performance.ScoredCase.of(label, findings))
    return {
        "at": tx.now,
        "on_phantoms": on_phantoms,
        "performance": performance.assess(card, names, cases) | {"left_out": dict(left_out)},
        "drift": drift.assess(card, recent),
    }
