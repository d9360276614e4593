"""The `[receive]` table."""

import ipaddress
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from node.config.peer import AeTitle, Peer
from node.config.section import Section
from node.config.tls import ServerTls


def _checked_address(text: str) -> str:
    if not re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", text := text.strip()):
        ipaddress.ip_network(text, strict=False)
    return text


class Sender(Section):
    """A system that is allowed to send, known by its AE title and address."""

    ae_title: AeTitle
    address: Annotated[str, AfterValidator(_checked_address)]
    """An IP address, a network such as `10.1.0.0/16`, or a host name."""
    patient_domain: str = ""
    """Who issued its patient ids, where its objects do not say."""
    reports_to: Peer | None = None
    """Where its storage commitment reports go, if no destination has its AE title."""


class ReceiveSettings(Section):
    """Where the receiver listens, who may send, and the limits on what they send."""

    ae_title: AeTitle = "COREAD"
    port: Annotated[int, Field(ge=1, le=65535)] = 11112
    host: str | None = None
    """None means loopback, or every IPv4 address once senders are named."""
    senders: tuple[Sender, ...] = ()
    tls: ServerTls | None = None
    max_associations: PositiveInt = 64
    max_object_mb: PositiveFloat = 2048
    max_study_mb: PositiveFloat = 20480
    max_study_objects: PositiveInt = 50_000
    min_free_mb: NonNegativeInt = 1024
    """Objects are refused when the spool's disk has less than this left."""
    request_timeout_s: PositiveFloat = 10
    """For the TLS handshake and the association request."""
    idle_timeout_s: PositiveFloat = 300
    hold_open_s: NonNegativeFloat = 60
    """How long an open association that sends no more of a study keeps it from settling."""

    @property
    def listening_host(self) -> str:
        return self.host or ("0.0.0.0" if self.senders else "127.0.0.1")
