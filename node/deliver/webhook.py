"""Posts the ledger's notifications, each at least once."""

from datetime import UTC, datetime

from node.config.deliver import WebhookSettings
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.deliveries import webhooks
from node.ledger.schema.deliveries import NotificationRow
from node.logs import log
from node.net.web.client import check_response, http_client, reaching

_NAME = "The webhook"


class Webhook:
    """Posts queued notifications to the site's webhook."""

    def __init__(self, ledger: Ledger, settings: WebhookSettings) -> None:
        self._ledger, self._settings = ledger, settings
        self._url = settings.url.get_secret_value()
        self._client = http_client(
            self._url, tls=settings.tls, token=settings.token, timeout_s=settings.timeout_s
        )

    def post_due(self) -> bool:
        """One call; False if none was due."""
        if (row := webhooks.claim_call(self._ledger, self._settings)) is None:
            return False
        failure = self._post(row)
        webhooks.end_call(self._ledger, self._settings, row, failure)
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
