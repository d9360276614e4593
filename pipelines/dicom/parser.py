"""Walks a file's elements (PS3.10 7.1, PS3.5 7), keeping the bytes of those named in `tags`.

Every header of every study passes through here, several times faster than building datasets.
The walk also proves a file whole and within limits before any other library parses it.
"""

from __future__ import annotations

import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from struct import Struct

from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

from pipelines.dicom import limits, tags
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.tags import CREATOR, LIFTED, PER_FRAME, PIXELS, USUAL, Vocabulary
from pipelines.errors import InputError

Buffer = bytes | mmap.mmap
Raw = dict[str, bytes]

IMPLICIT = "1.2.840.10008.1.2"
EXPLICIT = "1.2.840.10008.1.2.1"
DEFLATED = "1.2.840.10008.1.2.1.99"
BIG_ENDIAN = "1.2.840.10008.1.2.2"

_UNDEFINED = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_SHORT_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_16)
_VRS = _SHORT_VRS | _LONG_VRS
_EXPLICIT_HEAD = {order: Struct(f"{order}HH2sH").unpack_from for order in "<>"}
_IMPLICIT_HEAD = {order: Struct(f"{order}HHI").unpack_from for order in "<>"}
_LENGTH = {order: Struct(f"{order}I").unpack_from for order in "<>"}
_ITEM_COST = 10
_LONGEST_VALUE = 2**20
_LONGEST_CODE = 256
_WORTH_MAPPING_BYTES = 2**18
_CUT_SHORT = "The file is cut short or damaged"


class LimitError(InputError):
    """The error for a file that may be sound, but is past one of `limits`."""


@dataclass
class ParsedHeader:
    """What one file holds. After a failure it has whatever came before the damage."""

    raw: Raw = field(default_factory=dict)
    frames: list[Raw] = field(default_factory=list)
    """Each frame's functional groups."""
    syntax: str = ""
    stamp: tuple[int, int] = (0, 0)
    dataset_start: int = 0
    """In the file, past its meta information."""
    pixel_tag: int = 0
    pixel_span: tuple[int, int] | None = None
    """Where the pixel data starts and ends in what `opened` gives."""
    encapsulated: bool = False

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.raw, ">" if self.syntax == BIG_ENDIAN else "<")


class ParsedItem(dict[str, bytes]):
    """A dataset or one item of a sequence: its values' bytes by keyword, and its own sequences."""

    __slots__ = ("sequences",)

    def __init__(self) -> None:
        self.sequences: dict[str, list[ParsedItem]] = {}

    def sequence(self, keyword: str) -> list[ParsedItem]:
        return self.sequences.get(keyword, [])


def parse_file(path: Path, parsed: ParsedHeader) -> None:
    """Parses a file's header into `parsed`, or raises InputError."""
    with opened(path, parsed) as (data, start):
        _Walk(data, parsed, USUAL).fill(parsed.raw, start)


def parse_bytes(content: bytes, parsed: ParsedHeader) -> None:
    """Parses the header of a file that is in memory into `parsed`, or raises InputError."""
    parsed.stamp = len(content), 0
    if len(content) < 8:
        raise InputError("Not a DICOM file")
    data, start = _dataset_of(content, parsed)
    _Walk(data, parsed, USUAL).fill(parsed.raw, start)


def parse_tree(path: Path, keywords: str) -> tuple[ParsedItem, str]:
    """Reads the named attributes of a file at every depth, and gives `struct`'s byte order.

    It is for reports of thousands of numbers, over which pydicom takes seconds.
    """
    parsed, root = ParsedHeader(), ParsedItem()
    with opened(path, parsed) as (data, start):
        _Walk(data, parsed, Vocabulary(tags.by_tag(keywords) | tags.PIXEL_TAGS)).fill(root, start)
    return root, parsed.attributes.order


def _dataset_of(data: Buffer, parsed: ParsedHeader) -> tuple[Buffer, int]:
    start = parsed.dataset_start = read_meta(data, parsed)
    return (_inflated(data, start), 0) if parsed.syntax == DEFLATED else (data, start)


@contextmanager
def opened(path: Path, parsed: ParsedHeader) -> Iterator[tuple[Buffer, int]]:
    """The file's bytes, inflated if need be, and where its dataset starts."""
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        parsed.stamp = stamp_of(descriptor)
        if parsed.stamp[0] < 8:
            raise InputError("Not a DICOM file" if parsed.stamp[0] else "The file is empty")
        source = _content(descriptor, parsed.stamp[0])
    finally:
        os.close(descriptor)
    with source as data:
        yield _dataset_of(data, parsed)


def _content(descriptor: int, size: int) -> AbstractContextManager[Buffer]:
    if size < _WORTH_MAPPING_BYTES:
        return nullcontext(os.pread(descriptor, size, 0))
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def stamp_of(descriptor: int) -> tuple[int, int]:
    """A file's size and modification time, which tell whether offsets into it still hold."""
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def read_meta(data: Buffer, parsed: ParsedHeader) -> int:
    """Reads the file meta group, if there is one, and returns where the dataset starts."""
    at = 132 if data[128:132] == b"DICM" else 0
    if not at and (data[:2] not in (b"\2\0", b"\x08\0") or data[3] or data[2] > 0x18):
        raise InputError("Not a DICOM file")
    # The group's stated length is often wrong, so go by the tags.
    for _ in range(64):
        if at + 12 > len(data):
            break
        group, element, vr, length = _EXPLICIT_HEAD["<"](data, at)
        if group != 2:
            syntax = parsed.raw.get("TransferSyntaxUID", b"")
            parsed.syntax = syntax.strip(b" \0").decode("ascii", "replace")
            return at
        at += 12 if vr in _LONG_VRS else 8
        if vr not in _SHORT_VRS:
            (length,) = _LENGTH["<"](data, at - 4)
        if name := USUAL.names.get(0x20000 | element):
            parsed.raw[name] = data[at : at + min(length, 64)]
        at += length
    raise InputError(_CUT_SHORT)


def _inflated(data: Buffer, start: int) -> bytes:
    inflater, parts, size = zlib.decompressobj(-zlib.MAX_WBITS), [], 0
    try:
        for at in range(start, len(data), 2**14):
            parts.append(inflater.decompress(data[at : at + 2**14]))
            size += len(parts[-1])
            if size > limits.MAX_INFLATED_BYTES:
                raise LimitError(f"The file inflates past {limits.MAX_INFLATED_BYTES >> 20} MiB")
            if inflater.eof:
                return b"".join(parts)
    except zlib.error as error:
        raise InputError(_CUT_SHORT) from error
    raise InputError(_CUT_SHORT)


class _Walk:
    def __init__(self, data: Buffer, parsed: ParsedHeader, vocabulary: Vocabulary) -> None:
        self.data, self.parsed, self.vocabulary = data, parsed, vocabulary
        self.budget = limits.MAX_ELEMENTS
        self.codes: dict[tuple[int, bytes], list[ParsedItem]] = {}
        """The code sequences met so far, by depth and bytes. A few make up most of a report."""

    def fill(self, out: Raw, start: int) -> None:
        # Some writers name one syntax and use the other.
        explicit = self.data[start + 4 : start + 6] in _VRS
        self.parsed.syntax = self.parsed.syntax or (EXPLICIT if explicit else IMPLICIT)
        self.dataset(start, len(self.data), explicit, self.parsed.attributes.order, out, "", 0)

    def dataset(
        self, at: int, end: int, explicit: bool, order: str, out: Raw | None, key: str, depth: int
    ) -> int:
        """Walk to `end` or an item's delimiter. The first value of each name goes in `out`."""
        data, vocabulary, names = self.data, self.vocabulary, self.vocabulary.names
        explicit_head, implicit_head = _EXPLICIT_HEAD[order], _IMPLICIT_HEAD[order]
        count, budget, vr, previous = 0, self.budget, b"", -1
        while at + 8 <= end:
            if explicit:
                group, element, vr, length = explicit_head(data, at)
                at += 8
                if vr not in _SHORT_VRS:
                    if vr in _LONG_VRS:
                        at += 4
                    else:
                        vr = b""
                    if at > end:
                        raise InputError(_CUT_SHORT)
                    (length,) = _LENGTH[order](data, at - 4)
            else:
                group, element, length = implicit_head(data, at)
                at += 8
            tag = group << 16 | element
            if group == 0xFFFE:
                if tag != _ITEM_END or not depth:
                    raise InputError(_CUT_SHORT)
                break
            if tag <= previous:
                if not tag:  # Zeros: padding after a dataset, or a file that was never filled.
                    if depth or any(data[at : at + 2**16]) or end - at > 2**16:
                        raise InputError(_CUT_SHORT)
                    return end
                self._spend(1000)  # A few writers misplace a tag; garbage misplaces most.
            previous = tag
            count += 1
            if count > budget:
                self._spend(count)
            name, after = names.get(tag), at + length
            if length != _UNDEFINED and after > end:
                raise InputError(_CUT_SHORT)
            if name is PIXELS:
                after = self._fragments(at, end, order) if length == _UNDEFINED else after
                if not depth:
                    self.parsed.pixel_tag, self.parsed.pixel_span = tag, (at, after)
                    self.parsed.encapsulated = length == _UNDEFINED
                    return after
            elif vr not in _SHORT_VRS and (
                length == _UNDEFINED
                or vr == b"SQ"
                or (length >= 8 and data[at : at + 4] == b"\xfe\xff\0\xe0")
            ):
                after = self._sequence(at, length, end, vr, order, name, out, key, depth + 1)
            elif name is CREATOR:
                vocabulary = tags.with_creator(vocabulary, tag, data[at : min(after, at + 64)])
                names = vocabulary.names
            elif name and out is not None and 0 < length <= _LONGEST_VALUE:
                out.setdefault(key + name, data[at:after])
            at = after
        else:
            if not depth and any(data[at:end]):
                raise InputError(_CUT_SHORT)
        self._spend(count + _ITEM_COST)
        return at

    def _sequence(
        self,
        at: int,
        length: int,
        end: int,
        vr: bytes,
        order: str,
        name: str | None,
        out: Raw | None,
        key: str,
        depth: int,
    ) -> int:
        if depth > limits.MAX_NESTING:
            raise LimitError(f"Sequences are nested more than {limits.MAX_NESTING} deep")
        explicit, open_ended = vr == b"SQ", length == _UNDEFINED
        # A sequence relabelled UN is implicit little endian inside (PS3.5 6.2.2).
        order = order if explicit else "<"
        end = end if open_ended else at + length
        per_frame = name is PER_FRAME and depth == 1
        items = out.sequences.setdefault(name, []) if name and isinstance(out, ParsedItem) else None
        if items is not None and name and name.endswith("CodeSequence") and length < _LONGEST_CODE:
            known = self.codes.setdefault((depth, self.data[at:end]), items)
            if known is not items:
                items += known
                return end
        out, key = (out, key + LIFTED[name]) if name in LIFTED else (None, "")
        try:
            while at + 8 <= end:
                group, element, size = _IMPLICIT_HEAD[order](self.data, at)
                at, tag = at + 8, group << 16 | element
                if tag == _SEQUENCE_END:
                    return at if open_ended else end
                if tag != _ITEM or (size != _UNDEFINED and at + size > end):
                    raise InputError(_CUT_SHORT)
                if items is not None:
                    out, key = ParsedItem(), ""
                    items.append(out)
                elif per_frame:
                    out = self._new_frame()
                stop = end if size == _UNDEFINED else at + size
                inner = explicit or (bool(vr) and self.data[at + 4 : at + 6] in _SHORT_VRS)
                reached = self.dataset(at, stop, inner, order, out, key, depth)
                at = reached if size == _UNDEFINED else stop
                out = None if key else out
        except InputError as error:
            # Damage inside a value of known length that nobody reads costs nothing.
            if open_ended or name or explicit or isinstance(error, LimitError):
                raise
        if open_ended:
            raise InputError(_CUT_SHORT)
        return end

    def _new_frame(self) -> Raw:
        if len(self.parsed.frames) >= limits.MAX_FRAMES:
            raise LimitError(f"The object has more than {limits.MAX_FRAMES:,} frames")
        self.parsed.frames.append({})
        return self.parsed.frames[-1]

    def _fragments(self, at: int, end: int, order: str) -> int:
        while at + 8 <= end:
            group, element, size = _IMPLICIT_HEAD[order](self.data, at)
            if group << 16 | element == _SEQUENCE_END:
                return at + 8
            if group << 16 | element != _ITEM:
                break
            self._spend(_ITEM_COST)
            at += 8 + size
        raise InputError(_CUT_SHORT)

    def _spend(self, elements: int) -> None:
        self.budget -= elements
        if self.budget < 0:
            raise LimitError(f"The header is damaged or has over {limits.MAX_ELEMENTS:,} elements")
