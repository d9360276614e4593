"""The pages for logging in, accounts and the audit trail."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from node.admin import accounts
from node.admin.audit import AuditFilter
from node.monitor.api.access import audit as read_audit
from node.monitor.api.access import checked_password
from node.monitor.auth import cookie_name
from node.monitor.context import AdminContext, Context, RequestContext
from node.monitor.rendering import render

router = APIRouter()

Typed = Annotated[str, Form(max_length=2000)]


@router.get("/login")
def login_form(ctx: Context, next: str = "/") -> Response:
    """Show the login form."""
    return _login_page(ctx, 200, next)


@router.post("/login")
def log_in(ctx: Context, name: Typed = "", password: Typed = "", next: Typed = "/") -> Response:
    """Check a name and password, set the cookie, and go on to the page that was wanted."""
    try:
        user = checked_password(ctx, name, password)
    except HTTPException as limit:
        page = _login_page(ctx, limit.status_code, next, limit.detail)
        page.headers.update(limit.headers or {})
        return page
    if not (cookie := user and accounts.log_in(ctx.ledger, user, ctx.address)):
        return _login_page(ctx, 401, next, "The name or the password is wrong.")
    is_ours = re.fullmatch(r"/(?!/)[!-\[\]-~]*", next)
    answer = RedirectResponse(next if is_ours else "/", 303)
    secure = ctx.request.url.scheme == "https"
    answer.set_cookie(cookie_name(ctx.ledger), cookie, httponly=True, secure=secure)
    return answer


@router.get("/account")
def account(ctx: Context) -> Response:
    """Show the form that changes your password."""
    return ctx.page("account", shortest=accounts.SHORTEST_PASSWORD)


@router.get("/access")
def access(ctx: AdminContext) -> Response:
    """List the users and tokens."""
    users, tokens = ctx.read(accounts.list_accounts)
    return ctx.page("access", users=users, tokens=tokens)


@router.get("/audit")
def audit(ctx: AdminContext, wanted: Annotated[AuditFilter, Query()]) -> Response:
    """Show the audit trail."""
    return ctx.page("audit", lines=read_audit(ctx, wanted), wanted=wanted)


def _login_page(ctx: RequestContext, status: int, next: str, problem: str = "") -> Response:
    first = accounts.first_password_path(ctx.settings).exists()
    return render(ctx.request, "login", status, next=next, problem=problem, first=first)
