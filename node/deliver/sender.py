"""Sends what is due to one destination."""

import threading
from collections import deque

from pydicom.uid import generate_uid
from pynetdicom import evt

from node.config.deliver import Destination
from node.deliver.commitment import take_report
from node.errors import NeverWorksError, TryAgainError, UnreachedError
from node.ledger.database import Ledger
from node.ledger.deliveries.attempts import DeliveryAttempts
from node.ledger.deliveries.outbox import LeasedDelivery
from node.net.classes import STORAGE_COMMITMENT
from node.net.commitment import REQUEST_ACTION, WELL_KNOWN_INSTANCE, Commitment, Item
from node.net.dimse.association import DirectAssociation
from node.net.files import DicomFile
from node.net.status import SUCCESS, DimseStatus
from node.net.storing import DimseStore, open_store
from pipelines.errors import InputError

_REPORT_WAIT_S = 1
"""For a commitment report on the same association; a later one comes to the receiver."""


class DestinationSender:
    """Sends a destination its due objects, a batch to a connection."""

    def __init__(self, ledger: Ledger, to: Destination, stop: threading.Event) -> None:
        self._ledger, self._settings, self._to, self._stop = ledger, ledger.settings, to, stop
        self._attempts = DeliveryAttempts(ledger, to)
        self.in_hand: tuple[LeasedDelivery, ...] = ()

    def deliver_due(self) -> bool:
        """One batch; False if nothing was due."""
        self.in_hand = deliveries = self._attempts.claim()
        try:
            prepared = ((delivery, self._prepare(delivery)) for delivery in deliveries)
            waiting = deque((delivery, file) for delivery, file in prepared if file)
            while waiting:
                self._connect_and_send(waiting)
        finally:
            self.in_hand = ()
        return bool(deliveries)

    def _prepare(self, delivery: LeasedDelivery) -> DicomFile | None:
        try:
            file = DicomFile.read(self._settings.spool_dir / delivery.result.path, whole=True)
            return None if self._attempts.convert_first(delivery) else file
        except (OSError, InputError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            self._attempts.record_error([delivery], f"Its file in the spool cannot be used: {why}.")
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
                    if not self._attempts.begin(sending, stopping=self._stop.is_set()):
                        continue
                    skip = sending.awaits_commitment and self._to.commitment
                    status = DimseStatus(SUCCESS) if skip else store.store(file)
                    if self._attempts.record_status(sending, status) and self._to.commitment:
                        stored.append(sending)
                if stored and isinstance(store, DimseStore):
                    self._ask_commitment(store.association, stored)
        except (TryAgainError, NeverWorksError, InputError, OSError) as error:
            # What the destination's admin can put right is retried too, so that it then flows.
            why = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            if sending and self._to.is_web and isinstance(error, UnreachedError | NeverWorksError):
                self._attempts.record_unreached(sending)
            if sending and not self._to.is_web:
                self._attempts.record_error([*stored, sending], why)
            else:
                self._attempts.record_error(
                    [*filter(None, [sending]), *(p for p, _ in waiting)], why
                )
                waiting.clear()

    def _ask_commitment(
        self, association: DirectAssociation, deliveries: list[LeasedDelivery]
    ) -> None:
        if not (association.usable and association.accepts(STORAGE_COMMITMENT)):
            raise NeverWorksError("It was stored, but storage commitment is not offered.")
        items = tuple(Item(p.result.sop_class_uid, p.result.sop_uid) for p in deliveries)
        request = Commitment(generate_uid(None), items)
        # Before asking, since the report may overtake the answer.
        for delivery in deliveries:
            self._attempts.await_commitment(delivery, request.transaction_uid)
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
