"""Celery's filesystem transport, made safe against half-written messages and aware of priority."""

import os
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):  # type: ignore[misc]
    """Keeps each message as a file, named so that the most urgent and oldest sorts first."""

    supports_fanout = False

    def _put(self, queue: str, payload: dict[str, Any], **_: object) -> None:
        name = f"{payload['properties']['priority']}_{time.time_ns()}_{uuid.uuid4().hex}"
        draft = Path(self.data_folder_out, f"{name}.draft")
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))

    def _get_many(self, queues: Collection[str], timeout: float | None = None) -> None:
        """One look at the folder serves every queue, most urgent and then oldest first."""
        for name in sorted(os.listdir(self.data_folder_in)):  # noqa: PTH208
            queue = name.partition(".")[2].removesuffix(".msg")
            if queue not in queues:
                continue
            message = Path(self.data_folder_in, name)
            # Another worker may win it, or a power cut have emptied it; the ledger sends it again.
            with suppress(FileNotFoundError, ValueError):
                text = message.read_bytes()
                message.unlink()
                self.connection._deliver(loads(text), queue)
                return
        raise Empty

    def _queue_bind(self, *_: object) -> None:
        """Messages go straight to a named queue, so no table of bindings is kept on disk."""

    def get_table(self, exchange: str) -> list[object]:
        return []


class Transport(filesystem.Transport):  # type: ignore[misc]
    """The kombu transport of the embedded broker."""

    Channel = Channel
