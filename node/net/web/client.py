"""HTTP to another system, with its failures in our two kinds."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any
from urllib.parse import quote_plus

import httpx
from pydantic import SecretStr, ValidationError

from node.config.peer import OAuth, Peer
from node.config.tls import ClientTls
from node.errors import NeverWorksError, TryAgainError, UnreachedError
from node.net.web.oauth import AccessToken, RenewingBearer
from pipelines.identity import PRODUCT, VERSION

DICOM_JSON = "application/dicom+json"
LARGEST_ANSWER_BYTES = 32 * 2**20

# httpx logs each URL, and a query holds a patient's id.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)


def http_client(
    url: str, *, tls: ClientTls | None, token: SecretStr | None, timeout_s: float
) -> httpx.Client:
    """Make a client that follows no redirect or proxy, so data goes only where configured."""
    headers = {b"User-Agent": f"{PRODUCT}/{VERSION}".encode(), b"Accept-Encoding": b"identity"}
    if token:
        headers[b"Authorization"] = f"Bearer {token.get_secret_value().strip()}".encode()
    # Loading the system's authorities takes tens of milliseconds, so plain HTTP goes without.
    verify = (tls or ClientTls()).context() if url.lower().startswith("https") else False
    return httpx.Client(headers=headers, verify=verify, timeout=timeout_s, trust_env=False)


@contextmanager
def dicomweb(peer: Peer) -> Iterator[httpx.Client]:
    """Open an HTTP client on a peer's DICOMweb root."""
    with peer_client(peer) as client, reaching(peer.address):
        client.base_url = httpx.URL(peer.address)
        yield client


def peer_client(peer: Peer) -> httpx.Client:
    """Make a client with a peer's credentials."""
    client = http_client(peer.url, tls=peer.tls, token=peer.token, timeout_s=peer.timeout_s)
    if peer.username:
        client.auth = (peer.username, peer.password.get_secret_value() if peer.password else "")
    if peer.oauth:
        client.auth = _bearer(peer.oauth, peer.oauth.tls or peer.tls, peer.timeout_s)
    return client


@cache  # a token outlives the connections
def _bearer(oauth: OAuth, tls: ClientTls | None, timeout_s: float) -> RenewingBearer:
    return RenewingBearer(partial(_fetch_token, oauth, tls, timeout_s))


def _fetch_token(oauth: OAuth, tls: ClientTls | None, timeout_s: float) -> AccessToken:
    name, secret = f"The token server {oauth.token_url}", oauth.client_secret.get_secret_value()
    form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
    try:
        client = http_client(oauth.token_url, tls=tls, token=None, timeout_s=timeout_s)
        if oauth.secret_in == "header":
            client.auth = (quote_plus(oauth.client_id), quote_plus(secret))  # RFC 6749, 2.3.1
        else:
            form |= {"client_id": oauth.client_id, "client_secret": secret}
        with client, reaching(name), client.stream("POST", oauth.token_url, data=form) as response:
            check_response(response, name)
            with suppress(NeverWorksError, ValidationError):
                return AccessToken.model_validate(read_json(response, name))
    except (TryAgainError, NeverWorksError) as error:
        raise UnreachedError(str(error)) from None
    raise UnreachedError(f"{name} did not answer with a bearer token.")


@contextmanager
def reaching(name: str) -> Iterator[None]:
    """Turn the block's HTTP errors into ours, which quote nothing that was sent."""
    try:
        yield
    except (httpx.InvalidURL, UnicodeError):
        raise NeverWorksError(f"{name} is not a usable URL.") from None
    except httpx.HTTPError as error:
        # Other errors quote what was sent or received.
        why = error if isinstance(error, httpx.NetworkError) else ""
        unreached = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        trouble = UnreachedError if unreached else TryAgainError
        raise trouble(f"{name} cannot be reached: {why or type(error).__name__}.") from None


def check_response(response: httpx.Response, name: str) -> None:
    """Raise the error that an unsuccessful HTTP status calls for."""
    if not response.is_success:
        code = response.status_code
        error: type[Exception] = TryAgainError if code >= 500 else NeverWorksError
        if code in (408, 429, 503):
            error = UnreachedError
        raise error(f"{name} answered HTTP {code} {httpx.codes.get_reason_phrase(code)}.")


def read_json(response: httpx.Response, name: str) -> Any:
    """Read a JSON answer of limited size. An empty body gives None."""
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > LARGEST_ANSWER_BYTES:
            raise NeverWorksError(f"{name} answered with over {LARGEST_ANSWER_BYTES >> 20} MB.")
    try:
        return json.loads(body) if body.strip() else None
    except (ValueError, RecursionError):
        raise not_dicomweb(name) from None


def not_dicomweb(name: str) -> NeverWorksError:
    """The error for an answer that is not DICOM JSON."""
    return NeverWorksError(f"{name} did not answer in DICOM JSON. Is it the DICOMweb root?")


def json_values(dataset: object, tag: str) -> list[Any]:
    """An attribute's values (PS3.18 F.2); none if anything is not as it should be."""
    attribute = dataset.get(tag) if isinstance(dataset, dict) else None
    values = attribute.get("Value") if isinstance(attribute, dict) else None
    return values if isinstance(values, list) else []
