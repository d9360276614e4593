"""Sends what is due to a destination that takes HL7 or FHIR messages."""

import threading

from node.config.deliver import Destination
from node.errors import NeverWorksError, TryAgainError, UnreachedError
from node.ledger.database import Ledger
from node.ledger.deliveries.attempts import DeliveryAttempts
from node.ledger.deliveries.outbox import LeasedDelivery
from node.messages.encode import suffix_for
from node.net.messaging import open_messaging
from pipelines.errors import InputError


class MessageSender:
    """Sends a destination its due messages, one at a time."""

    def __init__(self, ledger: Ledger, to: Destination, stop: threading.Event) -> None:
        self._spool_dir, self._to, self._stop = ledger.settings.spool_dir, to, stop
        self._attempts = DeliveryAttempts(ledger, to)
        self.in_hand: tuple[LeasedDelivery, ...] = ()

    def deliver_due(self) -> bool:
        """One batch; False if nothing was due."""
        self.in_hand = deliveries = self._attempts.claim()
        try:
            for place, delivery in enumerate(deliveries):
                try:
                    self._deliver(delivery)
                except (TryAgainError, NeverWorksError, InputError) as error:
                    # The destination is out of reach, so the others need not wait for it in turn.
                    self._attempts.record_error(deliveries[place:], str(error))
                    break
        finally:
            self.in_hand = ()
        return bool(deliveries)

    def _deliver(self, delivery: LeasedDelivery) -> None:
        if (message := self._read(delivery)) is None:
            return
        with open_messaging(self._to) as connection:
            if not self._attempts.begin(delivery, stopping=self._stop.is_set()):
                return
            try:
                refusal = connection.send(message)
            except (UnreachedError, NeverWorksError):
                self._attempts.record_unreached(delivery)
                raise
            except TryAgainError as error:  # perhaps for this message's sake alone
                return self._attempts.record_error([delivery], str(error))
        self._attempts.record_answer(delivery, refusal)

    def _read(self, delivery: LeasedDelivery) -> bytes | None:
        path = self._spool_dir / delivery.result.path
        why = "It was made for another kind of destination that had this name."
        if path.suffix == suffix_for(self._to):
            try:
                return path.read_bytes()
            except OSError as error:
                why = f"Its file in the spool cannot be used: {error.strerror}."
        self._attempts.record_error([delivery], why)
        return None
