"""What every request passes first. Only the paths named here are open; the rest need a login."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from node.admin import accounts
from node.admin.accounts import Principal
from node.ledger.database import Ledger, LedgerDownError
from node.ledger.schema.monitor import Access
from node.monitor.rendering import LEDGER_DOWN, STOW_ROOT, is_page, refusal
from node.net.web.oidc import CALLBACK_PATH

LARGEST_BODY_BYTES = 64 * 1024
LARGEST_SHEET_BYTES = 2_000_000
LIVE_HEADER, CSRF_HEADER = "X-Live", "X-CSRF-Token"
SSO_PATH = "/login/sso"

_OPEN = ("/healthz", "/login", SSO_PATH, CALLBACK_PATH)
_LOOKING = ("GET", "HEAD")
_OWN_ACCOUNT = ("/api/logout", "/api/password")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def cookie_name(ledger: Ledger) -> str:
    """Name the login's cookie by the port, as browsers share cookies between a host's ports."""
    return f"coread_{ledger.settings.monitor.port}"


class AuthMiddleware:
    """Finds out who is asking, refuses what they may not do, and adds the security headers."""

    def __init__(self, app: ASGIApp, ledger: Ledger) -> None:
        self._app, self._ledger, self._settings = app, ledger, ledger.settings.monitor
        proxies = [str(network) for network in self._settings.proxies]
        self._forwarded = ProxyHeadersMiddleware(self._admit, proxies)  # type: ignore[arg-type]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                kept = scope["path"].startswith("/static/") and message["status"] == 200
                headers["Cache-Control"] = "max-age=86400" if kept else "no-store"
            await send(message)

        request = Request(scope)
        if scope["path"] != "/healthz" and self._went_round_proxy(request):
            answer = refusal(request, 403, "Come through the proxy: this port has no TLS.")
            await answer(scope, receive, send_with_headers)
        else:
            await self._forwarded(scope, receive, send_with_headers)  # type: ignore[arg-type]

    def _went_round_proxy(self, request: Request) -> bool:
        if self._settings.tls or request.client is None:
            return False
        peer = ip_address(request.client.host)
        return not (peer.is_loopback or any(peer in net for net in self._settings.proxies))

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            answer = await self._turned_away(request)
        except LedgerDownError:
            answer = refusal(request, 503, LEDGER_DOWN)
        if answer:
            await answer(scope, receive, send)
        elif scope["path"].startswith(f"{STOW_ROOT}/"):  # it has the receiver's limits
            await self._app(scope, receive, send)
        else:
            is_sheet = scope["path"].endswith("/outcomes/import")
            limit = LARGEST_SHEET_BYTES if is_sheet else LARGEST_BODY_BYTES
            await self._app(scope, _limited(request, receive, limit), send)

    async def _turned_away(self, request: Request) -> Response | None:
        path, acts = request.scope["path"], request.method not in _LOOKING
        if acts and _from_another_site(request):
            return refusal(request, 403, "The request came from another site.")
        if path in _OPEN or path.startswith("/static/"):
            return None
        principal = await run_in_threadpool(self._identify, request)
        if principal is None:
            if is_page(request) and not acts and LIVE_HEADER not in request.headers:
                target = f"{path}?{request.url.query}".removesuffix("?")
                return RedirectResponse(f"/login?{urlencode({'next': target})}", 303)
            answer = refusal(request, 401, "Log in, or send a token as `Authorization: Bearer`.")
            answer.headers["WWW-Authenticate"] = "Bearer"
            return answer
        request.state.principal = principal
        given = request.headers.get(CSRF_HEADER, "").encode()
        if acts and principal.cookie and not compare_digest(given, principal.csrf_token.encode()):
            return refusal(request, 403, "The page is out of date. Reload it and try again.")
        if reason := _why_forbidden(principal, path, acts):
            return refusal(request, 403, reason)
        return None

    def _identify(self, request: Request) -> Principal | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return accounts.principal_with_token(self._ledger, token.strip())
        if cookie := request.cookies.get(cookie_name(self._ledger)):
            active = LIVE_HEADER not in request.headers
            return accounts.principal_with_cookie(self._ledger, cookie, active=active)
        return None


def _why_forbidden(principal: Principal, path: str, acts: bool) -> str | None:
    if principal.access is Access.SENDER and not path.startswith(f"{STOW_ROOT}/"):
        return f"This token can only send objects to {STOW_ROOT}."
    if principal.access is Access.METRICS and path != "/metrics":
        return "This token can only read /metrics."
    if principal.access is Access.VIEWER and acts and path not in _OWN_ACCOUNT:
        return "Your access is read-only."
    if principal.access is Access.READER and path.startswith(f"{STOW_ROOT}/"):
        return "A reader may not send objects."
    return None


def _from_another_site(request: Request) -> bool:
    """This also guards the login, which has no CSRF token yet."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")


def _limited(request: Request, receive: Receive, limit_bytes: int) -> Receive:
    declared, received = int(request.headers.get("Content-Length", 0)), 0

    async def within_limit() -> Message:
        nonlocal received
        if declared <= limit_bytes:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit_bytes:
                return message
        raise HTTPException(413, f"The request is over the limit of {limit_bytes:,} bytes.")

    return within_limit
