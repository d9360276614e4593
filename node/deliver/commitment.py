"""Takes a destination's report on the objects that we asked it to commit to."""

from pynetdicom.events import Event
from sqlalchemy import select

from node.deliver.outbox import mark_delivered, mark_troubled
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, ResultRow
from node.net.commitment import Commitment, Item
from node.net.status import INVALID_ARGUMENT, SUCCESS
from node.net.transfer import DECODING_ERRORS
from pipelines.identity import is_result_uid

AWAITING = "Stored; waiting for the storage commitment report."


def take_report(event: Event, ledger: Ledger) -> tuple[int, None]:
    """Handles N-EVENT-REPORT, on our association or on one that the destination opened."""
    try:
        report = Commitment.decode(event.event_information)
    except DECODING_ERRORS:
        return INVALID_ARGUMENT, None
    for item in report.items:
        if is_result_uid(item.sop_uid):
            _record(ledger, report.transaction_uid, item, event.assoc.remote["ae_title"])
    return SUCCESS, None


def _record(ledger: Ledger, transaction_uid: str, item: Item, reporter: str) -> None:
    destinations = {to.name: to for to in ledger.settings.destinations}
    of_object = ResultRow.sop_uid == item.sop_uid
    with ledger.write() as tx:
        study_id = tx.scalar(select(JobRow.study_id).join(ResultRow).where(of_object))
        if study_id is None or tx.lock_study(study_id) is None:
            return
        awaiting = select(DeliveryRow).filter_by(state=DeliveryState.PENDING).join(ResultRow)
        awaiting = awaiting.where(of_object, DeliveryRow.transaction_uid.is_not(None))
        for row in tx.scalars(awaiting.with_for_update(of=DeliveryRow)).all():
            if (to := destinations.get(row.destination)) is None:
                continue
            current = row.transaction_uid == transaction_uid
            # A slow archive's yes to an earlier request is as good.
            if not item.failure and (current or (to.ae_title or "").upper() == reporter.upper()):
                row.reason = ""
                mark_delivered(tx, row)
            elif current:
                row.transaction_uid = None  # so it is sent again
                reason = f"It was stored, but not committed to (reason {item.failure:04X})."
                mark_troubled(tx, ledger.settings, to, row, reason)
