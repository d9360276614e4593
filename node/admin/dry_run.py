"""Tries the rules and every pipeline on a stored study, and changes nothing."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from node.admin.detail import study_with_images
from node.analysis import run
from node.analysis.rules import RoutingMatch
from node.ledger.database import Ledger
from node.logs import describe, log_failure
from node.route.stored import StoredStudy, load_request, load_study, load_wants
from pipelines.contract import Ready, Waiting
from pipelines.imaging.study import Choice
from pipelines.registry import load_pipeline, pipeline_names


@dataclass(frozen=True)
class DryRunResult:
    """What one pipeline would make of a study."""

    pipeline: str
    match: Annotated[RoutingMatch | None, Field(serialization_alias="want")]
    """None if nothing routes the study there; the rest then says what an ask would give."""
    answer: str
    reason: str = ""
    choices: tuple[Choice, ...] = ()


def stored_study(ledger: Ledger, study_id: int) -> StoredStudy:
    """Load a study whose images are still here."""
    return load_study(ledger, study_with_images(ledger, study_id).id)


def try_rules(ledger: Ledger, stored: StoredStudy) -> list[DryRunResult]:
    """Ask the rules and every pipeline about a study; those that it is routed to come first."""
    matches = {match.pipeline: match for match in load_wants(ledger, stored)}
    results = [_try(ledger, stored, name, matches.get(name)) for name in pipeline_names()]
    return sorted(results, key=lambda result: result.match is None)


def _try(
    ledger: Ledger, stored: StoredStudy, name: str, match: RoutingMatch | None
) -> DryRunResult:
    try:
        request = load_request(ledger, stored, name, asked=match.asked if match else True).request
        selection = run.select(load_pipeline(name), request)
    except Exception as error:  # noqa: BLE001 - one pipeline's fault must not hide the others
        log_failure(f"Trying {name} on study {stored.row.id}", error)
        return DryRunResult(name, match, "failed", describe(error))
    if isinstance(selection, Ready):
        return DryRunResult(name, match, "ready", "", selection.choices)
    answer = "waiting" if isinstance(selection, Waiting) else "declined"
    return DryRunResult(name, match, answer, selection.reason, selection.choices)
