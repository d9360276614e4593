"""The pages about models."""

from fastapi import APIRouter, Response

from node.logs import describe
from node.models.outcomes import classes
from node.models.status import last_import, read_model_status
from node.monitor.context import Context, PipelineName
from pipelines.errors import InputError
from pipelines.registry import pipeline_names

router = APIRouter()


@router.get("/models")
def models(ctx: Context) -> Response:
    """List each pipeline's active model."""
    statuses, faults = [], {}
    for name in pipeline_names():
        try:
            statuses.append(read_model_status(ctx.ledger, name))
        except (ImportError, InputError, OSError) as error:
            faults[name] = describe(error)
    return ctx.page("models", statuses=statuses, faults=faults)


@router.get("/models/{pipeline}")
def model(ctx: Context, pipeline: PipelineName) -> Response:
    """Show a pipeline's models, real performance and drift."""
    model_status = read_model_status(ctx.ledger, pipeline)
    ctx.model_monitor.wake()
    return ctx.page(
        "model",
        model_status=model_status,
        classes=classes(ctx.settings, pipeline),
        imported=ctx.read(last_import, pipeline),
    )
