import io
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from node.admin import accounts
from node.admin.audit import AuditFilter, Line, audit_trail
from node.ledger.schema.monitor import Access, UserRow
from node.monitor.api import Answer, attachment
from node.monitor.auth import cookie_name
from node.monitor.context import AdminVisit, AnyVisit, RequestContext
from node.monitor.fields import Fields, Name
from node.wording import duration, moment
from pipelines.errors import InputError

router = APIRouter(tags=["Access"])

Password = Annotated[str, Field(max_length=accounts.LONGEST_PASSWORD)]


class Account(Fields):
    name: Name


class NewAccount(Account):
    access: Access = Access.VIEWER


class NewPassword(Fields):
    current: Password
    new: Password
    repeated: Password


def checked_password(visit: RequestContext, name: str, password: str) -> UserRow | None:
    """Every check of a password counts towards the limit on guesses."""
    name = accounts.plain_name(name)[:64]
    if wait_s := visit.throttle.wait_s(name, visit.address):
        reason = f"Too many attempts. Try again in {duration(wait_s)}."
        raise HTTPException(429, reason, {"Retry-After": str(wait_s)})
    if user := accounts.verified_user(visit.ledger, name, password, visit.address):
        visit.throttle.forgive(name, visit.address)
    return user


@router.post("/logout", summary="End this login")
def log_out(visit: AnyVisit, response: Response) -> Answer:
    accounts.log_out(visit.ledger, visit.visitor)
    response.delete_cookie(cookie_name(visit.ledger))
    return Answer("Logged out.", location="/login")


@router.post("/password", summary="Change your own password")
def change_password(visit: AnyVisit, body: NewPassword) -> Answer:
    name, cookie = visit.visitor.name, visit.visitor.cookie
    if not cookie:
        raise InputError("A token has no password.")
    if body.new != body.repeated:
        raise InputError("The two new passwords differ.")
    if not checked_password(visit, name, body.current):
        raise InputError("The current password is wrong.")
    accounts.set_password(visit.ledger, name, name, body.new, kept_cookie=cookie)
    return Answer("Changed your password, and ended your other logins.", location="/")


@router.post("/users", summary="Add a user, with a generated password")
def add_user(visit: AdminVisit, body: NewAccount) -> Answer:
    password = accounts.new_password()
    accounts.add_user(visit.ledger, visit.actor, body.name, body.access, password)
    return Answer(f"The password of {accounts.plain_name(body.name)}", secret=password)


@router.post("/users/reset", summary="Give a user a new, generated password")
def reset_password(visit: AdminVisit, body: Account) -> Answer:
    password, cookie = accounts.new_password(), visit.visitor.cookie
    accounts.set_password(visit.ledger, visit.actor, body.name, password, kept_cookie=cookie)
    return Answer(f"The new password of {body.name}", secret=password)


@router.post("/users/remove", summary="Remove a user")
def remove_user(visit: AdminVisit, body: Account) -> Answer:
    accounts.remove_user(visit.ledger, visit.actor, body.name)
    return Answer(f"Removed {body.name}.")


@router.post("/tokens", summary="Make an API token")
def add_token(visit: AdminVisit, body: NewAccount) -> Answer:
    token = accounts.add_token(visit.ledger, visit.actor, body.name, body.access)
    return Answer(f"The token {accounts.plain_name(body.name)}", secret=token)


@router.post("/tokens/revoke", summary="Revoke an API token")
def revoke_token(visit: AdminVisit, body: Account) -> Answer:
    accounts.revoke_token(visit.ledger, visit.actor, body.name)
    return Answer(f"Revoked {body.name}.")


@router.get("/audit", summary="Who saw and did what")
def audit(visit: AdminVisit, wanted: Annotated[AuditFilter, Query()]) -> list[Line]:
    with visit.ledger.read() as tx:
        return audit_trail(tx, wanted)


@router.get("/audit.csv", summary="Download the audit trail")
def audit_sheet(visit: AdminVisit, wanted: Annotated[AuditFilter, Query()]) -> Response:
    from pipelines.tables import write_rows

    def parts() -> Iterator[str]:
        page, first = wanted.model_copy(update={"limit": 5000}), True
        while (lines := audit(visit, page)) or first:
            rows = (
                (moment(x.at), x.actor, x.action, x.study_id, x.job_id, x.detail) for x in lines
            )
            columns = ("time", "who", "action", "study", "job", "detail")
            write_rows(text := io.StringIO(), columns, rows)
            yield text.getvalue() if first else text.getvalue().partition("\n")[2]
            page, first = page.model_copy(update={"before": lines[-1].id if lines else 1}), False

    with visit.ledger.write() as tx:
        tx.note("downloaded", "the audit trail", actor=visit.actor)
    return StreamingResponse(parts(), media_type="text/csv", headers=attachment("audit.csv"))
