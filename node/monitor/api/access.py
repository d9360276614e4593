"""The API for passwords, users, tokens and the audit trail."""

import io
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from node.admin import accounts
from node.admin.audit import AuditFilter, TimelineEntry, audit_trail
from node.admin.fields import Fields, Named
from node.ledger.accounts import close_sso_logins
from node.ledger.schema.monitor import Access, UserRow
from node.monitor.api.answer import Answer, DocumentedRoute, attachment
from node.monitor.auth import cookie_name
from node.monitor.context import AdminContext, Context, RequestContext
from node.wording import duration, moment
from pipelines.errors import InputError
from pipelines.tables import write_rows

router = APIRouter(tags=["Access"], route_class=DocumentedRoute)

Password = Annotated[str, Field(max_length=accounts.LONGEST_PASSWORD)]


class NewAccount(Named):
    """A user or token to add."""

    access: Access = Access.VIEWER


class NewPassword(Fields):
    """A change of your own password."""

    current: Password
    new: Password
    repeated: Password


def checked_password(ctx: RequestContext, name: str, password: str) -> UserRow | None:
    """Verify a password, counting the attempt towards the limit on guesses."""
    name = accounts.plain_name(name)[:64]
    if wait_s := ctx.throttle.wait_s(name, ctx.address, ctx.read(accounts.password_stamp, name)):
        reason = f"Too many attempts. Try again in {duration(wait_s)}."
        raise HTTPException(429, reason, {"Retry-After": str(wait_s)})
    if user := accounts.verified_user(ctx.ledger, name, password, ctx.address):
        ctx.throttle.forgive(name, ctx.address)
    return user


@router.post("/logout")
def log_out(ctx: Context, response: Response) -> Answer:
    """End this login."""
    accounts.log_out(ctx.ledger, ctx.principal)
    if not ctx.provider:  # else the spent cookie makes the provider ask who comes next
        response.delete_cookie(cookie_name(ctx.ledger))
    return Answer("Logged out.", location="/login")


@router.post("/password")
def change_password(ctx: Context, body: NewPassword) -> Answer:
    """Change your own password."""
    name, cookie = ctx.principal.name, ctx.principal.cookie
    if not cookie:
        raise InputError("A token has no password.")
    if ctx.principal.is_sso:
        raise InputError("Your password is kept by the single sign-on provider.")
    if body.new != body.repeated:
        raise InputError("The two new passwords differ.")
    if not checked_password(ctx, name, body.current):
        raise InputError("The current password is wrong.")
    if accounts.is_same_password(body.new, body.current):
        raise InputError("The new password is the same as the current one.")
    accounts.set_password(ctx.ledger, name, name, body.new, kept_cookie=cookie)
    return Answer("Changed your password, and ended your other logins.", location="/")


@router.post("/users")
def add_user(ctx: AdminContext, body: NewAccount) -> Answer:
    """Add a user, with a generated password."""
    password = accounts.new_password()
    accounts.add_user(ctx.ledger, ctx.actor, body.name, body.access, password)
    return Answer(f"The password of {accounts.plain_name(body.name)}", secret=password)


@router.post("/users/reset")
def reset_password(ctx: AdminContext, body: Named) -> Answer:
    """Give a user a new, generated password."""
    password, cookie = accounts.new_password(), ctx.principal.cookie
    accounts.set_password(ctx.ledger, ctx.actor, body.name, password, kept_cookie=cookie)
    return Answer(f"The new password of {body.name}", secret=password)


@router.post("/users/remove")
def remove_user(ctx: AdminContext, body: Named) -> Answer:
    """Remove a user."""
    accounts.remove_user(ctx.ledger, ctx.actor, body.name)
    return Answer(f"Removed {body.name}.")


@router.post("/users/end-logins")
def end_logins(ctx: AdminContext, body: Named) -> Answer:
    """End the logins of someone who came by single sign-on."""
    ctx.command(close_sso_logins, accounts.plain_name(body.name))
    return Answer(f"Ended the logins of {body.name}.")


@router.post("/tokens")
def add_token(ctx: AdminContext, body: NewAccount) -> Answer:
    """Make an API token."""
    token = accounts.add_token(ctx.ledger, ctx.actor, body.name, body.access)
    return Answer(f"The token {accounts.plain_name(body.name)}", secret=token)


@router.post("/tokens/revoke")
def revoke_token(ctx: AdminContext, body: Named) -> Answer:
    """Revoke an API token."""
    accounts.revoke_token(ctx.ledger, ctx.actor, body.name)
    return Answer(f"Revoked {body.name}.")


@router.get("/audit")
def audit(ctx: AdminContext, wanted: Annotated[AuditFilter, Query()]) -> list[TimelineEntry]:
    """Who saw and did what."""
    return ctx.read(audit_trail, wanted)


@router.get("/audit.csv")
def audit_sheet(ctx: AdminContext, wanted: Annotated[AuditFilter, Query()]) -> Response:
    """Download the audit trail."""

    def parts() -> Iterator[str]:
        page, first = wanted.model_copy(update={"limit": 5000}), True
        while (lines := audit(ctx, page)) or first:
            rows = (
                (
                    moment(x.at),
                    x.actor,
                    x.action,
                    x.study_id or x.erased_study_id,
                    x.job_id,
                    x.detail,
                )
                for x in lines
            )
            columns = ("time", "who", "action", "study", "job", "detail")
            write_rows(text := io.StringIO(), columns, rows)
            yield text.getvalue() if first else text.getvalue().partition("\n")[2]
            page, first = page.model_copy(update={"before": lines[-1].id if lines else 1}), False

    ctx.ledger.note("downloaded", "the audit trail", actor=ctx.actor)
    return StreamingResponse(parts(), media_type="text/csv", headers=attachment("audit.csv"))
