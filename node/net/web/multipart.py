"""DICOM files in a multipart/related body (PS3.18 8.6), streamed both ways."""

import secrets
from collections.abc import Callable, Iterator
from os import SEEK_END
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from node.net.files import LARGEST_META_BYTES
from node.net.status import CANNOT_UNDERSTAND, DimseStatus
from node.net.transfer import Sink, StoreRequest
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import ParsedHeader, read_meta
from pipelines.errors import InputError

DICOM_PARTS = 'multipart/related; type="application/dicom"'
MAX_PARTS = 50_000

Outcomes = list[tuple[StoreRequest | None, DimseStatus]]
"""For each part; one that is not a DICOM file has no request."""


class FileSink:
    """Takes a whole DICOM file, and hands its dataset on as C-STORE would."""

    def __init__(self, open_sink: Callable[[StoreRequest], Sink]) -> None:
        self._open_sink, self._start = open_sink, bytearray()
        self._next: Sink | DimseStatus | None = None
        self.request: StoreRequest | None = None

    def write(self, chunk: bytes | memoryview) -> None:
        if self._next is None:
            missing = LARGEST_META_BYTES - len(self._start)
            self._start += chunk[:missing]
            if len(chunk) < missing:
                return
            self._next, chunk = self._open(), chunk[missing:]
        if not isinstance(self._next, DimseStatus):
            self._next.write(chunk)

    def finish(self) -> DimseStatus:
        taker = self._next or self._open()
        return taker if isinstance(taker, DimseStatus) else taker.finish()

    def abandon(self) -> None:
        if self._next and not isinstance(self._next, DimseStatus):
            self._next.abandon()

    def _open(self) -> Sink | DimseStatus:
        start, scan = bytes(self._start), ParsedHeader()
        self._next = DimseStatus(CANNOT_UNDERSTAND, "It is not a DICOM file")
        try:
            dataset_start = read_meta(start, scan)
        except InputError:
            return self._next
        if scan.syntax:
            meta = Attributes(scan.raw)
            self.request = StoreRequest(
                sop_class_uid=meta.code("MediaStorageSOPClassUID"),
                sop_uid=meta.code("MediaStorageSOPInstanceUID"),
                transfer_syntax=scan.syntax,
            )
            self._next = self._open_sink(self.request)
            self._next.write(start[dataset_start:])
        return self._next


class PartReader:
    """Stores each part of a multipart body as it comes. Raises InputError if it is malformed."""

    def __init__(self, boundary: bytes, open_sink: Callable[[StoreRequest], Sink]) -> None:
        self.outcomes: Outcomes = []
        self._open_sink, self._part = open_sink, FileSink(open_sink)
        self._ended = False
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_part_data": self._write_part,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except FormParserError:
            raise InputError("The multipart boundary is malformed") from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise InputError("The multipart body is malformed") from None

    def finish(self) -> None:
        if not self._ended:
            raise InputError("The multipart body is cut short")

    def close(self) -> None:
        self._part.abandon()
        del self._parser  # its callbacks make a cycle, which would keep the sink's buffer alive

    def _write_part(self, data: bytes, start: int, end: int) -> None:
        self._part.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        if len(self.outcomes) >= MAX_PARTS:
            raise InputError(f"The body has over {MAX_PARTS:,} parts")
        part, self._part = self._part, FileSink(self._open_sink)
        status = part.finish()
        self.outcomes.append((part.request, status))

    def _end(self) -> None:
        self._ended = True


def boundary_of(content_type: str) -> bytes | None:
    """The boundary in a Content-Type, or None unless that is multipart/related."""
    media_type, options = parse_options_header(content_type)
    return options.get(b"boundary") if media_type.lower() == b"multipart/related" else None


def one_part(file: BinaryIO) -> tuple[dict[str, str], Iterator[bytes]]:
    """The headers and the body that carry an open file."""
    boundary = secrets.token_hex(16)
    head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    tail = f"\r\n--{boundary}--\r\n".encode()

    def body() -> Iterator[bytes]:
        yield head
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
        yield tail

    headers = {
        "Content-Type": f"{DICOM_PARTS}; boundary={boundary}",
        "Content-Length": str(len(head) + file.seek(0, SEEK_END) + len(tail)),
    }
    return headers, body()
