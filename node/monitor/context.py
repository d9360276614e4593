"""What a route is given: the ledger, and who is asking."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from fastapi.responses import HTMLResponse

from node.admin.accounts import Principal
from node.admin.audit import AuditLogger
from node.admin.detail import NotFoundError
from node.admin.status import OPEN_WITHDRAWAL, count
from node.config import Settings
from node.ledger.database import Ledger
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.monitor import WithdrawalRow
from node.models.monitoring import ModelMonitor
from node.monitor.fields import LARGEST_ID
from node.monitor.rendering import render
from node.monitor.throttle import Throttle
from pipelines.registry import pipeline_names


@dataclass(frozen=True)
class Shared:
    ledger: Ledger
    witness: AuditLogger
    throttle: Throttle
    watcher: ModelMonitor


@dataclass(frozen=True)
class RequestContext(Shared):
    request: Request

    @property
    def settings(self) -> Settings:
        return self.ledger.settings

    @property
    def visitor(self) -> Principal:
        visitor: Principal = self.request.state.visitor
        return visitor

    @property
    def actor(self) -> str:
        return self.visitor.actor

    @property
    def address(self) -> str:
        return self.request.client.host[:64] if self.request.client else "nowhere"

    def page(self, template: str, /, **values: Any) -> HTMLResponse:
        with self.ledger.read() as tx:
            held = count(tx, JobRow, JobRow.release == Release.HELD)
            to_review = held + count(tx, WithdrawalRow, OPEN_WITHDRAWAL)
        return render(self.request, template, to_review=to_review, **values)


async def _visit(request: Request) -> RequestContext:
    return RequestContext(**vars(request.app.state.shared), request=request)


async def _admin_visit(request: Request) -> RequestContext:
    visit = await _visit(request)
    if not visit.visitor.is_admin:
        raise HTTPException(403, "Only an admin may see this.")
    return visit


async def _installed(pipeline: str) -> str:
    if pipeline not in pipeline_names():
        raise NotFoundError("No pipeline has that name.")
    return pipeline


AnyVisit = Annotated[RequestContext, Depends(_visit)]
AdminVisit = Annotated[RequestContext, Depends(_admin_visit)]
PathId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
PipelineName = Annotated[str, Depends(_installed)]
