"""STOW-RS (PS3.18 10.5) into the spool. Whoever mounts the router says who is calling."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from node.net.status import OUT_OF_RESOURCES, SUCCESS
from node.net.transfer import BUFFER_BYTES, ProtocolError
from node.net.web.client import DICOM_JSON
from node.net.web.multipart import Outcomes, PartReader, boundary_of
from node.net.web.store import FAILED, FAILURE_REASON, OTHER_FAILURES, STORED, WARNING_REASON
from node.receive.admission import origin_of
from node.receive.uploads import Upload, Uploads
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError
from pipelines.registry import pipeline_names

ROOT = "/dicom-web"
_SLACK_BYTES = 2**20
"""For the parts' headers and file meta information."""


def stow_router(uploads: Uploads, who: Callable[..., Any]) -> APIRouter:
    """Make the STOW-RS routes. `who` is a dependency that refuses strangers and names the sender.

    `/dicom-web` stands for our plain AE title, and `/dicom-web/<pipeline>` for that pipeline's.
    """
    settings, router = uploads.ledger.settings, APIRouter(prefix=ROOT)

    async def store(request: Request, sender: Annotated[str, Depends(who)]) -> JSONResponse:
        pipeline = request.path_params.get("pipeline")
        if pipeline and pipeline not in pipeline_names():
            raise HTTPException(404, "No pipeline has that name")
        if not (boundary := boundary_of(request.headers.get("Content-Type", ""))):
            raise HTTPException(415, "The body must be multipart/related, with a boundary")
        called = settings.ae_title_of(pipeline) if pipeline else settings.receive.ae_title
        try:
            return _answer(
                await _receive(request, boundary, uploads, origin_of(settings, sender, called))
            )
        except (InputError, ClientDisconnect) as error:
            raise HTTPException(400, str(error)) from None
        except ProtocolError:
            raise HTTPException(413, "The body is far over the size limits") from None
        except TimeoutError:
            raise HTTPException(408, "The body stopped coming") from None
        except OSError:
            raise HTTPException(503, "The spool cannot be written") from None

    for service in ("", "/{pipeline}"):
        for target in ("/studies", "/studies/{study_uid}"):
            router.add_api_route(service + target, store, methods=["POST"], include_in_schema=False)
    return router


async def _receive(
    request: Request, boundary: bytes, uploads: Uploads, origin: InstanceOrigin
) -> Outcomes:
    if (upload := await uploads.take(origin)) is None:
        raise HTTPException(503, "Too many uploads at once", {"Retry-After": "5"})
    try:
        upload.session.only_study = request.path_params.get("study_uid")
        parts = PartReader(boundary, upload.session.open_sink)
        try:
            await _read_body(request, parts, upload)
        finally:
            upload.thread.submit(parts.close)
        if not parts.outcomes:
            raise InputError("The body has no parts")
        for status in {status for _, status in parts.outcomes}:
            if not status.stored and status.code != OUT_OF_RESOURCES:  # the session notes those
                await uploads.note_refusal(f"An object from {origin.calling_ae}. {status.comment}.")
        return parts.outcomes
    finally:
        uploads.give_back(upload)


async def _read_body(request: Request, parts: PartReader, upload: Upload) -> None:
    """Each buffer is read from the network while the one before it is written and synced."""
    limits, chunks = upload.session.receiver.limits, request.stream()
    bytes_left, ended = limits.max_study_mb * 2**20 + _SLACK_BYTES, False

    async def gather() -> list[bytes]:
        nonlocal bytes_left, ended
        gathered, full_at = [], bytes_left - BUFFER_BYTES
        while bytes_left > full_at and not ended:
            async with asyncio.timeout(limits.idle_timeout_s):
                gathered.append(await anext(chunks, b""))
            ended = not gathered[-1]
            if (bytes_left := bytes_left - len(gathered[-1])) < 0:
                raise ProtocolError
        return gathered

    def write(gathered: list[bytes]) -> None:
        for chunk in gathered:
            parts.write(chunk)

    gathered = await gather()
    while gathered:
        writing = upload.do(write, gathered)
        try:
            gathered = await gather()
        finally:
            await writing
    parts.finish()


def _answer(outcomes: Outcomes) -> JSONResponse:
    answer: dict[str, Any] = {}
    for request, status in outcomes:
        item: dict[str, Any] = {}
        if request:
            item["00081150"] = {"vr": "UI", "Value": [request.sop_class_uid]}
            item["00081155"] = {"vr": "UI", "Value": [request.sop_uid]}
        if status.code != SUCCESS:
            reason = WARNING_REASON if status.stored else FAILURE_REASON
            item[reason] = {"vr": "US", "Value": [status.code]}
        sequence = STORED if status.stored else FAILED if request else OTHER_FAILURES
        answer.setdefault(sequence, {"vr": "SQ", "Value": []})["Value"].append(item)
    flawless = all(status.code == SUCCESS for _, status in outcomes)
    code = 200 if flawless else 202 if STORED in answer else 409
    return JSONResponse(dict(sorted(answer.items())), code, media_type=DICOM_JSON)
