"""An association that runs in its caller's thread, and how we open one."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydicom.uid import UID
from pynetdicom import _config
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import A_ASSOCIATE, SCP_SCU_RoleSelectionNegotiation
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import AddressInformation

from node.config.peer import Peer
from node.errors import NeverWorksError, TryAgainError
from node.net.connecting import connect
from node.net.dimse.messages import StreamingMessages
from node.net.dimse.negotiation import supported_contexts
from node.net.dimse.upper_layer import BufferedSocket, InlineUpperLayer
from pipelines.identity import IMPLEMENTATION_CLASS_UID, PRODUCT, VERSION

MAX_PDU_BYTES = 2**20
MAX_CONTEXTS = 128
IMPLEMENTATION_VERSION = f"{PRODUCT}_{VERSION}".upper()

# pynetdicom would log identifiers, which hold patient data; we report each failure ourselves.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)


class DirectAssociation(Association):
    """A pynetdicom association without threads: whoever uses it reads the socket."""

    dul: InlineUpperLayer
    dimse: StreamingMessages

    def __init__(
        self, connection: socket.socket, ae_title: str, mode: str, *, timeout_s: float
    ) -> None:
        super().__init__(ApplicationEntity(ae_title), mode)
        self.dul = InlineUpperLayer(self)
        self.dimse = StreamingMessages(self, self.dul)
        self.store_into, self.store = self.dimse.store_into, self.dimse.store
        we, they = self.requestor, self.acceptor
        if self.is_acceptor:
            we, they = they, we
        we.ae_title, we.maximum_length = ae_title, MAX_PDU_BYTES
        we.implementation_class_uid = UID(IMPLEMENTATION_CLASS_UID)
        we.implementation_version_name = IMPLEMENTATION_VERSION
        we.address_info = AddressInformation.from_tuple(connection.getsockname())
        they.address_info = AddressInformation.from_tuple(connection.getpeername())
        connection.settimeout(timeout_s)
        self.set_socket(BufferedSocket(self, connection))
        self.dul.start()
        self._started_dul = True

    @property
    def _is_paused(self) -> bool:
        return True  # there is no reactor to wait for

    @_is_paused.setter
    def _is_paused(self, _: bool) -> None:
        pass

    @property
    def usable(self) -> bool:
        return self.is_established and self.dul.established

    @property
    def heard_at(self) -> float:
        """When the peer last sent a byte, on the monotonic clock."""
        return self.dul.socket.heard_at

    @property
    def violation(self) -> str:
        """How the peer broke the protocol, if it did."""
        return self.dul.trouble if self.dul.broke_protocol else ""

    def await_request(self, deadline: float) -> tuple[str, str] | None:
        """The calling and called AE titles of a request that comes by this monotonic time."""
        self.dul.socket.deadline = deadline
        request = self.dul.receive_pdu(wait=True)
        self.dul.socket.deadline = float("inf")
        if not isinstance(request, A_ASSOCIATE):
            return None
        self.requestor.primitive = request
        return request.calling_ae_title.strip(), request.called_ae_title.strip()

    def accept(self) -> None:
        """Accept the request. Raises one of DECODING_ERRORS if it is malformed."""
        self.acceptor.supported_contexts = supported_contexts(self.requestor.requested_contexts)
        self.acse.negotiate_association()

    def reject(self, result: int, source: int, diagnostic: int) -> None:
        self.acse.send_reject(result, source, diagnostic)

    def serve_next(self, *, within_s: float | None = None) -> bool:
        """Answer the peer's next request with the bound handlers; False once it has finished."""
        if within_s is None or self.dul.socket.wait(within_s):
            context_id, message = self.dimse.next_message(block=True)
            if message:
                self._serve_request(message, context_id)
        return self.usable

    def accepts(self, sop_class_uid: str) -> bool:
        return any(context.abstract_syntax == sop_class_uid for context in self.accepted_contexts)

    def ended(self, peer: Peer) -> TryAgainError:
        return TryAgainError(f"{peer.address} did not answer: {self.dul.trouble or 'it aborted'}.")

    def close(self) -> None:
        self.dimse.abandon()
        if self.acse.is_release_requested():
            self.acse.send_release(is_response=True)
        elif self.dul.established:
            self.acse.send_abort(0)
        self.kill()
        # An association is full of cycles, so its megabytes would wait for the collector.
        self.store_into(None)
        self.dul.socket.free_buffer()
        self.dimse.free_buffer()

    def _abort_blocking(self, block: bool = True) -> None:
        self.close()


@contextmanager
def associate(
    peer: Peer,
    own_ae_title: str,
    contexts: Sequence[PresentationContext],
    *,
    as_provider_of: Sequence[str] = (),
) -> Iterator[DirectAssociation]:
    """Open an association with a peer, and release it after the block.

    If the peer accepts no context, what is yielded has none and is not usable.
    """
    connection = connect(peer, peer.endpoint.host, peer.endpoint.port)
    with connection:
        try:
            association = DirectAssociation(
                connection, peer.calling_ae or own_ae_title, "requestor", timeout_s=peer.timeout_s
            )
        except OSError:
            raise TryAgainError(f"{peer.address} closed the connection.") from None
        try:
            association.acceptor.ae_title = peer.endpoint.ae_title
            for number, context in enumerate(contexts):
                context.context_id = 2 * number + 1
            association.requestor.requested_contexts = list(contexts)
            for sop_class in as_provider_of:
                role = SCP_SCU_RoleSelectionNegotiation()
                role.sop_class_uid, role.scu_role, role.scp_role = UID(sop_class), False, True
                association.requestor.add_negotiation_item(role)
            association.acse.negotiate_association()
            _check_answer(association, peer)
            yield association
            if association.usable:
                connection.settimeout(min(peer.timeout_s, 5))
                association.release()
        finally:
            association.close()


def _check_answer(association: DirectAssociation, peer: Peer) -> None:
    answer = association.acceptor.primitive
    if answer is None:
        trouble = association.dul.trouble or "it aborted"
        raise TryAgainError(f"{peer.address} did not answer the association request: {trouble}.")
    if association.is_rejected:
        error = NeverWorksError if answer.result == 1 else TryAgainError
        raise error(f"{peer.address} rejected the association: {answer.reason_str}.")
