"""Templates, and refusals as a page or as JSON."""

import hashlib
import inspect
import time
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from node import wording
from pipelines.identity import VERSION
from pipelines.wording import counted, sentence

STATIC_DIR = Path(__file__).with_name("static")
STOW_ROOT = "/dicom-web"
LEDGER_DOWN = "The ledger cannot be reached. `coread doctor` may say why."


@cache
def templates() -> Environment:
    """Give the Jinja environment, with `node.wording` as its filters."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= dict(inspect.getmembers(wording, inspect.isfunction))
    environment.filters |= {"counted": counted, "sentence": sentence}
    environment.filters["ago"] = lambda at: wording.ago(at, time.time())
    environment.globals |= {"static": _static_url, "version": VERSION}
    return environment


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Fill a template, adding the values that every page has."""

    def here(**changes: object) -> str:
        """This page's address, with other parameters."""
        query = {**request.query_params, "before": None, **changes}
        return f"?{urlencode({key: value for key, value in query.items() if value})}"

    principal = getattr(request.state, "principal", None)
    common = {"principal": principal, "admin": principal and principal.is_admin, "here": here}
    common["reader"] = principal and principal.is_reader
    common |= {"path": request.scope["path"], "now": time.time(), "to_review": 0}
    return HTMLResponse(
        templates().get_template(f"{template}.html").render(common | values), status
    )


def is_page(request: Request) -> bool:
    """Tell whether a request is for a page rather than for data."""
    return not request.scope["path"].startswith(("/api", "/metrics", "/healthz", STOW_ROOT))


def refusal(request: Request, status: int, reason: str) -> Response:
    """Answer with an error's reason, as a page or as JSON."""
    if is_page(request):
        return render(request, "refusal", status, status=status, reason=reason)
    return JSONResponse({"detail": reason}, status)


@cache
def _static_url(name: str) -> str:
    return f"/static/{name}?{hashlib.sha256((STATIC_DIR / name).read_bytes()).hexdigest()[:8]}"
