"""Opens a destination that takes messages, by MLLP or as a FHIR server."""

from node.config.deliver import Destination, MessageFormat
from node.net.mllp import MllpConnection
from node.net.web.fhir import FhirConnection


def open_messaging(to: Destination) -> MllpConnection | FhirConnection:
    """Open a connection for one message."""
    return MllpConnection(to) if to.message_format is MessageFormat.HL7 else FhirConnection(to)


def probe(to: Destination) -> str:
    """Try a destination without leaving anything there, and say what that showed."""
    with open_messaging(to) as connection:
        if isinstance(connection, MllpConnection):
            return f"{to.address} takes connections. HL7 has no echo, so no message was sent."
        connection.check_capabilities()
    return f"{to.address} is a FHIR R4 server that offers transactions."
