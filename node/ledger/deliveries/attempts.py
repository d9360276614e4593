"""Records each step of an attempt to deliver, from the claim to the commitment report."""

from collections.abc import Iterable

from pydicom.uid import generate_uid
from sqlalchemy import select

from node.config.deliver import Destination, MessageFormat
from node.ledger.commands import confirm_removal
from node.ledger.database import Ledger
from node.ledger.deliveries import outbox, profile
from node.ledger.deliveries.outbox import LeasedDelivery
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.monitor import OPEN_WITHDRAWAL, WithdrawalRow
from node.net.commitment import Item
from node.net.status import CLASS_NOT_SUPPORTED, SUCCESS, DimseStatus, Refusal
from pipelines.identity import PRODUCT


class DeliveryAttempts:
    """The ledger's side of sending to one destination."""

    def __init__(self, ledger: Ledger, to: Destination) -> None:
        self._ledger, self._settings, self._to = ledger, ledger.settings, to

    def claim(self) -> tuple[LeasedDelivery, ...]:
        with self._ledger.write() as tx:
            return tuple(outbox.claim(tx, self._to.name))

    def convert_first(self, delivery: LeasedDelivery) -> bool:
        """Queue a report again in the SR class that the destination wants, if it has another."""
        if sr_class := profile.first_sr_class(self._to, delivery.result):
            with self._ledger.write() as tx:
                if row := outbox.hand_back(tx, delivery):
                    profile.send_as(tx, self._settings, row, sr_class)
        return bool(sr_class)

    def begin(self, delivery: LeasedDelivery, *, stopping: bool) -> bool:
        """Whether to send it now. If not, its lease is ended."""
        with self._ledger.write() as tx:
            if not stopping and outbox.begin_sending(tx, delivery):
                return True
            outbox.hand_back(tx, delivery)
        return False

    def record_unreached(self, delivery: LeasedDelivery) -> None:
        with self._ledger.write() as tx:
            outbox.record_receipt(tx, delivery, stored=False)

    def record_status(self, delivery: LeasedDelivery, status: DimseStatus) -> bool:
        """Record the destination's answer. True if the object is stored, and still wanted."""
        with self._ledger.write() as tx:
            if (row := outbox.hand_back_answered(tx, delivery, stored=status.stored)) is None:
                return False
            row.status = status.code
            if status.stored:
                row.reason = "" if status.code == SUCCESS else f"Stored with {status}."
                if self._to.commitment:
                    row.transaction_uid = row.transaction_uid or generate_uid(None)
                    row.leased_until = tx.now + outbox.LEASE_S
                else:
                    outbox.mark_delivered(tx, row)
            elif status.code != CLASS_NOT_SUPPORTED:
                reason, final = f"It was refused with {status}.", not status.may_pass
                outbox.mark_delayed(tx, self._settings, self._to, row, reason, final=final)
            elif not profile.fall_back(tx, self._settings, row):
                outbox.mark_failed(tx, self._settings, row, f"It was refused with {status}.")
        return status.stored

    def record_answer(self, delivery: LeasedDelivery, refusal: Refusal | None) -> None:
        """Record that a message was accepted, or why it was not."""
        with self._ledger.write() as tx:
            if (row := outbox.hand_back_answered(tx, delivery, stored=refusal is None)) is None:
                return
            if refusal:
                reason, final = f"It was refused with {refusal.words}.", refusal.final
                return outbox.mark_delayed(tx, self._settings, self._to, row, reason, final=final)
            row.reason = ""
            outbox.mark_delivered(tx, row)
            # An HL7 acknowledgement may be an interface engine's, and shows nothing of the RIS.
            if self._to.message_format is MessageFormat.FHIR:
                tasks = select(WithdrawalRow.id).filter_by(last_result_id=row.result_id)
                for task_id in tx.scalars(tasks.where(OPEN_WITHDRAWAL)).all():
                    confirm_removal(tx, PRODUCT, task_id, "by the server's answer")

    def record_error(self, deliveries: Iterable[LeasedDelivery], reason: str) -> None:
        for delivery in dict.fromkeys(deliveries):
            with self._ledger.write() as tx:
                if row := outbox.hand_back(tx, delivery):
                    outbox.mark_delayed(tx, self._settings, self._to, row, reason)

    def await_commitment(self, delivery: LeasedDelivery, transaction_uid: str) -> None:
        with self._ledger.write() as tx:
            if (row := outbox.hand_back(tx, delivery)) is None:
                return
            if tx.now > row.created_at + self._to.give_up_after_s and row.attempts > 1:
                reason = "It was stored, but no storage commitment report came."
                return outbox.mark_failed(tx, self._settings, row, reason)
            row.reason = "Stored; waiting for the storage commitment report."
            row.transaction_uid = transaction_uid
            row.due_at = tx.now + self._to.commitment_timeout_s


def record_commitment(ledger: Ledger, transaction_uid: str, item: Item, reporter: str) -> None:
    """Record what a destination's storage commitment report says of one object."""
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
                outbox.mark_delivered(tx, row)
            elif current:
                row.transaction_uid = None  # so it is sent again
                reason = f"It was stored, but not committed to (reason {item.failure:04X})."
                outbox.mark_delayed(tx, ledger.settings, to, row, reason)
