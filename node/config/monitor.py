"""The `[monitor]` table."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, PositiveFloat, SecretStr, model_validator

from node.config.peer import check_url
from node.config.section import Section
from node.config.tls import ClientTls, ServerTls


def is_private_url(address: str) -> bool:
    """Whether what is sent to a URL is encrypted, or stays on this machine."""
    url = urlsplit(address)
    return url.scheme == "https" or (url.scheme == "http" and _is_loopback(url.hostname or ""))


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class SsoSettings(Section):
    """The OpenID Connect provider, and the groups that have each role."""

    issuer: str
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=1)
    roles: Mapping[Literal["admin", "reader", "viewer"], frozenset[str]]
    scope: str = "openid profile"
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    secret_in: Literal["header", "body"] = "header"
    """`client_secret_basic` or `client_secret_post`."""
    tls: ClientTls = ClientTls()
    timeout_s: PositiveFloat = 10

    @model_validator(mode="after")
    def _check_provider(self) -> Self:
        if not is_private_url(self.issuer):
            raise ValueError("issuer must begin with https://, unless it is on loopback")
        check_url(self.issuer, None)
        if not any(self.roles.values()):
            raise ValueError("roles names no group, so nobody could log in")
        return self


class MonitorSettings(Section):
    """Where the monitor listens, and how its traffic is protected."""

    host: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    tls: ServerTls | None = None
    proxies: tuple[IPvAnyNetwork, ...] = ()
    """The reverse proxies that end TLS for it. Their `X-Forwarded-*` headers are believed."""
    idle_minutes: PositiveFloat = 30
    """A login ends after this long without a page being asked for."""
    sso: SsoSettings | None = None

    @property
    def is_local(self) -> bool:
        return _is_loopback(self.host)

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
