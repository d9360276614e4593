"""The API for models and outcomes."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from node.admin.fields import Fields, Name, RowId, Words
from node.models.export import export_cases
from node.models.outcomes import enter_outcome, import_outcomes
from node.models.status import read_model_status, switch_model
from node.monitor.api.answer import Answer, DocumentedRoute, attachment
from node.monitor.context import AdminContext, Context, PipelineName, ReaderContext, RequestContext
from pipelines.wording import counted

router = APIRouter(prefix="/models/{pipeline}", tags=["Models"], route_class=DocumentedRoute)

_CSV_BODY = {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}}


class Activate(Fields):
    """The model to use, by id or name."""

    model: Name


class RollBack(Fields):
    """Where a roll-back is meant to lead."""

    to: Name | None = Field(None, description="A model's id. It is refused if it leads elsewhere.")


class OutcomeRequest(BaseModel):
    """What one study turned out to be. Here a blank value means no outcome."""

    study: RowId
    label: Words = Field("", max_length=80, description="Empty removes the outcome.")
    was: Words | None = Field(None, description="It is refused if the study has another by now.")


@router.get("")
def models(ctx: Context, pipeline: PipelineName) -> dict[str, Any]:
    """The cards, real performance and drift."""
    ctx.model_monitor.wake()
    return read_model_status(ctx.ledger, pipeline).as_json()


@router.post("/activate")
def activate(ctx: AdminContext, pipeline: PipelineName, body: Activate) -> Answer:
    """Use a model from the next job on."""
    return _switch(ctx, pipeline, body.model, back=False)


@router.post("/roll-back")
def roll_back(ctx: AdminContext, pipeline: PipelineName, body: RollBack | None = None) -> Answer:
    """Return to the model that was active before."""
    return _switch(ctx, pipeline, body.to if body else None, back=True)


@router.post("/outcomes")
def enter(ctx: ReaderContext, pipeline: PipelineName, body: OutcomeRequest) -> Answer:
    """Enter a case's outcome."""
    enter_outcome(ctx.ledger, ctx.actor, body.study, pipeline, body.label, was=body.was)
    ctx.model_monitor.wake()
    return Answer("Saved the outcome." if body.label else "Removed the outcome.")


@router.post("/outcomes/import", openapi_extra=_CSV_BODY)
async def import_sheet(
    ctx: AdminContext, pipeline: PipelineName, request: Request, replace: bool = False
) -> Answer:
    """Import outcomes from CSV.

    Without `replace`, a row is left out if its study has a different outcome.
    """
    sheet = await request.body()
    done = await run_in_threadpool(
        import_outcomes, ctx.ledger, ctx.actor, pipeline, sheet, replace=replace
    )
    ctx.model_monitor.wake()
    replaced = f", of which {done.replaced:,} replaced a different one" if done.replaced else ""
    return Answer(f"Imported {counted(done.stored, 'outcome')}{replaced}.", done.left_out)


@router.get("/cases.zip")
def export(ctx: AdminContext, pipeline: PipelineName) -> Response:
    """The cases with outcomes, pseudonymised, for coread train."""
    chunks = export_cases(ctx.ledger, ctx.actor, pipeline)
    headers = attachment(f"{pipeline}-cases.zip")
    return StreamingResponse(chunks, media_type="application/zip", headers=headers)


def _switch(ctx: RequestContext, pipeline: str, model: str | None, *, back: bool) -> Answer:
    active = switch_model(ctx.ledger, ctx.actor, pipeline, model, back=back)
    ctx.model_monitor.wake()
    return Answer(f"{pipeline} now uses {active}.")
