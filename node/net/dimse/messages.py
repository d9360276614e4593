"""DIMSE messages (PS3.7). C-STORE is streamed here; pynetdicom handles all the others."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from typing import Any

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_CANCEL
from pynetdicom.pdu_primitives import P_DATA as DataPrimitive

from node.net.dimse.upper_layer import P_DATA, PDU_HEADER, PDV_HEADER, InlineUpperLayer
from node.net.status import CLASS_NOT_SUPPORTED, DimseStatus
from node.net.transfer import DECODING_ERRORS, ProtocolError, Sink, StoreRequest

LARGEST_COMMAND_BYTES = 16 * 1024
LARGEST_MESSAGE_BYTES = 8 * 2**20
"""Of anything but a stored object: enough to ask for commitment of the largest study."""
MAX_UNANSWERED_MESSAGES = 8
_SENT_AT_ONCE_BYTES = 256 * 1024

_IS_COMMAND, _IS_LAST = 1, 2
_STORE_REQUEST, _STORE_RESPONSE, _NO_DATASET, _HIGH_PRIORITY = 0x0001, 0x8001, 0x0101, 1
_ELEMENT = struct.Struct("<HHL")
# Elements of group 0000 (PS3.7 E.1).
_CLASS, _FIELD, _ID, _ANSWERS, _PRIORITY, _DATASET = 0x2, 0x100, 0x110, 0x120, 0x700, 0x800
_STATUS, _COMMENT, _INSTANCE, _ORIGINATOR = 0x900, 0x902, 0x1000, 0x1030


class StreamingMessages(DIMSEServiceProvider):
    """A DIMSE service provider that streams C-STORE datasets between socket and file."""

    def __init__(self, assoc: Association, upper_layer: InlineUpperLayer) -> None:
        super().__init__(assoc)
        self._upper_layer, upper_layer.receive_fragment = upper_layer, self.receive_fragment
        self._open_sink: Callable[[StoreRequest], Sink] | None = None
        self._after_store: Callable[[], None] = lambda: None
        self._command = bytearray()
        self._fields: dict[int, bytes] = {}
        self._sink: Sink | None = None
        self._message_bytes = 0
        self._store_status: DimseStatus | None = None
        self._stores_sent = 0
        self._outgoing = bytearray()

    def get_msg(self, block: bool = False) -> Any:
        """The answer that pynetdicom awaits. A request that crossed ours is served meanwhile."""
        while True:
            context_id, message = self.next_message(block=block)
            if not message or message.MessageIDBeingRespondedTo is not None:
                return context_id, message
            self.assoc._serve_request(message, context_id)

    def next_message(self, *, block: bool) -> Any:
        """A context id and a request or answer; two Nones if there is none."""
        if block:
            self._upper_layer.read_until(self.has_news)
        return (None, None) if self.msg_queue.empty() else self.msg_queue.get_nowait()

    def store_into(
        self,
        open_sink: Callable[[StoreRequest], Sink] | None,
        after_store: Callable[[], None] = lambda: None,
    ) -> None:
        """Say where the peer's objects go. Without a sink it may store none."""
        self._open_sink, self._after_store = open_sink, after_store

    def has_news(self) -> bool:
        return not (self.msg_queue.empty() and self._upper_layer.established)

    def abandon(self) -> None:
        """Drop the object that was on its way when the connection ended."""
        if sink := self._sink:
            self._sink = None
            sink.abandon()

    def free_buffer(self) -> None:
        self._outgoing = bytearray()

    def receive_fragment(self, context_id: int, control: int, chunks: Iterable[memoryview]) -> None:
        if control & _IS_COMMAND:
            for chunk in chunks:
                self._command += chunk
                if len(self._command) > LARGEST_COMMAND_BYTES:
                    raise ProtocolError("it sent an overlong command")
            if control & _IS_LAST:
                self._receive_command(context_id)
        elif sink := self._sink:
            for chunk in chunks:
                sink.write(chunk)
            if control & _IS_LAST:
                self._sink = None
                self._answer_store(context_id, sink.finish())
                self._after_store()
        elif self.message:
            for chunk in chunks:
                self._pass_on(context_id, 0, chunk)
            self._pass_on(context_id, control, b"")
        else:
            raise ProtocolError("it sent data without a command")

    def store(
        self, context_id: int, request: StoreRequest, dataset: BufferedIOBase
    ) -> DimseStatus | None:
        """Send the rest of a file as it is. None if the association ended without an answer."""
        self._stores_sent = self._stores_sent % 0xFFFF + 1
        command = _encode_command(
            (_CLASS, _uid(request.sop_class_uid)),
            (_FIELD, _number(_STORE_REQUEST)),
            (_ID, _number(self._stores_sent)),
            (_PRIORITY, _number(_HIGH_PRIORITY if request.urgent else 0)),
            (_DATASET, _number(0)),
            (_INSTANCE, _uid(request.sop_uid)),
        )
        self._store_status, upper_layer = None, self._upper_layer
        try:
            upper_layer.socket.connection.sendall(_pdu(context_id, _IS_COMMAND | _IS_LAST, command))
            for pdus in self._data_pdus(context_id, dataset):
                upper_layer.socket.connection.sendall(pdus)
        except OSError as error:
            upper_layer.trouble = "it fell silent" if isinstance(error, TimeoutError) else ""
            upper_layer.kill_dul()
        upper_layer.read_until(lambda: bool(self._store_status) or not upper_layer.established)
        return self._store_status

    def _data_pdus(self, context_id: int, dataset: BufferedIOBase) -> Iterator[memoryview]:
        """Several at a time, read straight into their places in one buffer."""
        largest = min(self.maximum_pdu_size or _SENT_AT_ONCE_BYTES, _SENT_AT_ONCE_BYTES)
        size = max(largest - PDV_HEADER.size, 256) // 2 * 2
        first = dataset.tell()
        left = dataset.seek(0, os.SEEK_END) - first
        dataset.seek(first)
        self._outgoing = self._outgoing or bytearray(3 * _SENT_AT_ONCE_BYTES)
        buffer, filled, control = memoryview(self._outgoing), 0, 0
        while not control:
            count, start = min(left, size), filled + PDU_HEADER.size + PDV_HEADER.size
            if dataset.readinto(buffer[start : start + count]) < count:
                raise OSError("the file shrank while it was being sent")
            left -= count
            control = 0 if left else _IS_LAST
            buffer[start + count] = 0  # sent only if the length is odd
            count += count % 2
            buffer[filled:start] = _pdu_header(context_id, control, count)
            filled = start + count
            if control or filled >= _SENT_AT_ONCE_BYTES:
                yield buffer[:filled]
                filled = 0

    def _receive_command(self, context_id: int) -> None:
        command, self._command = bytes(self._command), bytearray()
        context = self.assoc._accepted_cx.get(context_id)
        if context is None or self._sink or self.message:
            raise ProtocolError("it sent a command out of turn")
        fields = self._fields = _decode_command(command)
        kind = _number_in(fields, _FIELD)
        if kind == _STORE_RESPONSE:
            self._store_status = DimseStatus(_number_in(fields, _STATUS))
        elif kind != _STORE_REQUEST:
            self._message_bytes = 0
            self._pass_on(context_id, _IS_COMMAND | _IS_LAST, command)
        elif _number_in(fields, _DATASET) == _NO_DATASET:
            self._answer_store(context_id, DimseStatus(CLASS_NOT_SUPPORTED, "No object was sent"))
        else:
            request = StoreRequest(
                sop_class_uid=_text_in(fields, _CLASS),
                sop_uid=_text_in(fields, _INSTANCE),
                transfer_syntax=str(context.transfer_syntax[0]),
                urgent=fields.get(_PRIORITY) == _number(_HIGH_PRIORITY),
                move_originator=_text_in(fields, _ORIGINATOR),
            )
            if self._open_sink is None:
                raise ProtocolError("it sent an object that was not asked for")
            self._sink = self._open_sink(request)

    def _answer_store(self, context_id: int, status: DimseStatus) -> None:
        comment = status.comment[:64].encode()
        command = _encode_command(
            (_CLASS, self._fields.get(_CLASS, b"")),
            (_FIELD, _number(_STORE_RESPONSE)),
            (_ANSWERS, self._fields.get(_ID, _number(0))),
            (_DATASET, _number(_NO_DATASET)),
            (_STATUS, _number(status.code)),
            *([(_COMMENT, comment + b" " * (len(comment) % 2))] if comment else []),
            (_INSTANCE, self._fields.get(_INSTANCE, b"")),
        )
        self._upper_layer.socket.send(_pdu(context_id, _IS_COMMAND | _IS_LAST, command))

    def _pass_on(self, context_id: int, control: int, fragment: bytes | memoryview) -> None:
        self._message_bytes += len(fragment)
        if self._message_bytes > LARGEST_MESSAGE_BYTES:
            raise ProtocolError("it sent an overlong message")
        primitive = DataPrimitive()
        primitive.presentation_data_value_list.append((context_id, bytes([control]) + fragment))
        message = self.message = self.message or DIMSEMessage()
        try:
            if message.decode_msg(primitive, self.assoc):
                self.message = None
                if not isinstance(whole := message.message_to_primitive(), C_CANCEL):
                    self.msg_queue.put((context_id, whole))
        except DECODING_ERRORS:
            raise ProtocolError("it sent a malformed command") from None
        if self.msg_queue.qsize() > MAX_UNANSWERED_MESSAGES and self.assoc.is_acceptor:
            raise ProtocolError("it did not wait for our answers")


def _pdu(context_id: int, control: int, fragment: bytes) -> bytes:
    return _pdu_header(context_id, control, len(fragment)) + fragment


def _pdu_header(context_id: int, control: int, fragment_bytes: int) -> bytes:
    value_header = PDV_HEADER.pack(fragment_bytes + 2, context_id, control)
    return PDU_HEADER.pack(P_DATA, len(value_header) + fragment_bytes) + value_header


def _encode_command(*elements: tuple[int, bytes]) -> bytes:
    body = b"".join(_ELEMENT.pack(0, element, len(value)) + value for element, value in elements)
    return _ELEMENT.pack(0, 0, 4) + struct.pack("<L", len(body)) + body


def _decode_command(command: bytes) -> dict[int, bytes]:
    fields, at = {}, 0
    while at + _ELEMENT.size <= len(command):
        group, element, length = _ELEMENT.unpack_from(command, at)
        at += _ELEMENT.size + length
        if at > len(command):
            raise ProtocolError("it sent a malformed command")
        if not group:  # Orthanc adds (0008,0058) to a failure, which belongs in its dataset
            fields[element] = command[at - length : at]
    return fields


def _number(value: int) -> bytes:
    return value.to_bytes(2, "little")


def _uid(uid: str) -> bytes:
    return uid.encode() + b"\0" * (len(uid) % 2)


def _number_in(fields: dict[int, bytes], element: int) -> int:
    if len(value := fields.get(element, b"")) != 2:
        raise ProtocolError("it sent a malformed command")
    return int.from_bytes(value, "little")


def _text_in(fields: dict[int, bytes], element: int) -> str:
    return fields.get(element, b"")[:128].strip(b"\0 ").decode("ascii", "ignore")
