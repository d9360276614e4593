"""Finds a whole capture in a study, from headers alone."""

from typing import Any

from pipelines.contract import Declined, Need, Ready, Request, Waiting
from pipelines.skin.capture import Capture, read_capture

_IMPORT_ADVICE = "Convert the scanner's export with `coread import skin`, and send that study."


def select_inputs(request: Request[Any]) -> Ready[Capture] | Waiting | Declined:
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
        return Ready(capture, capture.instances)
    if capture.other_photographs:
        return Declined(
            "The study's photographs are not declared total-body tiles. Dermoscopy, wound and "
            "phone photographs are outside the model's scope.",
            _IMPORT_ADVICE,
        )
    reason = "The study has no total-body photography tiles or lesion measurements."
    return Waiting(Need.SERIES, reason, _IMPORT_ADVICE)
