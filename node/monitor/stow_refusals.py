"""Lists each STOW-RS request that is turned away as a whole, whichever layer does it."""

import json

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from node.monitor.rendering import STOW_ROOT
from node.receive.uploads import Uploads
from pipelines.wording import sentence

_ANSWERS_FOR_EACH_OBJECT = (200, 202, 409)


class StowRefusals:
    """Middleware that notes who was refused and why, since a sender's own log is seldom read."""

    def __init__(self, app: ASGIApp, uploads: Uploads) -> None:
        self._app, self._uploads = app, uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, status = Request(scope), 200

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status >= 400 and status not in _ANSWERS_FOR_EACH_OBJECT and "body" in message:
                principal = getattr(request.state, "principal", None)
                who = f"{principal.name} at " if principal else ""
                who += request.client.host[:64] if request.client else "nowhere"
                reason = sentence(json.loads(message["body"])["detail"])
                await self._uploads.note_refusal(f"STOW-RS from {who} ({status}): {reason}")
            await send(message)

        stores = request.method == "POST" and scope["path"].startswith(STOW_ROOT)
        await self._app(scope, receive, send_and_note if stores else send)
