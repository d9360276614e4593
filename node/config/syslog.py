"""The `[syslog]` table."""

from pydantic import Field, PositiveFloat

from node.config.section import Section
from node.config.tls import ClientTls


class SyslogSettings(Section):
    """The receiver that gets a copy of the audit trail, always over TLS."""

    host: str = Field(pattern=r"^([\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[\w:.%]*)$")
    port: int = Field(6514, ge=1, le=65535)
    tls: ClientTls = ClientTls()
    timeout_s: PositiveFloat = 10

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
