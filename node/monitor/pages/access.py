import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from node.admin import accounts
from node.admin.audit import AuditFilter
from node.ledger.schema.monitor import TokenRow, UserRow
from node.monitor.api.access import audit as read_audit
from node.monitor.api.access import checked_password
from node.monitor.auth import cookie_name
from node.monitor.context import AdminVisit, AnyVisit, RequestContext
from node.monitor.rendering import render

router = APIRouter()

Typed = Annotated[str, Form(max_length=2000)]


@router.get("/login")
def login_form(visit: AnyVisit, next: str = "/") -> Response:
    return _login_page(visit, 200, next)


@router.post("/login")
def log_in(visit: AnyVisit, name: Typed = "", password: Typed = "", next: Typed = "/") -> Response:
    try:
        user = checked_password(visit, name, password)
    except HTTPException as limit:
        page = _login_page(visit, limit.status_code, next, limit.detail)
        page.headers.update(limit.headers or {})
        return page
    if not (cookie := user and accounts.log_in(visit.ledger, user, visit.address)):
        return _login_page(visit, 401, next, "The name or the password is wrong.")
    is_ours = re.fullmatch(r"/(?!/)[!-\[\]-~]*", next)
    answer = RedirectResponse(next if is_ours else "/", 303)
    secure = visit.request.url.scheme == "https"
    answer.set_cookie(cookie_name(visit.ledger), cookie, httponly=True, secure=secure)
    return answer


@router.get("/account")
def account(visit: AnyVisit) -> Response:
    return visit.page("account", shortest=accounts.SHORTEST_PASSWORD)


@router.get("/access")
def access(visit: AdminVisit) -> Response:
    with visit.ledger.read() as tx:
        users = tx.scalars(select(UserRow).order_by(UserRow.name)).all()
        tokens = tx.scalars(select(TokenRow).order_by(TokenRow.name)).all()
    return visit.page("access", users=users, tokens=tokens)


@router.get("/audit")
def audit(visit: AdminVisit, wanted: Annotated[AuditFilter, Query()]) -> Response:
    return visit.page("audit", lines=read_audit(visit, wanted), wanted=wanted)


def _login_page(visit: RequestContext, status: int, next: str, problem: str = "") -> Response:
    first = accounts.first_password_path(visit.settings).exists()
    return render(visit.request, "login", status, next=next, problem=problem, first=first)
