"""Accepts connections and serves each association in a thread of its own."""

import contextlib
import socket
import ssl
import threading
import time
from typing import Self

from pynetdicom import evt

from node.net.dimse.association import DirectAssociation
from node.net.transfer import DECODING_ERRORS
from node.receive.admission import TOO_MANY, AssociationRejection, Places, admit, check_exposure
from node.receive.commitment import StorageCommitmentScp
from node.receive.receiver import Receiver
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError

_STOP_GRACE_S = 5


class Listener:
    """The DICOM server. It listens for as long as its `with` block lasts."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver, self._settings = receiver, receiver.ledger.settings
        self._receive = receive = self._settings.receive
        check_exposure(self._settings)
        self._tls = receive.tls.context() if receive.tls else None
        self._places = Places(receive.max_associations)
        self._stopping = threading.Event()
        host = receive.listening_host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server(
                (host, receive.port), family=family, backlog=256, dualstack_ipv6=host == "::"
            )
        except OSError as error:
            why = (error.strerror or "").partition(" (while")[0]
            raise InputError(f"DICOM port {receive.port} on {host} cannot be used: {why}") from None
        self._thread = threading.Thread(target=self._accept, name="listener", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes `accept`
        self._socket.close()
        self._thread.join(_STOP_GRACE_S)
        self._places.clear(_STOP_GRACE_S)

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                connection, (host, *_) = self._socket.accept()
                if self._tls:
                    # The handshake is left to the connection's thread, or it would stall this one.
                    connection = self._tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
            except OSError:  # out of descriptors, or the client has already gone
                self._stopping.wait(0.05)
                continue
            self._places.enter(connection)
            try:
                threading.Thread(target=self._serve, args=(connection, host), daemon=True).start()
            except RuntimeError:  # no memory for a thread
                self._places.leave(connection)
                connection.close()

    def _serve(self, connection: socket.socket, host: str) -> None:
        try:
            deadline = time.monotonic() + self._receive.request_timeout_s
            if isinstance(connection, ssl.SSLSocket):
                connection.settimeout(self._receive.request_timeout_s)
                connection.do_handshake()
            with contextlib.closing(
                DirectAssociation(
                    connection,
                    self._receive.ae_title,
                    "acceptor",
                    timeout_s=self._receive.idle_timeout_s,
                )
            ) as association:
                if (titles := association.await_request(deadline)) is None:
                    if association.violation:
                        self._note_refusal(f"A connection from {host}: {association.violation}.")
                elif origin := self._negotiate(association, connection, host, *titles):
                    self._converse(association, origin)
                    self._places.stand_up(connection)  # before the sender can come back
        except ssl.SSLEOFError:
            pass  # a port check
        except ssl.SSLError as error:
            self._note_refusal(f"A TLS connection from {host}: {error.reason}.")
        except OSError:
            pass  # it hung up before saying anything
        finally:
            connection.close()
            self._places.leave(connection)

    def _negotiate(
        self,
        association: DirectAssociation,
        connection: socket.socket,
        host: str,
        calling: str,
        called: str,
    ) -> InstanceOrigin | None:
        origin = admit(self._settings, calling, called, host)
        if isinstance(origin, InstanceOrigin) and not self._places.seat(connection, association):
            origin = TOO_MANY
        if isinstance(origin, AssociationRejection):
            self._note_refusal(f"{calling} at {host} called {called}: {origin.why}.")
            association.reject(origin.result, origin.source, origin.diagnostic)
            return None
        try:
            association.accept()
        except DECODING_ERRORS:
            self._note_refusal(f"{calling} at {host} sent a malformed association request.")
        return origin if association.usable else None

    def _converse(self, association: DirectAssociation, origin: InstanceOrigin) -> None:
        scp = StorageCommitmentScp(self._receiver, origin, self._stopping)
        association.bind(evt.EVT_N_ACTION, scp.take_request)
        association.bind(evt.EVT_N_EVENT_REPORT, scp.take_report)
        with self._receiver.session(origin) as session:
            association.store_into(session.open_sink, session.prepare)
            while association.serve_next():
                scp.answer(association)
        if association.violation:
            self._note_refusal(f"{origin.calling_ae} was cut off: {association.violation}.")

    def _note_refusal(self, detail: str) -> None:
        self._receiver.indexer.note("refused", detail)
