"""Brings objects from the PACS into the spool and the ledger."""

import time
from collections.abc import Sequence

from sqlalchemy import exists, select

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.receiving import expecting
from node.net.query_retrieve import RETRIEVAL_PATIENCE, Archive, LeftOut, Wanted
from node.receive.receiver import Receiver
from node.spool.files import Spool
from node.spool.inbox import unrecorded_files
from node.spool.incoming import InstanceOrigin

_RECORDING_TIMEOUT_S = 60


def fetch(
    ledger: Ledger, archive: Archive, study_uid: str, series_uid: str, sop_uids: Sequence[str] = ()
) -> LeftOut:
    """Retrieve a series, or some of its objects, and return once they are in the ledger."""
    wanted, peer = Wanted(study_uid, series_uid, tuple(sop_uids)), archive.peer
    if peer.is_web or peer.retrieve == "get":
        return fetch_by_get(ledger, archive, wanted)
    if peer.retrieve == "move":
        return fetch_by_move(ledger, archive, wanted)
    try:
        return fetch_by_get(ledger, archive, wanted)
    except NoRoomError:
        raise
    except (TryAgainError, NeverWorksError) as first:
        # A PACS without C-GET may say so in any way, even by hanging up.
        try:
            return fetch_by_move(ledger, archive, wanted)
        except (TryAgainError, NeverWorksError) as second:
            lasting = isinstance(first, NeverWorksError) and isinstance(second, NeverWorksError)
            reasons = " ".join(dict.fromkeys(map(str, (first, second))))
            raise (NeverWorksError if lasting else TryAgainError)(reasons) from None


class NoRoomError(TryAgainError):
    """A retrieval failed because we could not take an object."""


def fetch_by_get(ledger: Ledger, archive: Archive, wanted: Wanted) -> LeftOut:
    """Retrieve objects by C-GET or WADO-RS."""
    peer, own_title = archive.peer, ledger.settings.receive.ae_title
    origin = InstanceOrigin(
        peer.ae_title or "WADO-RS", own_title, peer.patient_domain, fetched=True
    )
    try:
        with Receiver(ledger) as receiver:
            with receiver.session(origin) as session:
                try:
                    left_out = archive.get(wanted, session.open_sink)
                finally:
                    if session.refusal:
                        raise NoRoomError(f"An object was refused. {session.refusal.comment}.")
            if not receiver.indexer.flush():
                raise NoRoomError("The ledger cannot be written.")
    except OSError as error:
        raise NoRoomError(f"The spool cannot be written: {error.strerror}.") from None
    if not (session.objects or left_out):
        raise NeverWorksError(f"{peer.address} sent none of the objects.")
    return left_out


def fetch_by_move(ledger: Ledger, archive: Archive, wanted: Wanted) -> LeftOut:
    """Retrieve objects by C-MOVE. A receiver must be listening, on this spool."""
    with expecting(ledger, wanted.study_uid, archive.peer.timeout_s * RETRIEVAL_PATIENCE):
        archive.move(wanted)
        # Everything that the PACS has sent was in an inbox before it heard success.
        spool, deadline = Spool(ledger.settings.spool_dir), time.monotonic() + _RECORDING_TIMEOUT_S
        unrecorded = unrecorded_files(spool)
        while unrecorded := {path for path in unrecorded if path.exists()}:
            if time.monotonic() > deadline:
                raise TryAgainError("The receiver has not recorded the objects yet.")
            time.sleep(0.02)
    arrived = select(InstanceRow).join(StudyRow).where(StudyRow.uid == wanted.study_uid)
    arrived = arrived.where(InstanceRow.series_uid == wanted.series_uid)
    with ledger.read() as tx:
        if not tx.scalar(select(exists(arrived))):
            raise NeverWorksError(
                f"{archive.peer.address} reported a C-MOVE as done, but nothing usable came. "
                f"Check the address that it has for {archive.own_ae_title}."
            )
    return LeftOut()
