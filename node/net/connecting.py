"""Opens a TCP connection to a peer, under TLS if it has that table."""

import socket
import ssl

from node.config.peer import Peer
from node.config.syslog import SyslogSettings
from node.errors import NeverWorksError, TryAgainError


def connect(peer: Peer | SyslogSettings, host: str, port: int) -> socket.socket:
    """Connect, or say why not."""
    try:
        connection = socket.create_connection((host, port), peer.timeout_s)
        if peer.tls is None:
            return connection
        with connection:
            name = peer.tls.server_name or host
            return peer.tls.context().wrap_socket(connection, server_hostname=name)
    except ssl.SSLCertVerificationError as error:
        message = f"The certificate of {peer.address} is not trusted: {error.verify_message}."
        raise NeverWorksError(message) from None
    except (OSError, UnicodeError) as error:
        raise TryAgainError(f"{peer.address} cannot be reached: {error}.") from None
