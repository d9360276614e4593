"""Takes queued webhook calls one at a time, and keeps each until it is made or given up."""

from sqlalchemy import delete, select, update

from node.config.deliver import WebhookSettings
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import NotificationRow


def claim_call(ledger: Ledger, webhook: WebhookSettings) -> NotificationRow | None:
    """Lease the oldest call that is due."""
    with ledger.write() as tx:
        due = select(NotificationRow).where(NotificationRow.due_at <= tx.now)
        due = due.order_by(NotificationRow.id).limit(1).with_for_update(skip_locked=True)
        if row := tx.scalar(due):
            row.attempts += 1
            row.due_at = tx.now + 3 * webhook.timeout_s
        return row


def end_call(
    ledger: Ledger, webhook: WebhookSettings, row: NotificationRow, failure: str | None
) -> None:
    """Remove a call, unless it failed and there is time to try again."""
    with ledger.write() as tx:
        if failure and tx.now < row.created_at + webhook.give_up_after_s:
            due_at = tx.now + webhook.pause_s(row.attempts)
            tx.execute(update(NotificationRow).filter_by(id=row.id).values(due_at=due_at))
        else:
            tx.execute(delete(NotificationRow).filter_by(id=row.id))
            if failure:
                tx.note("webhook given up", f"{row.payload.get('event')}: {failure}")
