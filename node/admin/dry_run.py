"""Tries the rules and every pipeline on a stored study, and changes nothing."""

from dataclasses import dataclass

from node.admin.detail import find_study
from node.analysis import run
from node.analysis.rules import RoutingMatch
from node.ledger.database import Ledger
from node.logs import describe, log_failure
from node.route.stored import StoredStudy, load_request, load_study, load_wants
from pipelines.contract import Ready, Waiting
from pipelines.errors import InputError
from pipelines.imaging.study import Choice
from pipelines.registry import load_pipeline, pipeline_names


@dataclass(frozen=True)
class DryRunResult:
    pipeline: str
    want: RoutingMatch | None
    """None if nothing routes the study there; the rest then says what an ask would give."""
    answer: str
    reason: str = ""
    choices: tuple[Choice, ...] = ()


def stored_study(ledger: Ledger, study_id: int) -> StoredStudy:
    with ledger.read() as tx:
        if not find_study(tx, study_id).instance_count:
            raise InputError("The images are no longer here. Send the study again.")
    return load_study(ledger, study_id)


def try_rules(ledger: Ledger, stored: StoredStudy) -> list[DryRunResult]:
    wants = {want.pipeline: want for want in load_wants(ledger, stored)}
    verdicts = [_verdict(ledger, stored, name, wants.get(name)) for name in pipeline_names()]
    return sorted(verdicts, key=lambda verdict: verdict.want is None)


def _verdict(
    ledger: Ledger, stored: StoredStudy, name: str, want: RoutingMatch | None
) -> DryRunResult:
    try:
        request = load_request(ledger, stored, name, asked=want.asked if want else True).request
        selection = run.select(load_pipeline(name), request)
    except Exception as error:  # noqa: BLE001 - one pipeline's fault must not hide the others
        log_failure(f"Trying {name} on study {stored.row.id}", error)
        return DryRunResult(name, want, "failed", describe(error))
    if isinstance(selection, Ready):
        return DryRunResult(name, want, "ready", "", selection.choices)
    answer = "waiting" if isinstance(selection, Waiting) else "declined"
    return DryRunResult(name, want, answer, selection.reason, selection.choices)
