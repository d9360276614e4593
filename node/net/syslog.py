"""Syslog messages (RFC 5424) over TLS (RFC 5425)."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from node.config.syslog import SyslogSettings
from node.errors import TryAgainError
from node.net.connecting import connect
from pipelines.identity import PRODUCT

_LOG_AUDIT, _NOTICE = 13, 5
_OBJECTION_S = 1
"""How long a receiver is given to hang up, as one does that dislikes our certificate."""


def audit_message(at: float, text: str) -> bytes:
    """Give the message for a line of ASCII text."""
    when = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    header = f"<{_LOG_AUDIT * 8 + _NOTICE}>1 {when} {socket.gethostname()} {PRODUCT} - audit -"
    return f"{header} {text}".encode("ascii", "replace")


def send_messages(to: SyslogSettings, messages: Iterable[bytes]) -> None:
    """Send messages on a connection of their own, and raise unless the receiver read them all.

    Syslog has no acknowledgement. What stands in for one is that the receiver stays until we
    close, and then closes without the reset that unread bytes would cause.
    """
    try:
        with connect(to, to.host, to.port) as connection:
            assert isinstance(connection, ssl.SSLSocket)
            connection.sendall(b"".join(b"%d %b" % (len(one), one) for one in messages))
            if _objects(connection):
                raise TryAgainError(f"{to.address} hung up. It may not accept our certificate.")
            connection.settimeout(to.timeout_s)
            with suppress(ssl.SSLEOFError):  # some close without TLS's own farewell
                connection.unwrap().recv(1)
    except OSError as error:
        raise TryAgainError(f"{to.address} broke off: {error}.") from None


def _objects(connection: ssl.SSLSocket) -> bool:
    connection.settimeout(_OBJECTION_S)
    try:
        connection.recv(1)
    except TimeoutError:
        return False
    return True
