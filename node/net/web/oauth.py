"""Bearer tokens from OAuth 2 client credentials (RFC 6749, 4.4), renewed as they run out."""

import time
from collections.abc import Callable, Generator
from typing import Annotated

import httpx
from pydantic import BaseModel, Field

_RENEWED_AT_SHARE = 0.8
_ASSUMED_LIFE_S = 300


class AccessToken(BaseModel):
    """A token endpoint's answer."""

    access_token: Annotated[str, Field(pattern=r"^[!-~]+$", repr=False)]
    token_type: Annotated[str, Field(pattern=r"(?i)^bearer$")] = "Bearer"
    expires_in: float | None = None


class RenewingBearer(httpx.Auth):
    """Keeps a token for most of its life, or until it is refused."""

    def __init__(self, fetch: Callable[[], AccessToken]) -> None:
        self._fetch = fetch
        self._held: tuple[str, float] | None = None

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        # A streamed file cannot be sent twice; the delivery's next attempt has a new token.
        for _ in range(2 if isinstance(request.stream, httpx.ByteStream) else 1):
            request.headers["Authorization"] = f"Bearer {self._token()}"
            if (yield request).status_code != httpx.codes.UNAUTHORIZED:
                return
            self._held = None

    def _token(self) -> str:
        held, now = self._held, time.monotonic()
        if held is None or now >= held[1]:
            token = self._fetch()
            life_s = _ASSUMED_LIFE_S if token.expires_in is None else token.expires_in
            held = self._held = (token.access_token, now + _RENEWED_AT_SHARE * life_s)
        return held[0]
