"""Sends HL7 v2 messages by MLLP, and reads their acknowledgements (HL7 v2.5.1, 2.9)."""

import socket
import time
from collections.abc import Iterator
from typing import Self

from node.config.deliver import Destination
from node.errors import TryAgainError
from node.net.connecting import connect
from node.net.status import Refusal

_START, _END = b"\x0b", b"\x1c"
LARGEST_ANSWER_BYTES = 2**20

_ACCEPTED = (b"AA", b"CA")
# With whether the fault lies in the message. A system that is busy or down answers AR or CE.
_REFUSED = {
    b"AE": ("AE (application error)", True),
    b"AR": ("AR (application reject)", False),
    b"CE": ("CE (commit error)", False),
    b"CR": ("CR (commit reject)", True),
}
_ERRORS = {  # table 0357
    b"100": "segment sequence error",
    b"101": "required field missing",
    b"102": "data type error",
    b"103": "table value not found",
    b"200": "unsupported message type",
    b"201": "unsupported event code",
    b"202": "unsupported processing id",
    b"203": "unsupported version id",
    b"204": "unknown key identifier",
    b"205": "duplicate key identifier",
    b"206": "application record locked",
    b"207": "application internal error",
}


class MllpConnection:
    """A connection for one message, so that no late answer can be taken for another's."""

    def __init__(self, to: Destination) -> None:
        self._to = to
        self._socket = connect(to, *to.mllp_endpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, message: bytes) -> Refusal | None:
        """None if it is accepted. Raises TryAgainError if there is no telling."""
        control_id, passed_over = _field(message, b"MSH", 9), False
        try:
            self._socket.sendall(_START + message + _END + b"\r")
            for answer in _frames(self._socket, self._to):
                code, answered_id = _field(answer, b"MSA", 1), _field(answer, b"MSA", 2)
                if code in _ACCEPTED and answered_id == control_id:
                    return None
                # A receiver that could not parse the message cannot name it.
                if code in _REFUSED and answered_id in (control_id, b""):
                    return _refusal(answer, code)
                passed_over = True
            trouble = "closed the connection without acknowledging the message"
        except TimeoutError:
            trouble = f"did not acknowledge the message within {self._to.timeout_s:g} s"
        except OSError as error:
            trouble = f"broke the connection: {error.strerror or type(error).__name__}"
        other = " What it sent was no acknowledgement of this control id." if passed_over else ""
        raise TryAgainError(f"{self._to.address} {trouble}.{other}")


def _frames(connection: socket.socket, to: Destination) -> Iterator[bytes]:
    deadline, received, unread = time.monotonic() + to.timeout_s, 0, b""
    while received <= LARGEST_ANSWER_BYTES:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        connection.settimeout(left_s)
        if not (chunk := connection.recv(2**16)):
            return
        received += len(chunk)
        *frames, unread = (unread + chunk).split(_END)
        yield from (frame.rpartition(_START)[2] for frame in frames)
    raise TryAgainError(f"{to.address} answered with over {LARGEST_ANSWER_BYTES >> 20} MB.")


def _refusal(answer: bytes, code: bytes) -> Refusal:
    """In our own words, since the answer's text may name the patient."""
    words, final = _REFUSED[code]
    if (error := _field(answer, b"ERR", 3)) in _ERRORS:
        words += f", code {error.decode()} ({_ERRORS[error]})"
    return Refusal(words, final)


def _field(message: bytes, segment: bytes, place: int) -> bytes:
    """A field's first component, under the message's own delimiters."""
    _, found, rest = message.partition(b"MSH")
    if not found or len(rest) < 2:
        return b""
    for line in (found + rest).splitlines():
        fields = line.split(rest[:1])
        if fields[0] == segment and len(fields) > place:
            return fields[place].split(rest[1:2])[0].strip()
    return b""
