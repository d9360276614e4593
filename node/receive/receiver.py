"""Takes objects in, by whatever protocol they come: checks the limits, syncs, and answers."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from node.errors import TryAgainError
from node.ledger.database import Ledger
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.copies import spare_bytes
from node.net.status import (
    DOES_NOT_MATCH,
    OUT_OF_RESOURCES,
    STORED_BUT_DOES_NOT_MATCH,
    SUCCESS,
    DimseStatus,
)
from node.net.transfer import ProtocolError, StoreRequest
from node.net.web.multipart import FileSink
from node.receive.indexer import Indexer, OpenStudy
from node.spool.files import Spool
from node.spool.inbox import Inbox, PartialFile
from node.spool.incoming import Envelope, IncomingInstance, InstanceOrigin
from pipelines.dicom.parser import LimitError
from pipelines.errors import InputError
from pipelines.identity import is_result_uid

_MB = 2**20
_CHECK_DISK_EVERY_BYTES = 16 * _MB


class Receiver:
    """One process's way into the spool and the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.limits = ledger, ledger.settings.receive
        self.spool = Spool(ledger.settings.spool_dir)
        self.inbox = Inbox.create(self.spool)
        self.indexer = Indexer(ledger)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.indexer.stop()
        self.inbox.close()

    @contextmanager
    def session(self, origin: InstanceOrigin) -> Iterator["ReceiveSession"]:
        """An association or request. Its studies do not settle while it is sending them."""
        session = ReceiveSession(self, origin)
        try:
            yield session
        finally:
            self.indexer.leave(session)
            if session.spare:
                session.spare.discard()

    def check_room(self) -> None:
        disk = os.statvfs(self.spool.root)
        if disk.f_bavail * disk.f_frsize < self.limits.min_free_mb * _MB:
            raise LimitError(f"The disk has under {self.limits.min_free_mb} MB free")
        if disk.f_files and disk.f_favail < 1000:
            raise LimitError("The disk has no room for more files")
        if self.indexer.overwhelmed:
            raise LimitError("The ledger is not keeping up")

    def count(self, study: OpenStudy, instance: IncomingInstance) -> None:
        """Add an object to its study's totals, or refuse it."""
        # The running totals count resent objects twice, so the ledger has the last word.
        if not study.objects or self._excess(study, instance):
            if study.objects:
                self.indexer.flush()
            try:
                self._recount(study, instance)
            except SQLAlchemyError:
                self.indexer.note("ledger down", "Received objects wait in the inbox")
            if excess := self._excess(study, instance):
                study.objects = 0  # so that the next object is counted afresh
                raise LimitError(excess)
        study.objects += 1
        study.size_bytes += instance.size_bytes

    def _excess(self, study: OpenStudy, instance: IncomingInstance) -> str | None:
        if study.objects >= self.limits.max_study_objects:
            return f"Its study has {self.limits.max_study_objects:,} objects, the limit"
        if study.size_bytes + instance.size_bytes > self.limits.max_study_mb * _MB:
            return f"Its study would be over the limit of {self.limits.max_study_mb:g} MB"
        return None

    def _recount(self, study: OpenStudy, instance: IncomingInstance) -> None:
        """Leaves out the object that this one would replace."""
        with self.ledger.read() as tx:
            study.objects = study.size_bytes = 0
            if row := tx.scalar(select(StudyRow).filter_by(uid=study.uid)):
                self.indexer.hold_at_once()
                known = tx.get(InstanceRow, (row.id, instance.sop_uid))
                study.objects = row.instance_count - bool(known)
                study.size_bytes = row.size_bytes - (known.size_bytes if known else 0)
                # A study of any allowed size may be sent again before its old files have gone.
                allowance = int(self.limits.max_study_mb * _MB)
                study.size_bytes -= min(spare_bytes(tx, row.id), allowance)


@dataclass(eq=False)
class ReceiveSession:
    """The objects of one association or HTTP request."""

    receiver: Receiver
    origin: InstanceOrigin
    study: OpenStudy | None = None
    """That of the last object, to which the next probably belongs too."""
    only_study: str | None = None
    objects: int = 0
    refusal: DimseStatus | None = None
    spare: PartialFile | None = None

    @cached_property
    def buffer(self) -> memoryview:
        return memoryview(bytearray(_MB))

    def prepare(self) -> None:
        """Create the next object's file while the sender is still reading that object."""
        with suppress(OSError):  # it is tried again when the object comes
            self.spare = self.spare or self.receiver.inbox.draft(self.buffer)

    def open_sink(self, request: StoreRequest) -> "InstanceWriter":
        self.objects += 1
        ours = request.move_originator.upper() in self._own_titles()
        envelope = Envelope(
            origin=replace(self.origin, fetched=True) if ours else self.origin,
            sop_class_uid=request.sop_class_uid,
            sop_uid=request.sop_uid,
            transfer_syntax=request.transfer_syntax,
            received_at=self.receiver.ledger.clock(),
            urgent=request.urgent,
        )
        return InstanceWriter(self, envelope)

    def refuse(self, why: str) -> DimseStatus:
        self.receiver.indexer.note("refused", f"An object from {self.origin.calling_ae}. {why}.")
        self.refusal = DimseStatus(OUT_OF_RESOURCES, why)
        return self.refusal

    def _own_titles(self) -> set[str]:
        pacs = self.receiver.ledger.settings.queried_pacs
        titles = (self.receiver.limits.ae_title, pacs and pacs.calling_ae)
        return {title.upper() for title in titles if title}


class InstanceWriter:
    """Writes one incoming object to the inbox. Once refused, the rest of its bytes are dropped."""

    def __init__(self, session: ReceiveSession, envelope: Envelope) -> None:
        self._session, self._receiver, self.envelope = session, session.receiver, envelope
        self._partial: PartialFile | None = None
        self._size_bytes = self._checked_bytes = 0
        self._largest_bytes = self._receiver.limits.max_object_mb * _MB
        self.instance: IncomingInstance | None = None
        self.status: DimseStatus | None = None
        try:
            self._receiver.check_room()
            self._partial, session.spare = (
                session.spare or self._receiver.inbox.draft(session.buffer),
                None,
            )
            self._partial.begin(envelope)
        except (LimitError, OSError) as error:
            self._refuse(error)

    def write(self, chunk: bytes | memoryview) -> None:
        self._size_bytes += len(chunk)
        if self._partial is None:
            # DIMSE has no way to refuse before the last byte, other than hanging up.
            if self._size_bytes > 2 * self._largest_bytes + 64 * _MB:
                raise ProtocolError("it went on sending an object far over the size limit")
            return
        if study := self._session.study:
            study.active_at = time.monotonic()
        try:
            if self._size_bytes > self._largest_bytes:
                raise LimitError(f"It is over the limit of {self._largest_bytes / _MB:g} MB")
            if self._size_bytes > self._checked_bytes + _CHECK_DISK_EVERY_BYTES:
                self._checked_bytes = self._size_bytes
                self._receiver.check_room()
            self._partial.write(chunk)
        except (LimitError, OSError) as error:
            self._refuse(error)

    def finish(self) -> DimseStatus:
        try:
            if self._partial:
                self.status = self._keep(self._partial)
        except (LimitError, OSError) as error:
            self._refuse(error)
        assert self.status
        return self.status

    def abandon(self) -> None:
        if partial := self._partial:
            self._partial = None
            partial.discard()

    def _keep(self, partial: PartialFile) -> DimseStatus:
        instance, indexer = partial.read(self.envelope), self._receiver.indexer
        # By the dataset's UID, since an edited copy may still carry ours on its outside.
        if is_result_uid(instance.sop_uid):
            self.abandon()
            return DimseStatus(SUCCESS)
        if self._session.only_study not in (None, instance.study_uid):
            self.abandon()
            return DimseStatus(DOES_NOT_MATCH, "It belongs to another study")
        if not instance.problem:
            self._session.study = indexer.open_study(instance.study_uid, self._session)
            self._receiver.count(self._session.study, instance)
        self.instance, self._partial = partial.keep(instance), None
        indexer.add(self.instance)
        # A warning, since a failure would stop the sender short of the study's other objects.
        if instance.problem:
            return DimseStatus(STORED_BUT_DOES_NOT_MATCH, instance.problem)
        return DimseStatus(SUCCESS)

    def _refuse(self, error: LimitError | OSError) -> None:
        self.abandon()
        why = f"It cannot be written: {error.strerror}" if isinstance(error, OSError) else error
        self.status = self._session.refuse(str(why))


def store_object(ledger: Ledger, content: bytes, origin: InstanceOrigin) -> None:
    """Take a DICOM file as if it had been sent, and return once the ledger has it."""
    with Receiver(ledger) as receiver:
        with receiver.session(origin) as session:
            file = FileSink(session.open_sink)
            file.write(content)
            status = file.finish()
        if status.code != SUCCESS:
            raise InputError(f"{status.comment}.")
        if not receiver.indexer.flush():
            raise TryAgainError("The object is stored, but the ledger cannot be written yet.")
