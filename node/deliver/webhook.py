"""Posts the ledger's notifications, each at least once."""

import logging
from datetime import UTC, datetime

from sqlalchemy import delete, select, update

from node.config.deliver import WebhookSettings
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import NotificationRow
from node.net.web.client import check_response, http_client, reaching

log = logging.getLogger(__name__)

_NAME = "The webhook"


class Webhook:
    def __init__(self, ledger: Ledger, settings: WebhookSettings) -> None:
        self._ledger, self._settings = ledger, settings
        self._url = settings.url.get_secret_value()
        self._client = http_client(
            self._url, tls=settings.tls, token=settings.token, timeout_s=settings.timeout_s
        )

    def post_due(self) -> bool:
        """One call; False if none was due."""
        with self._ledger.write() as tx:
            due = select(NotificationRow).where(NotificationRow.due_at <= tx.now)
            due = due.order_by(NotificationRow.id).limit(1).with_for_update(skip_locked=True)
            if (row := tx.scalar(due)) is None:
                return False
            row.attempts += 1
            row.due_at = tx.now + 3 * self._settings.timeout_s  # a lease
        failure = self._post(row)
        with self._ledger.write() as tx:
            if failure and tx.now < row.created_at + self._settings.give_up_after_s:
                due_at = tx.now + self._settings.pause_s(row.attempts)
                tx.execute(update(NotificationRow).filter_by(id=row.id).values(due_at=due_at))
            else:
                tx.execute(delete(NotificationRow).filter_by(id=row.id))
                if failure:
                    tx.note("webhook given up", f"{row.payload.get('event')}: {failure}")
        if failure and row.attempts == 1:
            log.warning("%s It will be tried again.", failure)
        return True

    def _post(self, row: NotificationRow) -> str | None:
        at = datetime.fromtimestamp(row.created_at, UTC).isoformat()
        facts = ", ".join(f"{key} {value}" for key, value in row.payload.items() if key != "event")
        event = str(row.payload.get("event", "")).replace("_", " ")
        # Chat services show `text`, and refuse a call without it.
        body = row.payload | {"at": at, "text": f"coread: {event} ({facts})"}
        try:
            with reaching(_NAME), self._client.stream("POST", self._url, json=body) as response:
                check_response(response, _NAME)
        except (TryAgainError, NeverWorksError) as error:
            return str(error)
        return None
