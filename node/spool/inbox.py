"""Where an object lies from its first byte until the ledger has it.

Each process has an inbox of its own and holds a lock on it. One whose lock can be taken belonged
to a process that died, and is all that recovery needs to read.
"""

import ctypes
import fcntl
import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from xxhash import xxh3_128

from node.spool.files import Spool, make_dir_durably
from node.spool.incoming import Envelope, IncomingInstance, InstanceOrigin
from pipelines.dicom.parser import LimitError, ParsedHeader

_sync_file_range = getattr(ctypes.CDLL(None), "sync_file_range", None)
_START_WRITING = (ctypes.c_int64(0), ctypes.c_int64(0), 2)
"""The whole file, with SYNC_FILE_RANGE_WRITE."""
_UNKNOWN = Envelope(
    origin=InstanceOrigin("UNKNOWN", ""),
    sop_class_uid="",
    sop_uid="",
    transfer_syntax="",
    received_at=0,
)


class PartialFile:
    """A file for an object that has not fully arrived."""

    def __init__(self, inbox: "Inbox", path: Path, buffer: memoryview) -> None:
        self._inbox, self._path = inbox, path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        # It tells changed content from the same again. A sender may replace an object anyway,
        # so it need not resist forgery, and SHA-256 would take a fifth of an image's time.
        self._hash = xxh3_128()
        self._buffer, self._filled = buffer, 0
        self._meta_bytes = 0
        """At the start of the buffer, until that is first flushed."""

    def begin(self, envelope: Envelope) -> None:
        self.write(envelope.encode())
        self._meta_bytes = self._filled

    def write(self, chunk: bytes | memoryview) -> None:
        """One write for a whole image costs far less than one for each fragment."""
        while chunk:
            if self._filled == len(self._buffer):
                self._flush()
            size = min(len(chunk), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + size] = chunk[:size]
            self._filled, chunk = self._filled + size, chunk[size:]

    def read(self, envelope: Envelope) -> IncomingInstance:
        whole = self._buffer[: self._filled] if self._meta_bytes else b""
        self._flush()
        if _sync_file_range:
            # The disk writes while we check, which leaves `keep` less to wait for.
            _sync_file_range(self._file, *_START_WRITING)
        return IncomingInstance.read(self._path, envelope, self._hash.hexdigest(), bytes(whole))

    def keep(self, arrival: IncomingInstance) -> IncomingInstance:
        """Once this returns, the object may be acknowledged."""
        # Renaming first lets one journal commit serve both syncs. If the power fails in between,
        # the digest in the name shows that the file is torn.
        self._path = self._path.rename(self._inbox.next_path(f"-{arrival.digest}.dcm"))
        os.fsync(self._file)
        self._inbox.sync()
        os.close(self._file)
        return replace(arrival, path=self._path)

    def discard(self) -> None:
        os.close(self._file)
        self._path.unlink(missing_ok=True)

    def _flush(self) -> None:
        unwritten = self._buffer[: self._filled]
        self._hash.update(unwritten[self._meta_bytes :])
        self._filled = self._meta_bytes = 0
        while unwritten:
            unwritten = unwritten[os.write(self._file, unwritten) :]


class Inbox:
    """One process's folder of acknowledged objects that the ledger does not have yet."""

    def __init__(self, folder: Path) -> None:
        """Raises BlockingIOError if a living process has it."""
        self._folder = folder
        self._numbers = itertools.count()
        self._lock = os.open(folder.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            make_dir_durably(folder)  # after the lock, so that a new one never looks abandoned
            self._directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            os.close(self._lock)
            raise

    @classmethod
    def create(cls, spool: Spool) -> Self:
        make_dir_durably(spool.inbox_dir)
        return cls(spool.inbox_dir / secrets.token_hex(8))

    @classmethod
    def abandoned(cls, spool: Spool) -> Iterator[Self]:
        for folder in spool.inbox_dir.glob("*/"):
            try:
                yield cls(folder)
            except BlockingIOError:
                continue

    def next_path(self, ending: str) -> Path:
        return self._folder / f"{next(self._numbers):012}{ending}"

    def draft(self, buffer: memoryview) -> PartialFile:
        """The buffer is lent, since a new one for each object would be slow to touch."""
        return PartialFile(self, self.next_path(".part"), buffer)

    def sync(self) -> None:
        os.fsync(self._directory)

    def arrivals(self) -> Iterator[IncomingInstance]:
        """Read back what was kept, in the order in which it came."""
        return map(read_back, sorted(self._folder.glob("*.dcm")))

    def close(self) -> None:
        """Remove it, unless it holds something that the next receiver must recover."""
        try:
            for unfinished in self._folder.glob("*.part"):
                unfinished.unlink(missing_ok=True)
            if not any(self._folder.glob("*")):
                with suppress(FileNotFoundError):
                    self._folder.rmdir()
                self._folder.with_suffix(".lock").unlink(missing_ok=True)
        finally:
            os.close(self._directory)
            os.close(self._lock)


def unrecorded_files(spool: Spool) -> set[Path]:
    """The files that any process has acknowledged and the ledger may not have yet."""
    return set(spool.inbox_dir.glob("*/*.dcm"))


def read_back(path: Path) -> IncomingInstance:
    """Read a received file, in an inbox or a study's folder. Its name ends in its digest."""
    digest = path.stem.rpartition("-")[2]
    with path.open("rb") as file:
        os.fsync(file.fileno())  # its process may have died before it could
        envelope, start = Envelope.decode(file) or (_UNKNOWN, 0)
        file.seek(start)
        found = xxh3_128()
        while chunk := file.read(2**20):
            found.update(chunk)
    try:
        if found.hexdigest() == digest:
            return replace(IncomingInstance.read(path, envelope, digest), recovered=True)
        problem = "It was being written when the power failed, or the disk has damaged it"
    except LimitError as error:
        problem = str(error)
    return IncomingInstance.of_scan(path, envelope, digest, ParsedHeader(), problem)
