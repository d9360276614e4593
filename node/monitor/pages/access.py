"""The pages for logging in, accounts and the audit trail."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from node.admin import accounts
from node.admin.audit import AuditFilter
from node.monitor.api.access import audit as read_audit
from node.monitor.api.access import checked_password
from node.monitor.auth import SSO_PATH, cookie_name
from node.monitor.context import AdminContext, Context, RequestContext
from node.monitor.rendering import render

router = APIRouter()

Typed = Annotated[str, Form(max_length=2000)]


@router.get("/login")
def login_form(ctx: Context, next: str = "/") -> Response:
    """Show the login form."""
    return login_page(ctx, 200, next)


@router.post("/login")
def log_in(ctx: Context, name: Typed = "", password: Typed = "", next: Typed = "/") -> Response:
    """Check a name and password, set the cookie, and go on to the page that was wanted."""
    try:
        user = checked_password(ctx, name, password)
    except HTTPException as limit:
        page = login_page(ctx, limit.status_code, next, limit.detail)
        page.headers.update(limit.headers or {})
        return page
    if not (cookie := user and accounts.log_in(ctx.ledger, user, ctx.address)):
        return login_page(ctx, 401, next, "The name or the password is wrong.")
    return logged_in(ctx, cookie, next)


@router.get("/account")
def account(ctx: Context) -> Response:
    """Show the form that changes your password."""
    return ctx.page("account", shortest=accounts.SHORTEST_PASSWORD)


@router.get("/access")
def access(ctx: AdminContext) -> Response:
    """List the users and tokens."""
    users, tokens = ctx.read(accounts.list_accounts)
    signed_on = ctx.read(accounts.list_signed_on, ctx.settings)
    return ctx.page("access", users=users, tokens=tokens, signed_on=signed_on)


@router.get("/audit")
def audit(ctx: AdminContext, wanted: Annotated[AuditFilter, Query()]) -> Response:
    """Show the audit trail."""
    return ctx.page("audit", lines=read_audit(ctx, wanted), wanted=wanted)


def login_page(ctx: RequestContext, status: int, next: str, problem: str = "") -> Response:
    """Show the ways to log in, which lead on to `next`."""
    first = accounts.first_password_path(ctx.settings).exists()
    sso = ctx.provider and f"{SSO_PATH}?{urlencode({'next': next})}"
    return render(ctx.request, "login", status, next=next, problem=problem, first=first, sso=sso)


def logged_in(ctx: RequestContext, cookie: str, next: str) -> Response:
    """Set a login's cookie, and go on to the page that was wanted."""
    answer = RedirectResponse(own_page(next), 303)
    set_cookie(ctx, answer, cookie_name(ctx.ledger), cookie)
    return answer


def own_page(target: str) -> str:
    """Give the target if it is a page of the monitor, and else the first page."""
    return target if re.fullmatch(r"/(?!/)[!-\[\]-~]{0,2000}", target) else "/"


def set_cookie(
    ctx: RequestContext,
    answer: Response,
    name: str,
    value: str,
    path: str = "/",
    life_s: int | None = None,
) -> None:
    """Set a cookie that scripts cannot read and that, once under TLS, stays under it."""
    secure = ctx.request.url.scheme == "https"
    answer.set_cookie(name, value, life_s, path=path, httponly=True, secure=secure)
