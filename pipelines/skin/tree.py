"""Reads the few attributes that a capture needs from a file, with their sequences.

A capture's report has some 30 numbers for each of hundreds of lesions, for which pydicom would take
longer than the whole analysis. `read_studies` has already proved the file whole and within limits.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

from pipelines.dicom.parser import BIG_ENDIAN, ParsedHeader, opened
from pipelines.errors import InputError

Node = dict[str, Any]
"""By keyword, a value's bytes or a sequence's list of nodes."""

_VALUES = {
    0x00080005: "SpecificCharacterSet",
    0x00080008: "ImageType",
    0x00080100: "CodeValue",
    0x00080102: "CodingSchemeDesignator",
    0x00080104: "CodeMeaning",
    0x00080119: "LongCodeValue",
    0x00081155: "ReferencedSOPInstanceUID",
    0x00101010: "PatientAge",
    0x00200013: "InstanceNumber",
    0x00200062: "ImageLaterality",
    0x00204000: "ImageComments",
    0x00280030: "PixelSpacing",
    0x0040A124: "UID",
    0x0040A160: "TextValue",
    0x0040A161: "FloatingPointValue",
    0x0040A30A: "NumericValue",
}
_CODES = {
    0x00082218: "AnatomicRegionSequence",
    0x004008EA: "MeasurementUnitsCodeSequence",
    0x0040A043: "ConceptNameCodeSequence",
    0x0040A168: "ConceptCodeSequence",
}
_SEQUENCES = _CODES | {
    0x00081199: "ReferencedSOPSequence",
    0x0040A300: "MeasuredValueSequence",
    0x0040A730: "ContentSequence",
}
_UNDEFINED = 0xFFFFFFFF
_ITEM_END, _SEQUENCE_END, _PIXEL_DATA = 0xFFFEE00D, 0xFFFEE0DD, 0x7FE00010
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())


def read_tree(path: Path) -> tuple[Node, str]:
    """The top node, and the byte order of its binary values as `struct` writes it."""
    scan = ParsedHeader()
    with opened(path, scan) as (data, start):
        order = ">" if scan.syntax == BIG_ENDIAN else "<"
        explicit = data[start + 4 : start + 6].isupper()
        try:
            return _Reader(data[:], order).node(start, len(data), explicit)[0], order
        except (struct.error, RecursionError):
            raise InputError("An object of the capture is damaged") from None


class _Reader:
    def __init__(self, data: bytes, order: str) -> None:
        self._data = data
        self._explicit_head = struct.Struct(f"{order}HH2sH").unpack_from
        self._plain_head = struct.Struct(f"{order}HHI").unpack_from
        self._codes: dict[bytes, list[Node]] = {}

    def node(self, at: int, end: int, explicit: bool) -> tuple[Node, int]:
        data, node, vr = self._data, Node(), b""
        while at + 8 <= end:
            if explicit:
                group, element, vr, length = self._explicit_head(data, at)
                if vr in _LONG_VRS:
                    at += 4
                    length = self._plain_head(data, at)[2]
            else:
                group, element, length = self._plain_head(data, at)
            at, tag = at + 8, group << 16 | element
            if tag in (_ITEM_END, _PIXEL_DATA):
                break
            # A sequence relabelled UN is implicit inside (PS3.5 6.2.2).
            if length == _UNDEFINED:
                node[_SEQUENCES.get(tag, "")], at = self._items(at, end, vr == b"SQ")
                continue
            if tag in _VALUES:
                node[_VALUES[tag]] = data[at : at + length]
            elif tag in _CODES:
                # The same few codes are most of a report.
                if (content := data[at : at + length]) not in self._codes:
                    self._codes[content] = self._items(at, at + length, vr == b"SQ")[0]
                node[_CODES[tag]] = self._codes[content]
            elif tag in _SEQUENCES:
                node[_SEQUENCES[tag]] = self._items(at, at + length, vr == b"SQ")[0]
            at += length
        return node, at

    def _items(self, at: int, end: int, explicit: bool) -> tuple[list[Node], int]:
        items = []
        while at + 8 <= end:
            group, element, length = self._plain_head(self._data, at)
            at += 8
            if group << 16 | element == _SEQUENCE_END:
                break
            item, reached = self.node(at, end if length == _UNDEFINED else at + length, explicit)
            items.append(item)
            at = reached if length == _UNDEFINED else at + length
        return items, at
