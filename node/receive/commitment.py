"""Answers a sender that asks whether we have its objects, and takes the destinations' answers."""

import threading
from collections import deque
from dataclasses import replace

from pydicom.filereader import read_file_meta_info
from pynetdicom.events import Event
from pynetdicom.presentation import build_context
from sqlalchemy import select

from node.config.peer import Peer
from node.deliver.commitment import take_report
from node.errors import NeverWorksError, TryAgainError
from node.ledger.schema.jobs import ResultRow
from node.ledger.schema.studies import InstanceRow
from node.net import status
from node.net.classes import STORAGE_COMMITMENT, UNCOMPRESSED
from node.net.commitment import REQUEST_ACTION, WELL_KNOWN_INSTANCE, Commitment, Item
from node.net.dimse.association import DirectAssociation, associate
from node.net.transfer import DECODING_ERRORS
from node.receive.receiver import Receiver
from node.spool.incoming import InstanceOrigin

_RETRY_PAUSES_S = (0, 1, 5, 30, 120)
_MAX_UNANSWERED_REQUESTS = 64
_REPORTS_UNDER_WAY = threading.BoundedSemaphore(64)


class StorageCommitmentScp:
    """The Storage Commitment SCP of one association."""

    def __init__(
        self, receiver: Receiver, origin: InstanceOrigin, stopping: threading.Event
    ) -> None:
        self._receiver, self._origin, self._stopping = receiver, origin, stopping
        self._requests = deque[Commitment]()

    def take_report(self, event: Event) -> tuple[int, None]:
        return take_report(event, self._receiver.ledger)

    def take_request(self, event: Event) -> tuple[int, None]:
        if event.action_type != REQUEST_ACTION:
            return status.NO_SUCH_ACTION, None
        if len(self._requests) >= _MAX_UNANSWERED_REQUESTS:
            return status.RESOURCE_LIMITATION, None
        try:
            self._requests.append(Commitment.decode(event.action_information))
        except DECODING_ERRORS:
            return status.INVALID_ARGUMENT, None
        return status.SUCCESS, None

    def answer(self, association: DirectAssociation) -> None:
        """Report on each request taken. More may come while we await the reply to a report."""
        while self._requests:
            self._report(association, self._check(self._requests.popleft()))

    def _report(self, association: DirectAssociation, report: Commitment) -> None:
        """On a new association if we know where, else here."""
        peer = self._requester()
        if peer and _REPORTS_UNDER_WAY.acquire(blocking=False):
            threading.Thread(target=self._call_back, args=(peer, report), daemon=True).start()
        elif not (association.usable and _send(association, report)):
            self._note("it did not wait for it, and has no reports_to address")

    def _check(self, request: Commitment) -> Commitment:
        self._receiver.indexer.flush()
        classes: dict[str, str] = {}
        with self._receiver.ledger.read() as tx:
            for start in range(0, len(request.items), 500):
                uids = [item.sop_uid for item in request.items[start : start + 500]]
                for table in (InstanceRow, ResultRow):
                    rows = select(table.sop_uid, table.path).where(table.sop_uid.in_(uids))
                    classes |= {uid: self._stored_class(path) for uid, path in tx.execute(rows)}
        items = (replace(item, failure=_failure(item, classes)) for item in request.items)
        return Commitment(request.transaction_uid, tuple(items))

    def _stored_class(self, path: str) -> str:
        try:
            return str(read_file_meta_info(self._receiver.spool.path(path)).MediaStorageSOPClassUID)
        except FileNotFoundError:
            return ""

    def _requester(self) -> Peer | None:
        settings, title = self._receiver.ledger.settings, self._origin.calling_ae.upper()
        named = (s.reports_to for s in settings.receive.senders if s.ae_title.upper() == title)
        known = (settings.archive, *settings.destinations)
        same = (peer for peer in known if peer and (peer.ae_title or "").upper() == title)
        return next((peer for peer in (*named, *same) if peer and not peer.is_web), None)

    def _call_back(self, peer: Peer, report: Commitment) -> None:
        last_error = "it did not accept it"
        try:
            for pause_s in _RETRY_PAUSES_S:
                if self._stopping.wait(pause_s):
                    return
                try:
                    with associate(
                        peer,
                        self._origin.called_ae,
                        [build_context(STORAGE_COMMITMENT, list(UNCOMPRESSED))],
                        as_provider_of=[STORAGE_COMMITMENT],
                    ) as association:
                        if association.usable and _send(association, report):
                            return
                except (TryAgainError, NeverWorksError) as error:
                    last_error = str(error).rstrip(".")
            self._note(last_error)
        finally:
            _REPORTS_UNDER_WAY.release()

    def _note(self, last_error: str) -> None:
        detail = (
            f"{self._origin.calling_ae} did not get its storage commitment report: {last_error}."
        )
        self._receiver.indexer.note("report failed", detail)


def _failure(item: Item, classes: dict[str, str]) -> int:
    if not (stored := classes.get(item.sop_uid)):
        return status.NO_SUCH_INSTANCE
    return status.SUCCESS if stored == item.sop_class_uid else status.CLASS_INSTANCE_CONFLICT


def _send(association: DirectAssociation, report: Commitment) -> bool:
    answer, _ = association.send_n_event_report(
        report.encode(), report.event_type, STORAGE_COMMITMENT, WELL_KNOWN_INSTANCE
    )
    return bool(answer.get("Status") == status.SUCCESS)
