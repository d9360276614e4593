"""The pages about the service as a whole."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from node.admin.activity import Span, read_activity
from node.admin.alerts import disk_alert, read_overview
from node.admin.configuration import by_table
from node.admin.intake import read_intake
from node.admin.status import list_processes
from node.ledger.schema.monitor import Access
from node.monitor.api.service import run_checks
from node.monitor.charts import throughput_chart, turnaround_chart
from node.monitor.context import AdminContext, Context

router = APIRouter()


@router.get("/")
def overview(ctx: Context, span: Span = Span.DAY) -> Response:
    """Show the alerts, the service's state and its charts. A reader's home is the worklist."""
    if ctx.principal.access is Access.READER:
        return RedirectResponse("/worklist", 303)
    settings, activity = ctx.settings, ctx.read(read_activity, span)
    now = ctx.read(read_overview, settings)
    return ctx.page(
        "overview",
        status=now.status,
        alerts=now.attention,
        disk=disk_alert(now.status.disk_free_bytes, now.status.disk_total_bytes, settings),
        activity=activity,
        throughput=throughput_chart(activity),
        turnaround=turnaround_chart(activity),
    )


@router.get("/intake")
def intake(ctx: Context) -> Response:
    """List the quarantined files and the refusals."""
    turned_away = ctx.read(read_intake, ctx.settings)
    if turned_away.files:
        ctx.audit.saw_quarantine(ctx.actor)
    return ctx.page("intake", **vars(turned_away))


@router.get("/setup")
def setup(ctx: Context) -> Response:
    """Show the addresses, the processes and the configuration."""
    tables = by_table(ctx.settings) if ctx.principal.is_admin else {}
    return ctx.page("setup", processes=ctx.read(list_processes), tables=tables)


@router.get("/setup/checks")
def checks(ctx: AdminContext) -> Response:
    """Run and show the checks of `coread doctor`."""
    return ctx.page("checks", checks=run_checks(ctx))


@router.get("/reference")
def reference(ctx: Context) -> Response:
    """List the API's operations."""
    schema = ctx.request.app.openapi()
    operations = [
        operation | {"method": method.upper(), "path": path, "group": operation["tags"][0]}
        for path, methods in schema["paths"].items()
        for method, operation in methods.items()
    ]
    return ctx.page("reference", operations=operations, types=schema["components"]["schemas"])
