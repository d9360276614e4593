"""Another DICOM system and how to reach it."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveFloat, SecretStr, ValidationError, model_validator

from node.config.section import Section
from node.config.tls import ClientTls
from pipelines.errors import InputError


def checked_ae_title(text: str) -> str:
    """Strip an AE title, and refuse one that DICOM does not allow."""
    title = text.strip()
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise InputError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


AeTitle = Annotated[str, AfterValidator(checked_ae_title)]


@dataclass(frozen=True)
class Endpoint:
    """The three parts of an `AET@HOST:PORT` address."""

    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, address: str) -> Self:
        parts = re.fullmatch(r"(.+)@(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", address.strip())
        if not parts or not 0 < int(parts[4]) < 65536:
            raise InputError("an address is AET@HOST:PORT, or the URL of a DICOMweb service")
        return cls(checked_ae_title(parts[1]), parts[2] or parts[3], int(parts[4]))


def is_url(address: str) -> bool:
    """Whether an address is an HTTP or HTTPS URL."""
    return address.lower().startswith(("http://", "https://"))


def check_url(address: str, tls: ClientTls | None) -> None:
    """Refuse a URL that holds a secret, or that would not use the certificates given."""
    url = urlsplit(address)
    # The address is shown in logs and on the monitor.
    if not url.hostname or url.port == 0 or "@" in url.netloc or url.query:
        raise ValueError("a URL has a host and no password or query; set token or password")
    if tls and url.scheme != "https":
        raise ValueError("tls is set, so the URL must begin with https://")


class OAuth(Section):
    """OAuth 2 client credentials, which are exchanged for tokens."""

    token_url: str
    client_id: str
    client_secret: SecretStr
    scope: str = ""
    secret_in: Literal["header", "body"] = "header"
    """`client_secret_basic` or `client_secret_post`."""
    tls: ClientTls | None = None
    """None means that of the system that the tokens are for."""

    @model_validator(mode="after")
    def _check_token_url(self) -> Self:
        if not is_url(self.token_url):
            raise ValueError("token_url must begin with http:// or https://")
        check_url(self.token_url, self.tls)
        return self


class Peer(Section):
    """Another DICOM system, reached by DIMSE or DICOMweb."""

    address: str
    """`AET@HOST:PORT`, or the URL of a DICOMweb service."""
    patient_domain: str = ""
    """Who issued its patient ids, where its objects do not say."""
    calling_ae: AeTitle | None = None
    """What we call ourselves to it; None means our own AE title."""
    tls: ClientTls | None = None
    timeout_s: PositiveFloat = 30
    """For connecting and for each answer. A retrieval is given ten times as long."""
    retrieve: Literal["auto", "get", "move"] = "auto"
    """`auto` uses C-GET, and C-MOVE where that is refused."""
    compressed: bool = True
    """Whether to send it compressed objects, if it accepts them."""
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    oauth: OAuth | None = None

    @classmethod
    def from_options(cls, **fields: object) -> Self:
        """From a command line, where a fault is one plain sentence."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    @property
    def url(self) -> str:
        """Where requests go, if it is reached by HTTP."""
        return self.address

    @property
    def is_web(self) -> bool:
        return is_url(self.url)

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse(self.address)

    @property
    def ae_title(self) -> str | None:
        return None if self.is_web else self.endpoint.ae_title

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if not self.is_web:
            self._check_endpoint()
            if self.token or self.username or self.password or self.oauth:
                raise ValueError(
                    "token, oauth, username and password are for FHIR and DICOMweb only"
                )
            return self
        check_url(self.url, self.tls)
        if self.oauth:
            if self.token or self.username:
                raise ValueError("set oauth, or a token, or a username, and not two of them")
            schemes = (urlsplit(url).scheme for url in (self.url, self.oauth.token_url))
            if tuple(schemes) == ("https", "http"):
                raise ValueError("the address has TLS, so token_url must begin with https://")
        return self

    def _check_endpoint(self) -> None:
        Endpoint.parse(self.address)
