"""Single sign-on: the way to the provider, and the way back.

A sign-on under way lives in the browser's cookie alone, so any monitor can finish it.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from node.admin import accounts
from node.errors import NeverWorksError, NotFoundError, TryAgainError
from node.logs import log
from node.monitor.auth import SSO_PATH, cookie_name
from node.monitor.context import Context, RequestContext
from node.monitor.pages.access import logged_in, login_page, own_page, set_cookie
from node.net.web.oidc import CALLBACK_PATH, OpenIdProvider, SignOn

router = APIRouter()

_PATIENCE_S = 600


class _Journey(BaseModel):
    sign_on: SignOn
    next: str


@router.get(SSO_PATH)
async def begin(ctx: Context, next: str = "/") -> Response:
    """Send the browser to the provider."""
    # After a logout or an idle spell, someone else may be at this browser.
    afresh = cookie_name(ctx.ledger) in ctx.request.cookies
    try:
        url, sign_on = await _provider(ctx).begin(_callback_url(ctx), afresh=afresh)
    except (TryAgainError, NeverWorksError) as error:
        return _failed(ctx, next, error)
    journey = _Journey(sign_on=sign_on, next=own_page(next)).model_dump_json().encode()
    answer, value = RedirectResponse(url, 303), urlsafe_b64encode(journey).decode().rstrip("=")
    set_cookie(ctx, answer, _cookie(ctx, sign_on.state), value, CALLBACK_PATH, _PATIENCE_S)
    return answer


@router.get(CALLBACK_PATH)
async def finish(ctx: Context, state: str = "", code: str = "", error: str = "") -> Response:
    """Log in whoever the provider vouches for, and go on to the page that was wanted."""
    provider = _provider(ctx)
    if not (journey := _journey(ctx, state)):
        return login_page(ctx, 400, "/", "That sign-on has expired or began elsewhere. Try again.")
    if error or not code:
        problem = f"The provider did not log you in ({error[:64] or 'no reason given'})."
        answer = login_page(ctx, 401, journey.next, problem)
    else:
        answer = await _admitted(ctx, provider, journey, code)
    answer.delete_cookie(_cookie(ctx, state), CALLBACK_PATH)
    return answer


async def _admitted(
    ctx: RequestContext, provider: OpenIdProvider, journey: _Journey, code: str
) -> Response:
    try:
        person = await provider.finish(_callback_url(ctx), journey.sign_on, code)
    except (TryAgainError, NeverWorksError) as error:
        return _failed(ctx, journey.next, error)
    who = (person.subject, person.name, person.groups)
    if cookie := await run_in_threadpool(accounts.sign_on, ctx.ledger, *who, ctx.address):
        return logged_in(ctx, cookie, journey.next)
    problem = f"{person.name} is in no group that may use coread. Ask an admin for access."
    answer = login_page(ctx, 403, journey.next, problem)
    set_cookie(ctx, answer, cookie_name(ctx.ledger), "refused")  # so that another may sign on
    return answer


def _journey(ctx: RequestContext, state: str) -> _Journey | None:
    with suppress(KeyError, ValueError):
        stored = urlsafe_b64decode(f"{ctx.request.cookies[_cookie(ctx, state)]}==")
        if (journey := _Journey.model_validate_json(stored)).sign_on.state == state:
            return journey
    return None


def _cookie(ctx: RequestContext, state: str) -> str:
    """One for each sign-on, as a PACS button may open several tabs."""
    return f"{cookie_name(ctx.ledger)}_{sha256(state.encode()).hexdigest()[:8]}"


def _provider(ctx: RequestContext) -> OpenIdProvider:
    if ctx.provider is None:
        raise NotFoundError("Single sign-on is not set up.")
    return ctx.provider


def _callback_url(ctx: RequestContext) -> str:
    return str(ctx.request.url.replace(path=CALLBACK_PATH, query=""))


def _failed(ctx: RequestContext, next: str, error: Exception) -> Response:
    log.warning("Single sign-on failed: %s", error)
    return login_page(ctx, 502, next, f"{error} A local account still works.")
