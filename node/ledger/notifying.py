"""Queues calls to the site's webhook."""

from typing import Any

from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.schema.deliveries import NotificationRow
from node.ledger.schema.jobs import JobRow


def notify(tx: Transaction, settings: Settings, payload: dict[str, Any]) -> None:
    """Queue a webhook call. The payload holds our own ids and states, never a patient's."""
    if settings.webhook:
        tx.add(NotificationRow(payload=payload, due_at=tx.now, created_at=tx.now))


def notify_of_end(tx: Transaction, settings: Settings, job: JobRow) -> None:
    """Say that a job is done, declined or failed."""
    notify(tx, settings, {"event": f"job_{job.state}", "job": job.id, "pipeline": job.pipeline})
