"""The API for the service's state, pauses, checks and quarantine."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import Field

from node.admin import checks
from node.admin.activity import Activity, Span, read_activity
from node.admin.alerts import Overview, read_overview
from node.admin.configuration import in_force
from node.admin.fields import Fields, Named, RowId
from node.admin.withdraw import destination_named
from node.errors import NotFoundError
from node.ledger.commands import set_paused
from node.ledger.schema.operations import Pausable
from node.ledger.schema.studies import QuarantineRow
from node.ledger.studies.erasure import delete_quarantined
from node.monitor.api.answer import Answer, DocumentedRoute, attachment
from node.monitor.context import AdminContext, Context, PathId
from node.spool.files import Spool
from pipelines.registry import pipeline_names
from pipelines.wording import counted

router = APIRouter(tags=["Service"], route_class=DocumentedRoute)


class Pause(Named):
    """What to pause or resume."""

    kind: Pausable
    paused: bool


class Files(Fields):
    """The quarantined files to delete."""

    ids: list[RowId] = Field(min_length=1, max_length=500)


@router.get("/status")
def status(ctx: Context) -> Overview:
    """The service's state, and what needs a person."""
    return ctx.read(read_overview, ctx.settings)


@router.get("/activity")
def activity(ctx: Context, span: Span = Span.DAY) -> Activity:
    """Throughput and turnaround."""
    return ctx.read(read_activity, span)


@router.post("/pauses")
def pause(ctx: AdminContext, body: Pause) -> Answer:
    """Pause or resume a pipeline or a destination."""
    if body.kind is Pausable.PIPELINE and body.name not in pipeline_names():
        raise NotFoundError("No pipeline has that name.")
    if body.kind is Pausable.DESTINATION:
        destination_named(ctx.settings, body.name)
    ctx.command(set_paused, body.kind, body.name, paused=body.paused)
    return Answer(f"{'Paused' if body.paused else 'Resumed'} {body.name}.")


@router.post("/echo")
def echo(ctx: AdminContext, body: Named) -> Answer:
    """Echo a destination."""
    destination = destination_named(ctx.settings, body.name)
    with ctx.audit.trying(ctx.actor, "echoed", body.name):
        return Answer(checks.echo(ctx.settings, destination))


@router.get("/checks")
def run_checks(ctx: AdminContext) -> list[checks.Check]:
    """Run the checks of coread doctor."""
    found = checks.run_checks(ctx.settings)
    failed = [check.what for check in found if check.grade is checks.Grade.FAILED]
    ctx.ledger.note("ran the checks", f"Failed: {', '.join(failed) or 'none'}", actor=ctx.actor)
    return found


@router.get("/configuration")
def configuration(ctx: AdminContext) -> dict[str, Any]:
    """The configuration in force, without its secrets."""
    return in_force(ctx.settings)


@router.get("/quarantine/{file_id}")
def quarantined_file(ctx: AdminContext, file_id: PathId) -> Response:
    """Download a quarantined file."""
    path = ctx.settings.spool_dir / ctx.find(QuarantineRow, file_id).path
    ctx.ledger.note("downloaded", f"quarantined file {file_id}", actor=ctx.actor)
    headers = attachment(f"quarantined-{file_id}.dcm")
    return FileResponse(path, media_type="application/dicom", headers=headers)


@router.post("/quarantine/delete")
def delete_files(ctx: AdminContext, body: Files) -> Answer:
    """Delete quarantined files."""
    ctx.command(delete_quarantined, Spool(ctx.settings.spool_dir), set(body.ids))
    return Answer(f"Deleted {counted(len(set(body.ids)), 'file')}.")
