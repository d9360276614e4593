"""Their modules bring in NumPy and the pipelines, so each route imports what it needs."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field

from node.monitor.api import Answer, attachment
from node.monitor.context import AdminVisit, AnyVisit, PipelineName, RequestContext
from node.monitor.fields import Fields, Name, RowId, Words
from pipelines.wording import counted

router = APIRouter(prefix="/models/{pipeline}", tags=["Models"])

_CSV_BODY = {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}}


class Activate(Fields):
    model: Name


class OutcomeRequest(Fields):
    study: RowId
    label: Words = Field("", max_length=80, description="Empty removes the outcome.")


@router.get("", summary="The cards, real performance and drift")
def models(visit: AnyVisit, pipeline: PipelineName) -> dict[str, Any]:
    from node.models.status import read_shelf

    visit.watcher.wake()
    return read_shelf(visit.ledger, pipeline).as_json()


@router.post("/activate", summary="Use a model from the next job on")
def activate(visit: AdminVisit, pipeline: PipelineName, body: Activate) -> Answer:
    return _switch(visit, pipeline, body.model)


@router.post("/roll-back", summary="Return to the model that was active before")
def roll_back(visit: AdminVisit, pipeline: PipelineName) -> Answer:
    return _switch(visit, pipeline, None)


@router.post("/outcomes", summary="Enter a case's outcome")
def enter(visit: AdminVisit, pipeline: PipelineName, body: OutcomeRequest) -> Answer:
    from node.models.outcomes import enter_outcome

    enter_outcome(visit.ledger, visit.actor, body.study, pipeline, body.label)
    visit.watcher.wake()
    return Answer("Saved the outcome." if body.label else "Removed the outcome.")


@router.post("/outcomes/import", summary="Import outcomes from CSV", openapi_extra=_CSV_BODY)
async def import_sheet(visit: AdminVisit, pipeline: PipelineName, request: Request) -> Answer:
    content = await request.body()

    def store() -> Answer:
        from node.models.outcomes import import_outcomes

        done = import_outcomes(visit.ledger, visit.actor, pipeline, content)
        visit.watcher.wake()
        return Answer(f"Imported {counted(done.stored, 'outcome')}.", done.left_out)

    return await run_in_threadpool(store)


@router.get("/cases.zip", summary="The cases with outcomes, pseudonymised, for coread train")
def export(visit: AdminVisit, pipeline: PipelineName) -> Response:
    from node.models.export import export_cases

    chunks = export_cases(visit.ledger, visit.actor, pipeline)
    headers = attachment(f"{pipeline}-cases.zip")
    return StreamingResponse(chunks, media_type="application/zip", headers=headers)


def _switch(visit: RequestContext, pipeline: str, model: str | None) -> Answer:
    from node.models.status import switch_model

    active = switch_model(visit.ledger, visit.actor, pipeline, model)
    visit.watcher.wake()
    return Answer(f"{pipeline} now uses {active}.")
