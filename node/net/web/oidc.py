"""OpenID Connect's authorization code flow with PKCE, by Authlib."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, OAuthError, StarletteOAuth2App
from joserfc.errors import JoseError

from node.config.monitor import SsoSettings, is_private_url
from node.errors import NeverWorksError, TryAgainError

CALLBACK_PATH = "/login/sso/callback"

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_LONGEST_NAME = 128


@dataclass(frozen=True)
class SignOn:
    """What ties the provider's answer to the browser that set out."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Person:
    """Someone whom the provider vouches for."""

    subject: str
    name: str
    groups: frozenset[str]


class OpenIdProvider:
    """The site's provider. It is discovered anew for each step, so new keys need no restart."""

    def __init__(self, settings: SsoSettings) -> None:
        self._settings, self._tls = settings, settings.tls.context()
        self._name = f"The sign-on provider {settings.issuer}"

    async def begin(self, callback_url: str, *, afresh: bool) -> tuple[str, SignOn]:
        """Give the address to send a browser to. `afresh` sets aside its session there."""
        with self._asking():
            client, prompt = await self._discovered(), {"prompt": "login"} if afresh else {}
            begun = await client.create_authorization_url(callback_url, **prompt)
        return begun["url"], SignOn(begun["state"], begun["nonce"], begun["code_verifier"])

    async def finish(self, callback_url: str, sign_on: SignOn, code: str) -> Person:
        """Exchange the code that a browser brought back, and verify whom it stands for."""
        settings = self._settings
        with self._asking():
            client = await self._discovered()
            token = await client.fetch_access_token(
                callback_url, code=code, code_verifier=sign_on.code_verifier
            )
            claims = token["userinfo"] = await client.parse_id_token(
                token, sign_on.nonce, {"aud": {"essential": True, "value": settings.client_id}}
            )
            if not claims:
                raise NeverWorksError(f"{self._name} gave no ID token.")
            known = dict(claims)
            wanted = (_claim(known, name) for name in (settings.name_claim, settings.groups_claim))
            if None in wanted and client.server_metadata.get("userinfo_endpoint"):
                known = {**await client.userinfo(token=token), **known}
        groups = _claim(known, settings.groups_claim)
        return Person(
            _printable(known["sub"], 255),
            _printable(_claim(known, settings.name_claim) or known["sub"], _LONGEST_NAME),
            frozenset(map(str, groups if isinstance(groups, list) else filter(None, [groups]))),
        )

    async def probe(self, callback_url: str) -> None:
        """Read the provider's keys, and offer our secret with a code that it never issued."""
        with self._asking():
            client = await self._discovered()
            await client.fetch_jwk_set()
            try:
                await client.fetch_access_token(callback_url, code="check", code_verifier="0" * 43)
            except OAuthError as error:
                if error.error in ("invalid_client", "unauthorized_client"):
                    raise

    async def _discovered(self) -> StarletteOAuth2App:
        settings = self._settings
        method = "client_secret_basic" if settings.secret_in == "header" else "client_secret_post"
        client: StarletteOAuth2App = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scope.split()])),
                "code_challenge_method": "S256",
                "token_endpoint_auth_method": method,
                "verify": self._tls,
                "timeout": settings.timeout_s,
                "trust_env": False,
            },
        )
        metadata = await client.load_server_metadata()
        if (issuer := metadata.get("issuer")) != settings.issuer:
            raise NeverWorksError(f"{self._name} calls itself {_printable(issuer, 200)}.")
        for key in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not is_private_url(str(metadata.get(key))):
                raise NeverWorksError(f"{self._name} names no {key} with TLS.")
        return client

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except httpx2.HTTPStatusError as error:
            where, status = error.request.url.path, error.response.status_code
            raise TryAgainError(f"{self._name} answered HTTP {status} at {where}.") from None
        except httpx2.HTTPError as error:
            why = error if isinstance(error, httpx2.NetworkError) else type(error).__name__
            raise TryAgainError(f"{self._name} cannot be reached: {why}.") from None
        except (AuthlibBaseError, JoseError) as error:
            why = _printable(error, 300).rstrip(".")
            raise NeverWorksError(f"The exchange with the provider failed: {why}.") from None
        except (ValueError, TypeError, KeyError, httpx2.InvalidURL):
            raise NeverWorksError(f"{self._name} does not answer in OpenID Connect.") from None


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name that is no claim may be a path, such as Keycloak's `realm_access.roles`."""
    outer, _, inner = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), dict):
        return _claim(claims[outer], inner)
    return claims.get(name)


def _printable(value: object, longest: int) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(value).strip()[:longest])
