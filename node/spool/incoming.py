"""One received object: who sent it, what it is, and how its file keeps both."""

import json
import struct
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from node.net.files import LARGEST_META_BYTES, is_usable_uid
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import DEFLATED, LimitError, ParsedHeader, parse_bytes, parse_file
from pipelines.errors import InputError
from pipelines.identity import IMPLEMENTATION_CLASS_UID, PRODUCT, is_result_uid
from pipelines.imaging.identity import StudyIdentity, read_identity

_REQUIRED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_PRIORITIES = ("RequestedProcedurePriority", "Request.RequestedProcedurePriority")
_ENVELOPE_TAG = b"\2\0\2\1OB"
_INFLATING = threading.Lock()
"""An inflated object is held in memory, so only one is at a time."""


@dataclass(frozen=True)
class InstanceOrigin:
    """Who sent an object, and to which of our AE titles."""

    calling_ae: str
    called_ae: str
    patient_domain: str = ""
    fetched: bool = False
    """Whether we asked for it."""


@dataclass(frozen=True, kw_only=True)
class Envelope:
    """What came with an object but is not in it. It is stored as the file's meta information."""

    origin: InstanceOrigin
    sop_class_uid: str
    sop_uid: str
    transfer_syntax: str
    received_at: float
    urgent: bool = False

    def encode(self) -> bytes:
        """The preamble and the group 0002 elements of PS3.10 7.1."""
        fields = vars(self) | {"origin": vars(self.origin)}
        elements = b"".join(
            (
                _meta_element(0x0001, b"OB", b"\0\1"),
                _meta_element(0x0002, b"UI", self.sop_class_uid.encode()),
                _meta_element(0x0003, b"UI", self.sop_uid.encode()),
                _meta_element(0x0010, b"UI", self.transfer_syntax.encode()),
                _meta_element(0x0012, b"UI", IMPLEMENTATION_CLASS_UID.encode()),
                _meta_element(0x0013, b"SH", PRODUCT.encode()),
                _meta_element(0x0100, b"UI", IMPLEMENTATION_CLASS_UID.encode()),
                _meta_element(0x0102, b"OB", json.dumps(fields).encode()),
            )
        )
        length = _meta_element(0x0000, b"UL", struct.pack("<L", len(elements)))
        return bytes(128) + b"DICM" + length + elements

    @classmethod
    def decode(cls, file: IO[bytes]) -> tuple[Self, int] | None:
        """With where the dataset starts; None if the file does not begin as `encode` wrote it."""
        start = file.read(LARGEST_META_BYTES)
        end = 144 + int.from_bytes(start[140:144], "little")
        try:
            fields = json.loads(start[start.index(_ENVELOPE_TAG) + 12 : end].rstrip(b"\0"))
            return cls(**fields | {"origin": InstanceOrigin(**fields["origin"])}), end
        except (ValueError, TypeError, KeyError):
            return None


@dataclass(frozen=True, kw_only=True, slots=True)
class IncomingInstance:
    """A received file, with what the ledger needs of its header."""

    envelope: Envelope
    path: Path
    digest: str
    """Of the dataset, without the file meta information."""
    size_bytes: int
    study_uid: str
    series_uid: str
    sop_uid: str
    modality: str
    visit: StudyIdentity
    urgent: bool
    problem: str | None
    """Why it goes to quarantine."""
    bears_our_name: bool = False
    """As one of our results does, and a reader's edit of one."""
    recovered: bool = False

    @classmethod
    def read(
        cls, path: Path, envelope: Envelope, digest: str, content: bytes | None = None
    ) -> Self:
        """Raises LimitError if it is nested or inflates beyond what we read.

        `content` is the file's, if it is at hand.
        """
        scan, problem = ParsedHeader(), None
        try:
            with _INFLATING if envelope.transfer_syntax == DEFLATED else nullcontext():
                if content:
                    parse_bytes(content, scan)
                else:
                    parse_file(path, scan)
        except LimitError:
            raise
        except MemoryError:
            raise LimitError("There is not enough memory to read it") from None
        except InputError as error:
            problem = str(error)
        return cls.of_scan(path, envelope, digest, scan, problem)

    @classmethod
    def of_scan(
        cls, path: Path, envelope: Envelope, digest: str, scan: ParsedHeader, problem: str | None
    ) -> Self:
        header = Attributes(scan.raw)
        uids = {name: uid if is_usable_uid(uid := header.code(name)) else "" for name in _REQUIRED}
        missing = (f"It has no usable {name}" for name, uid in uids.items() if not uid)
        modality = header.code("Modality").upper()
        return cls(
            envelope=envelope,
            path=path,
            digest=digest,
            size_bytes=scan.stamp[0],
            study_uid=uids["StudyInstanceUID"],
            series_uid=uids["SeriesInstanceUID"],
            sop_uid=uids["SOPInstanceUID"],
            modality=modality if modality.isalnum() and len(modality) <= 16 else "",
            visit=read_identity(scan.raw),
            urgent=envelope.urgent
            or any(header.code(name).upper() in ("STAT", "HIGH") for name in _PRIORITIES),
            problem=problem or next(missing, None),
            bears_our_name=header.code("Manufacturer") == PRODUCT
            or is_result_uid(uids["SeriesInstanceUID"]),
        )


def _meta_element(element: int, vr: bytes, value: bytes) -> bytes:
    value += b"\0" * (len(value) % 2)
    return struct.pack("<HH2s2xL" if vr == b"OB" else "<HH2sH", 2, element, vr, len(value)) + value
