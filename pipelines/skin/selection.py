"""Finds a whole capture in a study, and the last one before it, from headers alone."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from pipelines.contract import Declined, Need, NoPrior, Ready, Request, Waiting
from pipelines.imaging import Study
from pipelines.skin.capture import Capture, read_capture
from pipelines.skin.method.context import MIN_LESIONS

_TOO_FEW = f"fewer than {MIN_LESIONS} lesions with a position and a diameter"
_IMPORT_ADVICE = "Convert the scanner's export with `coread import skin`, and send that study."


@dataclass(frozen=True)
class SkinInputs:
    """A capture, and the last one before it."""

    capture: Capture
    prior: Capture | NoPrior
    prior_date: date | None = None


def comparable_capture(study: Study) -> Capture | str:
    """An earlier study's capture, or why its lesions cannot be matched."""
    capture = read_capture(study)
    return capture if _can_match(capture) else f"it has {_TOO_FEW}"


def _can_match(capture: Capture) -> bool:
    return bool(capture.lesions.is_comparable.sum() >= MIN_LESIONS)


def _with_prior(request: Request[Any], capture: Capture) -> Ready[SkinInputs] | Waiting:
    prior: Capture | NoPrior | Waiting = NoPrior(f"This capture has {_TOO_FEW}.")
    if _can_match(capture):
        prior = request.select_prior(comparable_capture)
    if isinstance(prior, Waiting):
        return prior
    if isinstance(prior, NoPrior):
        return Ready(SkinInputs(capture, prior), capture.instances)
    started = request.prior_study.started if request.prior_study else None
    inputs = SkinInputs(capture, prior, started.date() if started else None)
    return Ready(inputs, (*capture.instances, *prior.instances))


def select_inputs(request: Request[Any]) -> Ready[SkinInputs] | Waiting | Declined:
    """Read the capture, once all of its tiles are there."""
    if not request.asked:
        return Declined("Skin triage is a classification, so it runs only when asked for.")
    capture = read_capture(request.study)
    if capture.missing_tiles:
        # The top of a ranking means little while some of the lesions are absent.
        return Waiting(
            Need.IMAGES,
            f"{capture.missing_tiles} tiles that the capture's report lists are missing.",
            "Send the whole study again.",
        )
    if capture.entries:
        return _with_prior(request, capture)
    if capture.other_photographs:
        return Declined(
            "The study's photographs are not declared total-body tiles. Dermoscopy, wound and "
            "phone photographs are outside the model's scope.",
            _IMPORT_ADVICE,
        )
    reason = "The study has no total-body photography tiles or lesion measurements."
    return Waiting(Need.SERIES, reason, _IMPORT_ADVICE)
