"""pynetdicom's upper layer (PS3.8) without its polling thread.

The stock one runs the state machine in a thread that looks at the socket every millisecond, and
passes each PDU through several queues and copies. Here whoever waits for a message runs the same
state machine, blocked on the socket, and data PDUs are streamed past it.
"""

import contextlib
import os
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Iterator
from typing import Any

from pynetdicom.association import Association
from pynetdicom.dul import DULServiceProvider
from pynetdicom.fsm import InvalidEventError
from pynetdicom.transport import T_CONNECT, AssociationSocket

from node.net.transfer import BUFFER_BYTES, DECODING_ERRORS, ProtocolError

LARGEST_CONTROL_PDU_BYTES = 256 * 1024
P_DATA = 4
PDU_HEADER = struct.Struct(">BxL")
PDV_HEADER = struct.Struct(">LBB")

# States and events of PS3.8 9.2, as pynetdicom names them.
_ESTABLISHED, _RELEASING, _CLOSING = "Sta6", "Sta7", "Sta13"
_CONNECTED, _CLOSED, _INVALID_PDU = "Evt2", "Evt17", "Evt19"


class BufferedSocket(AssociationSocket):
    """A connected socket that is read in large blocks, without copying."""

    def __init__(self, assoc: Association, connection: socket.socket) -> None:
        super().__init__(assoc, client_socket=connection)
        if assoc.is_requestor:
            self.event_queue.get_nowait()  # "a connection came in"
        self.connection = connection
        self.deadline = float("inf")
        """On the monotonic clock; it bounds a peer that sends a byte now and then."""
        self.heard_at = time.monotonic()
        self._buffer = memoryview(bytearray(4096))
        self._start = self._end = 0
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def connect(self, primitive: T_CONNECT) -> None:
        primitive.result = _CONNECTED
        self.provider_queue.put(primitive)

    def chunks(self, count: int) -> Iterator[memoryview]:
        """The next bytes. Each chunk is valid only until the next is asked for."""
        while count:
            if self._start == self._end:
                self._fill()
            start = self._start
            self._start = min(start + count, self._end)
            count -= self._start - start
            yield self._buffer[start : self._start]

    def read(self, count: int) -> bytes:
        if self._start + count <= self._end:
            self._start += count
            return bytes(self._buffer[self._start - count : self._start])
        return b"".join(map(bytes, self.chunks(count)))

    def wait(self, timeout_s: float) -> bool:
        """Whether anything, even the end of the connection, comes in time."""
        decrypted = isinstance(self.connection, ssl.SSLSocket) and self.connection.pending()
        if decrypted or self._start < self._end:
            return True
        poll = select.poll()  # `select.select` fails on descriptors above 1023
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(max(timeout_s, 0) * 1000))

    def send(self, bytestream: bytes) -> None:
        try:
            self.connection.sendall(bytestream)
        except OSError:
            self.event_queue.put(_CLOSED)

    def free_buffer(self) -> None:
        self._buffer, self._start, self._end = memoryview(b""), 0, 0

    def _fill(self) -> None:
        if self._end == len(self._buffer) < BUFFER_BYTES:
            self._buffer = memoryview(bytearray(BUFFER_BYTES))
        if self.deadline < float("inf") and not self.wait(self.deadline - time.monotonic()):
            raise TimeoutError
        self._start, self._end = 0, self._receive()
        if not self._end:
            raise ConnectionResetError("the connection was closed")
        self.heard_at = time.monotonic()

    def _receive(self) -> int:
        if not isinstance(self.connection, ssl.SSLSocket):
            # `recv_into` would poll first, and each system call hands the interpreter to another
            # thread. A socket with a timeout does not block underneath.
            with contextlib.suppress(BlockingIOError):
                return os.readv(self.connection.fileno(), [self._buffer])
        if hasattr(socket, "TCP_QUICKACK") and self._end < 1024:
            # A peer that uses Nagle's algorithm waits 40 ms for us to acknowledge a short write.
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self.connection.recv_into(self._buffer)


class InlineUpperLayer(DULServiceProvider):
    """The upper layer's state machine, run by whichever thread waits for a PDU."""

    socket: BufferedSocket
    receive_fragment: Callable[[int, int, Iterator[memoryview]], None]
    """Takes the context id, control header and bytes of each value in a data PDU."""

    def __init__(self, assoc: Association) -> None:
        super().__init__(assoc)
        self.trouble = ""
        """Why the connection ended, if not in order."""
        self.broke_protocol = False

    @property
    def established(self) -> bool:
        return self.state_machine.current_state == _ESTABLISHED and self.is_alive()

    def start(self) -> None:
        self.assoc._dul_ready.set()
        self._run_state_machine()

    def is_alive(self) -> bool:
        return not self._kill_thread

    def stop_dul(self) -> bool:
        self.kill_dul()
        return True

    def kill_dul(self) -> None:
        self._kill_thread = True
        self.socket.connection.close()

    def send_pdu(self, primitive: Any) -> None:
        self.to_provider_queue.put(primitive)
        self._run_state_machine()

    def receive_pdu(self, wait: bool = False, timeout: float | None = None) -> Any:
        if wait:
            self.read_until(lambda: not self.to_user_queue.empty())
        return super().receive_pdu()

    def read_until(self, done: Callable[[], bool]) -> None:
        """Read until `done` or the connection ends. The socket's timeout bounds each wait."""
        while not done() and self.is_alive():
            self.read_pdu()

    def read_pdu(self) -> None:
        try:
            self._read_pdu()
        except TimeoutError:
            self._fail(_INVALID_PDU, "it fell silent")
        except OSError as error:
            self._fail(_CLOSED, getattr(error, "reason", None) or "the connection was closed")
        except ProtocolError as error:
            self.broke_protocol = True
            self._fail(_INVALID_PDU, str(error))
        if self.event_queue.queue:  # data, which is nearly everything, leaves it empty
            self._run_state_machine()

    def _read_pdu(self) -> None:
        kind, length = PDU_HEADER.unpack(self.socket.read(PDU_HEADER.size))
        if kind == P_DATA and self.established:
            return self._read_values(length)
        if not 1 <= kind <= 7 or length > LARGEST_CONTROL_PDU_BYTES:
            raise ProtocolError("it does not speak DICOM, or only one side uses TLS")
        encoded = bytearray(PDU_HEADER.pack(kind, length) + self.socket.read(length))
        if kind == P_DATA:
            if self.state_machine.current_state == _RELEASING:
                return None  # it crossed our request to release
            raise ProtocolError("it sent data outside an association")
        try:
            pdu, event = self._decode_pdu(encoded)
        except DECODING_ERRORS:
            raise ProtocolError("it sent a malformed PDU") from None
        self._recv_pdu.put(pdu)
        self.event_queue.put(event)

    def _read_values(self, length: int) -> None:
        while length:
            size, context_id, control = PDV_HEADER.unpack(self.socket.read(PDV_HEADER.size))
            length -= size + 4
            if size < 2 or length < 0:
                raise ProtocolError("it sent a malformed PDU")
            self.receive_fragment(context_id, control, self.socket.chunks(size - 2))

    def _fail(self, event: str, trouble: str) -> None:
        self.trouble = self.trouble or trouble
        self.event_queue.put(event)

    def _run_state_machine(self) -> None:
        while self.is_alive() and (not self.event_queue.empty() or self._process_recv_primitive()):
            try:
                self.state_machine.do_action(self.event_queue.get_nowait())
            except (InvalidEventError, *DECODING_ERRORS):
                self.trouble = self.trouble or "it sent a malformed PDU"
                self.kill_dul()
            if self.state_machine.current_state == _CLOSING:
                with contextlib.suppress(OSError):
                    self.socket.connection.shutdown(socket.SHUT_WR)
                self.kill_dul()
