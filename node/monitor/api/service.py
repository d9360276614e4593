from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import Field

from node.admin import checks
from node.admin.activity import Activity, Span, read_activity
from node.admin.alerts import Alert, concerns
from node.admin.configuration import in_force
from node.admin.detail import NotFoundError
from node.admin.erase import delete_quarantined, find_quarantined
from node.admin.status import ServiceStatus, read_status
from node.admin.withdraw import destination_named
from node.ledger.commands import set_paused
from node.ledger.schema.operations import Pausable
from node.monitor.api import Answer, attachment
from node.monitor.context import AdminVisit, AnyVisit, PathId
from node.monitor.fields import Fields, Name, RowId
from pipelines.registry import pipeline_names
from pipelines.wording import counted

router = APIRouter(tags=["Service"])


@dataclass(frozen=True)
class Overview:
    attention: list[Alert]
    status: ServiceStatus


class Pause(Fields):
    kind: Pausable
    name: Name
    paused: bool


class Named(Fields):
    name: Name


class Files(Fields):
    ids: list[RowId] = Field(min_length=1, max_length=500)


@router.get("/status", summary="The service's state, and what needs a person")
def status(visit: AnyVisit) -> Overview:
    with visit.ledger.read() as tx:
        state = read_status(tx, visit.settings)
    return Overview(concerns(state, visit.settings), state)


@router.get("/activity", summary="Throughput and turnaround")
def activity(visit: AnyVisit, span: Span = Span.DAY) -> Activity:
    with visit.ledger.read() as tx:
        return read_activity(tx, span)


@router.post("/pauses", summary="Pause or resume a pipeline or a destination")
def pause(visit: AdminVisit, body: Pause) -> Answer:
    if body.kind is Pausable.PIPELINE and body.name not in pipeline_names():
        raise NotFoundError("No pipeline has that name.")
    if body.kind is Pausable.DESTINATION:
        destination_named(visit.settings, body.name)
    with visit.ledger.write() as tx:
        set_paused(tx, visit.actor, body.kind, body.name, paused=body.paused)
    return Answer(f"{'Paused' if body.paused else 'Resumed'} {body.name}.")


@router.post("/echo", summary="Echo a destination")
def echo(visit: AdminVisit, body: Named) -> Answer:
    return Answer(checks.echo(visit.settings, destination_named(visit.settings, body.name)))


@router.get("/checks", summary="Run the checks of coread doctor")
def run_checks(visit: AdminVisit) -> list[checks.Check]:
    return checks.run_checks(visit.settings)


@router.get("/configuration", summary="The configuration in force, without its secrets")
def configuration(visit: AdminVisit) -> dict[str, Any]:
    return in_force(visit.settings)


@router.get("/quarantine/{file_id}", summary="Download a quarantined file")
def quarantined_file(visit: AdminVisit, file_id: PathId) -> Response:
    with visit.ledger.write() as tx:
        path = visit.settings.spool_dir / find_quarantined(tx, file_id).path
        tx.note("downloaded", f"quarantined file {file_id}", actor=visit.actor)
    headers = attachment(f"quarantined-{file_id}.dcm")
    return FileResponse(path, media_type="application/dicom", headers=headers)


@router.post("/quarantine/delete", summary="Delete quarantined files")
def delete_files(visit: AdminVisit, body: Files) -> Answer:
    delete_quarantined(visit.ledger, visit.actor, body.ids)
    return Answer(f"Deleted {counted(len(set(body.ids)), 'file')}.")
