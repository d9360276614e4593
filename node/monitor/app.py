"""Puts the pages, the API, the metrics and STOW-RS behind the auth middleware."""

from functools import partial

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from node.errors import NeverWorksError, NotFoundError, TryAgainError
from node.ledger.database import LedgerDownError
from node.logs import describe, log_failure
from node.monitor import api, pages
from node.monitor.auth import AuthMiddleware
from node.monitor.context import Context, Shared
from node.monitor.metrics import exposition
from node.monitor.rendering import LEDGER_DOWN, STATIC_DIR, refusal
from node.monitor.stow_refusals import StowRefusals
from node.receive.stow import stow_router
from node.receive.uploads import Uploads
from pipelines.errors import InputError
from pipelines.identity import VERSION

_STATUSES = {InputError: 400, NotFoundError: 404, NeverWorksError: 502, TryAgainError: 503}


def create_app(shared: Shared, uploads: Uploads) -> FastAPI:
    """Build the web application."""
    app = FastAPI(
        title="coread",
        version=VERSION,
        description="Times are seconds since the epoch. A refusal's `detail` gives the reason.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # they would quote searches
    )
    app.state.shared = shared
    app.add_middleware(AuthMiddleware, ledger=shared.ledger)
    app.add_middleware(StowRefusals, uploads=uploads)
    # First, since routes are tried in order and a study may come as a request for each image.
    app.include_router(stow_router(uploads, _sender))
    app.mount("/static", StaticFiles(directory=STATIC_DIR))
    app.add_api_route("/healthz", _health, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", _metrics, include_in_schema=False)
    documented_token = Depends(HTTPBearer(auto_error=False))
    for router in api.ROUTERS:
        app.include_router(router, prefix="/api", dependencies=[documented_token])
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_with_reason, status))
    for fault in (HTTPException, RequestValidationError, LedgerDownError, OSError, ImportError):
        app.add_exception_handler(fault, _refused)
    return app


def _health(ctx: Context) -> dict[str, str]:
    ctx.ledger.probe(writing=False)
    return {"status": "ok"}


def _metrics(ctx: Context) -> Response:
    return Response(exposition(ctx.ledger), media_type=CONTENT_TYPE_LATEST)


async def _sender(ctx: Context) -> str:
    return ctx.principal.name[:16]  # as long as an AE title


def _with_reason(status: int, request: Request, error: Exception) -> Response:
    return refusal(request, status, str(error))


def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        answer = refusal(request, error.status_code, error.detail)
        answer.headers.update(error.headers or {})
        return answer
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(str, f['loc'][1:])) or 'body'}: {f['msg']}" for f in error.errors()[:5]
        )
        return refusal(request, 422, "; ".join(faults))
    log_failure("A request", error)
    if isinstance(error, LedgerDownError):
        return refusal(request, 503, LEDGER_DOWN)
    return refusal(request, 500, describe(error))
