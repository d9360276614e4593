"""The `[monitor]` table."""

from ipaddress import ip_address
from typing import Self

from pydantic import Field, IPvAnyNetwork, PositiveFloat, model_validator

from node.config.section import Section
from node.config.tls import ServerTls


class MonitorSettings(Section):
    """Where the monitor listens, and how its traffic is protected."""

    host: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    tls: ServerTls | None = None
    proxies: tuple[IPvAnyNetwork, ...] = ()
    """The reverse proxies that end TLS for it. Their `X-Forwarded-*` headers are believed."""
    idle_minutes: PositiveFloat = 30
    """A login ends after this long without a page being asked for."""

    @property
    def is_local(self) -> bool:
        try:
            return self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}/"

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if not (self.is_local or self.tls or self.proxies):
            raise ValueError(
                f"on {self.host or 'every address'} it would send patient data and passwords in "
                "the clear; set monitor.tls, or name the proxy that ends TLS in monitor.proxies"
            )
        return self
