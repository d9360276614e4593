from fastapi import APIRouter, Response
from sqlalchemy import select

from node.admin.activity import Span, read_activity
from node.admin.alerts import concerns, disk_concern
from node.admin.checks import run_checks
from node.admin.configuration import by_table
from node.admin.status import REFUSED, count, read_status
from node.ledger.schema.operations import EventRow, HeartbeatRow
from node.ledger.schema.studies import QuarantineRow
from node.monitor.charts import throughput_chart, turnaround_chart
from node.monitor.context import AdminVisit, AnyVisit
from pipelines.registry import pipeline_names

router = APIRouter()

_MAX_ROWS = 100


@router.get("/")
def overview(visit: AnyVisit, span: Span = Span.DAY) -> Response:
    settings = visit.settings
    with visit.ledger.read() as tx:
        status, activity = read_status(tx, settings), read_activity(tx, span)
    return visit.page(
        "overview",
        status=status,
        concerns=concerns(status, settings),
        disk=disk_concern(status.disk_free_bytes, status.disk_total_bytes, settings),
        activity=activity,
        throughput=throughput_chart(activity),
        turnaround=turnaround_chart(activity),
        settings=settings,
    )


@router.get("/intake")
def intake(visit: AnyVisit) -> Response:
    with visit.ledger.read() as tx:
        files = select(QuarantineRow).order_by(QuarantineRow.id.desc())
        refusals = select(EventRow).filter_by(action=REFUSED).order_by(EventRow.at.desc())
        shown = [tx.scalars(query.limit(_MAX_ROWS)).all() for query in (files, refusals)]
        file_count = count(tx, QuarantineRow)
    return visit.page("intake", files=shown[0], refusals=shown[1], file_count=file_count)


@router.get("/setup")
def setup(visit: AnyVisit) -> Response:
    with visit.ledger.read() as tx:
        processes = tx.scalars(select(HeartbeatRow).order_by(HeartbeatRow.role, "holder")).all()
    return visit.page(
        "setup",
        settings=visit.settings,
        pipelines=pipeline_names(),
        processes=processes,
        tables=by_table(visit.settings) if visit.visitor.is_admin else {},
    )


@router.get("/setup/checks")
def checks(visit: AdminVisit) -> Response:
    return visit.page("checks", checks=run_checks(visit.settings))


@router.get("/reference")
def reference(visit: AnyVisit) -> Response:
    schema = visit.request.app.openapi()
    operations = [
        operation | {"method": method.upper(), "path": path, "group": operation["tags"][0]}
        for path, methods in schema["paths"].items()
        for method, operation in methods.items()
    ]
    return visit.page("reference", operations=operations, types=schema["components"]["schemas"])
