"""Sends what is due to one destination."""

import threading
from collections import deque
from collections.abc import Iterable

from pydicom.uid import generate_uid
from pynetdicom import evt

from node.config.deliver import Destination
from node.deliver import outbox, profile
from node.deliver.commitment import AWAITING, take_report
from node.deliver.outbox import LeasedDelivery
from node.errors import NeverWorksError, TryAgainError, UnreachedError
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.deliveries import DeliveryRow
from node.net.classes import STORAGE_COMMITMENT
from node.net.commitment import REQUEST_ACTION, WELL_KNOWN_INSTANCE, Commitment, Item
from node.net.dimse.association import DirectAssociation
from node.net.files import DicomFile
from node.net.status import CLASS_NOT_SUPPORTED, SUCCESS, DimseStatus
from node.net.storing import DimseStore, open_store
from pipelines.errors import InputError

_REPORT_WAIT_S = 1
"""For a commitment report on the same association; a later one comes to the receiver."""


class DestinationSender:
    def __init__(self, ledger: Ledger, to: Destination, stop: threading.Event) -> None:
        self._ledger, self._settings, self._to, self._stop = ledger, ledger.settings, to, stop
        self.in_hand: tuple[LeasedDelivery, ...] = ()

    def deliver_due(self) -> bool:
        """One batch; False if nothing was due."""
        with self._ledger.write() as tx:
            self.in_hand = parcels = tuple(outbox.claim(tx, self._to.name))
        try:
            prepared = ((parcel, self._prepare(parcel)) for parcel in parcels)
            waiting = deque((parcel, file) for parcel, file in prepared if file)
            while waiting:
                self._connect_and_send(waiting)
        finally:
            self.in_hand = ()
        return bool(parcels)

    def _prepare(self, parcel: LeasedDelivery) -> DicomFile | None:
        try:
            file = DicomFile.read(self._settings.spool_dir / parcel.result.path, whole=True)
            if sr_class := profile.first_sr_class(self._to, parcel.result):
                with self._ledger.write() as tx:
                    if row := outbox.hand_back(tx, parcel):
                        profile.send_as(tx, self._settings, row, sr_class)
                return None
            return file
        except (OSError, InputError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            self._record_trouble([parcel], f"Its file in the spool cannot be used: {why}.")
            return None

    def _connect_and_send(self, waiting: deque[tuple[LeasedDelivery, DicomFile]]) -> None:
        """An object that makes the destination hang up must not take the others down with it."""
        files = [file for _, file in waiting]
        also = [STORAGE_COMMITMENT] if self._to.commitment else []
        stored: list[LeasedDelivery] = []
        sending: LeasedDelivery | None = None
        try:
            with open_store(self._to, self._settings.receive.ae_title, files, also=also) as store:
                while waiting:
                    sending, file = waiting.popleft()
                    if not self._begin_sending(sending):
                        continue
                    skip = sending.awaits_commitment and self._to.commitment
                    status = DimseStatus(SUCCESS) if skip else store.store(file)
                    if self._record_status(sending, status) and self._to.commitment:
                        stored.append(sending)
                if stored and isinstance(store, DimseStore):
                    self._ask_commitment(store.association, stored)
        except (TryAgainError, NeverWorksError, InputError, OSError) as error:
            # What the destination's admin can put right is retried too, so that it then flows.
            why = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            if sending and self._to.is_web and isinstance(error, UnreachedError | NeverWorksError):
                with self._ledger.write() as tx:
                    outbox.record_receipt(tx, sending, stored=False)
            if sending and not self._to.is_web:
                self._record_trouble([*stored, sending], why)
            else:
                self._record_trouble([*filter(None, [sending]), *(p for p, _ in waiting)], why)
                waiting.clear()

    def _begin_sending(self, parcel: LeasedDelivery) -> bool:
        with self._ledger.write() as tx:
            if not self._stop.is_set() and outbox.begin_sending(tx, parcel):
                return True
            outbox.hand_back(tx, parcel)
        return False

    def _record_status(self, parcel: LeasedDelivery, status: DimseStatus) -> bool:
        """Whether it is stored, and still wanted."""
        with self._ledger.write() as tx:
            outbox.record_receipt(tx, parcel, stored=status.stored)
            if (row := outbox.hand_back(tx, parcel)) is None:
                return False
            row.status = status.code
            if status.stored:
                outbox.mark_stored(row, status)
                if self._to.commitment:
                    row.transaction_uid = row.transaction_uid or generate_uid(None)
                    row.leased_until = tx.now + outbox.LEASE_S
                else:
                    outbox.mark_delivered(tx, row)
            elif status.code != CLASS_NOT_SUPPORTED:
                reason, final = f"It was refused with {status}.", not status.may_pass
                outbox.mark_troubled(tx, self._settings, self._to, row, reason, final=final)
            elif not profile.fall_back(tx, self._settings, row):
                outbox.mark_failed(tx, self._settings, row, f"It was refused with {status}.")
        return status.stored

    def _record_trouble(self, parcels: Iterable[LeasedDelivery], reason: str) -> None:
        for parcel in dict.fromkeys(parcels):
            with self._ledger.write() as tx:
                if row := outbox.hand_back(tx, parcel):
                    outbox.mark_troubled(tx, self._settings, self._to, row, reason)

    def _ask_commitment(
        self, association: DirectAssociation, parcels: list[LeasedDelivery]
    ) -> None:
        if not (association.usable and association.accepts(STORAGE_COMMITMENT)):
            raise NeverWorksError("It was stored, but storage commitment is not offered.")
        items = tuple(Item(p.result.sop_class_uid, p.result.sop_uid) for p in parcels)
        request = Commitment(generate_uid(None), items)
        # Before asking, since the report may overtake the answer.
        for parcel in parcels:
            with self._ledger.write() as tx:
                if row := outbox.hand_back(tx, parcel):
                    self._await_report(tx, row, request.transaction_uid)
        association.bind(evt.EVT_N_EVENT_REPORT, take_report, [self._ledger])
        answer, _ = association.send_n_action(
            request.encode(), REQUEST_ACTION, STORAGE_COMMITMENT, WELL_KNOWN_INSTANCE
        )
        if "Status" not in answer:
            raise association.ended(self._to)
        if answer.Status != SUCCESS:
            raise TryAgainError(
                f"Storage commitment was refused with {DimseStatus(answer.Status)}."
            )
        association.serve_next(within_s=_REPORT_WAIT_S)

    def _await_report(self, tx: Transaction, row: DeliveryRow, transaction_uid: str) -> None:
        if tx.now > row.created_at + self._to.give_up_after_s and row.attempts > 1:
            reason = "It was stored, but no storage commitment report came."
            return outbox.mark_failed(tx, self._settings, row, reason)
        row.transaction_uid, row.reason = transaction_uid, AWAITING
        row.due_at = tx.now + self._to.commitment_timeout_s
