"""What DIMSE and DICOMweb share: an object on its way in, and the errors of bad input."""

import struct
from dataclasses import dataclass
from typing import Protocol

from pydicom.errors import BytesLengthException

from node.net.status import DimseStatus

BUFFER_BYTES = 2**20
# What the decoders of pynetdicom and pydicom raise on bad input.
DECODING_ERRORS = (
    AssertionError,
    AttributeError,
    BytesLengthException,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
)


class ProtocolError(Exception):
    """The peer sent what the standard does not allow."""


@dataclass(frozen=True, kw_only=True)
class StoreRequest:
    """What is known of an object before its dataset comes."""

    sop_class_uid: str
    sop_uid: str
    transfer_syntax: str
    urgent: bool = False
    move_originator: str = ""


class Sink(Protocol):
    """Takes one object's dataset as it arrives."""

    def write(self, chunk: bytes | memoryview) -> None: ...
    def finish(self) -> DimseStatus: ...
    def abandon(self) -> None: ...
