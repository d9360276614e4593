"""Takes a destination's report on the objects that we asked it to commit to."""

from pynetdicom.events import Event

from node.ledger.database import Ledger
from node.ledger.deliveries.attempts import record_commitment
from node.net.commitment import Commitment
from node.net.status import INVALID_ARGUMENT, SUCCESS
from node.net.transfer import DECODING_ERRORS
from pipelines.identity import is_result_uid


def take_report(event: Event, ledger: Ledger) -> tuple[int, None]:
    """Handles N-EVENT-REPORT, on our association or on one that the destination opened."""
    try:
        report = Commitment.decode(event.event_information)
    except DECODING_ERRORS:
        return INVALID_ARGUMENT, None
    for item in report.items:
        if is_result_uid(item.sop_uid):
            record_commitment(ledger, report.transaction_uid, item, event.assoc.remote["ae_title"])
    return SUCCESS, None
