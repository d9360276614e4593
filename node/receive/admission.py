"""Who may open an association, and how many may be open."""

import contextlib
import ipaddress
import socket
import threading
import time
from dataclasses import dataclass

from node.config import Settings
from node.config.receive import Sender
from node.net.dimse.association import DirectAssociation
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError
from pipelines.registry import pipeline_names

MAX_UNNAMED_CONNECTIONS = 128
"""Those that have not yet said who they are. The oldest makes way for a new one."""
SILENT_ENOUGH_TO_DROP_S = 5
"""When every place is taken, an association that has been silent this long makes way."""


@dataclass(frozen=True)
class AssociationRejection:
    """The codes of an A-ASSOCIATE-RJ (PS3.8 9.3.4), and the reason in words."""

    result: int
    source: int
    diagnostic: int
    why: str


UNKNOWN_SENDER = AssociationRejection(
    1, 1, 3, "that AE title and address are not among receive.senders"
)
UNKNOWN_CALLED_TITLE = AssociationRejection(1, 1, 7, "that is not one of our AE titles")
TOO_MANY = AssociationRejection(2, 3, 2, "receive.max_associations has been reached")


def check_exposure(settings: Settings) -> None:
    """Refuse to listen beyond loopback unless the senders are named."""
    receive = settings.receive
    if not receive.senders and not is_loopback(receive.listening_host):
        raise InputError(
            f"To listen on {receive.listening_host}, name the senders in [[receive.senders]]"
        )


def is_loopback(host: str) -> bool:
    """Whether a host resolves to loopback addresses only."""
    addresses = _addresses(host)
    return bool(addresses) and all(address.is_loopback for address in addresses)


def called_titles(settings: Settings) -> frozenset[str]:
    """Our AE titles: the plain one, and one for each pipeline."""
    titles = (settings.receive.ae_title.upper(), *map(settings.ae_title_of, pipeline_names()))
    return frozenset(titles)


def admit(
    settings: Settings, calling_ae: str, called_ae: str, host: str
) -> InstanceOrigin | AssociationRejection:
    """Decide whether a caller may open an association."""
    senders = settings.receive.senders
    named = (sender for sender in senders if sender.ae_title.upper() == calling_ae.upper())
    sender = next((sender for sender in named if _is_at(sender, host)), None)
    if senders and sender is None:
        return UNKNOWN_SENDER
    if called_ae.upper() not in called_titles(settings):
        return UNKNOWN_CALLED_TITLE
    return origin_of(settings, calling_ae, called_ae, sender)


def origin_of(
    settings: Settings, calling_ae: str, called_ae: str, sender: Sender | None = None
) -> InstanceOrigin:
    """Describe where a sender's objects come from.

    The patient domain is that of whichever configured system has the sender's AE title.
    """
    senders = [sender] if sender else settings.receive.senders
    peers = (*senders, settings.archive, *settings.destinations)
    same = (peer for peer in peers if peer and (peer.ae_title or "").upper() == calling_ae.upper())
    domain = next(filter(None, (peer.patient_domain for peer in same)), "")
    return InstanceOrigin(calling_ae, called_ae, domain)


def _is_at(sender: Sender, host: str) -> bool:
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    try:
        return address in ipaddress.ip_network(sender.address, strict=False)
    except ValueError:
        return address in _addresses(sender.address)


def _addresses(host: str) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    try:
        return [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return []


class Places:
    """Keeps silent connections from taking the places of those with something to send."""

    def __init__(self, max_associations: int) -> None:
        self._max_associations = max_associations
        self._changed = threading.Condition()
        self._unnamed: dict[socket.socket, None] = {}
        self._seated: dict[socket.socket, DirectAssociation] = {}
        self._present = 0

    def enter(self, connection: socket.socket) -> None:
        with self._changed:
            if len(self._unnamed) >= MAX_UNNAMED_CONNECTIONS:
                self._drop(next(iter(self._unnamed)))
            self._unnamed[connection] = None
            self._present += 1

    def seat(self, connection: socket.socket, association: DirectAssociation) -> bool:
        with self._changed:
            if len(self._seated) >= self._max_associations:
                heard_at = {key: one.heard_at for key, one in self._seated.items()}
                quietest = min(heard_at, key=heard_at.__getitem__)
                if heard_at[quietest] > time.monotonic() - SILENT_ENOUGH_TO_DROP_S:
                    return False
                self._drop(quietest)
            self._unnamed.pop(connection, None)
            self._seated[connection] = association
            return True

    def stand_up(self, connection: socket.socket) -> None:
        with self._changed:
            self._seated.pop(connection, None)

    def leave(self, connection: socket.socket) -> None:
        with self._changed:
            self._unnamed.pop(connection, None)
            self._seated.pop(connection, None)
            self._present -= 1
            self._changed.notify_all()

    def clear(self, timeout_s: float) -> None:
        """Hear no more from anyone. An object that has fully arrived is still acknowledged."""
        with self._changed:
            for connection in [*self._unnamed, *self._seated]:
                self._drop(connection, socket.SHUT_RD)
            self._changed.wait_for(lambda: not self._present, timeout_s)

    def _drop(self, connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
        self._unnamed.pop(connection, None)
        self._seated.pop(connection, None)
        with contextlib.suppress(OSError):
            # Not the TLS socket's own method, which would pull the session from under its thread.
            socket.socket.shutdown(connection, how)
