"""What a route is given: the ledger, and who is asking."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from fastapi import Depends, HTTPException, Path, Request
from fastapi.responses import HTMLResponse

from node.admin.accounts import Principal
from node.admin.audit import AuditLogger
from node.admin.fields import LARGEST_ID
from node.admin.status import review_counts
from node.config import Settings
from node.errors import NotFoundError
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.base import Base
from node.models.monitoring import ModelMonitor
from node.monitor.rendering import render
from node.monitor.throttle import Throttle
from node.net.web.oidc import OpenIdProvider
from pipelines.registry import pipeline_names

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Row = TypeVar("_Row", bound=Base)


@dataclass(frozen=True)
class Shared:
    """What all requests share, for the life of the process."""

    ledger: Ledger
    audit: AuditLogger
    throttle: Throttle
    model_monitor: ModelMonitor
    provider: OpenIdProvider | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class RequestContext(Shared):
    """One request, who made it, and its way to the ledger."""

    request: Request

    @property
    def settings(self) -> Settings:
        return self.ledger.settings

    @property
    def principal(self) -> Principal:
        principal: Principal = self.request.state.principal
        return principal

    @property
    def actor(self) -> str:
        return self.principal.actor

    @property
    def address(self) -> str:
        return self.request.client.host[:64] if self.request.client else "nowhere"

    def find(self, table: type[_Row], row_id: int) -> _Row:
        """The row that an address names, or else a 404."""
        with self.ledger.read() as tx:
            return tx.find(table, row_id)

    def read(
        self, query: Callable[Concatenate[Transaction, _P], _T], *args: _P.args, **more: _P.kwargs
    ) -> _T:
        """Call one of `node.admin`'s queries, in a transaction of its own."""
        with self.ledger.read() as tx:
            return query(tx, *args, **more)

    def command(
        self,
        act: Callable[Concatenate[Transaction, str, _P], None],
        *args: _P.args,
        **more: _P.kwargs,
    ) -> None:
        """Give the ledger one of its commands, in the name of whoever is asking."""
        with self.ledger.write() as tx:
            act(tx, self.actor, *args, **more)

    def page(self, template: str, /, **values: Any) -> HTMLResponse:
        """Fill a template, adding what every page behind the login has."""
        values |= {"settings": self.settings, "pipelines": pipeline_names()}
        return render(self.request, template, to_review=sum(self.read(review_counts)), **values)


async def _context(request: Request) -> RequestContext:
    return RequestContext(**vars(request.app.state.shared), request=request)


async def _admin_context(request: Request) -> RequestContext:
    ctx = await _context(request)
    if not ctx.principal.is_admin:
        raise HTTPException(403, "This is for admins only.")
    return ctx


async def _reader_context(request: Request) -> RequestContext:
    ctx = await _context(request)
    if not ctx.principal.is_reader:
        raise HTTPException(403, "This is for readers and admins only.")
    return ctx


async def _installed(pipeline: str) -> str:
    if pipeline not in pipeline_names():
        raise NotFoundError("No pipeline has that name.")
    return pipeline


Context = Annotated[RequestContext, Depends(_context)]
AdminContext = Annotated[RequestContext, Depends(_admin_context)]
ReaderContext = Annotated[RequestContext, Depends(_reader_context)]
PathId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
PipelineName = Annotated[str, Depends(_installed)]
