"""The deliverer's process: a thread for each destination, so that a dead one holds up no other."""

import threading
import time
from collections.abc import Callable

from sqlalchemy import Double, Executable, bindparam, exists, literal, select, union_all
from sqlalchemy.exc import SQLAlchemyError

from node.config import Settings
from node.config.deliver import Destination
from node.deliver.audit import AuditForwarder
from node.deliver.messenger import MessageSender
from node.deliver.sender import DestinationSender
from node.deliver.webhook import Webhook
from node.ledger.database import Ledger
from node.ledger.deliveries import outbox
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState, NotificationRow
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.operations import UNSENT, EventRow, Pausable
from node.ledger.schema.studies import StudyRow
from node.logs import log

IDLE_POLL_S, BUSY_POLL_S = 0.5, 0.03
_BEHIND_S = 2
_STOP_GRACE_S = 3
_WEBHOOK, _SYSLOG, _BUSY = ("webhook", ""), ("syslog", ""), ("busy", "")


class _Lane(threading.Thread):
    """When woken, repeats a step until it finds nothing to do."""

    def __init__(self, step: Callable[[], bool], stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self._step, self._stopping = step, stop
        self.wake = threading.Event()
        self.start()

    def run(self) -> None:
        while self.wake.wait() and not self._stopping.is_set():
            self.wake.clear()
            try:
                while self._step() and not self._stopping.is_set():
                    pass
            except SQLAlchemyError as error:
                log.error("Delivery waits for the ledger: %s", type(error).__name__)
                self._stopping.wait(1)


def sender_for(
    ledger: Ledger, to: Destination, stop: threading.Event
) -> DestinationSender | MessageSender:
    """Make the sender that speaks a destination's protocol."""
    return (MessageSender if to.message_format else DestinationSender)(ledger, to, stop)


def run(
    settings: Settings, ledger: Ledger, stop: threading.Event, ready: Callable[[], None]
) -> None:
    """Deliver results, webhook calls and the audit trail until told to stop."""
    for to in settings.destinations:
        if to.tls:
            to.tls.context()  # a missing certificate should stop the start
    senders = {to.name: sender_for(ledger, to, stop) for to in settings.destinations}
    lanes = {("to", name): _Lane(sender.deliver_due, stop) for name, sender in senders.items()}
    if settings.webhook:
        lanes[_WEBHOOK] = _Lane(Webhook(ledger, settings.webhook).post_due, stop)
    if settings.syslog:
        lanes[_SYSLOG] = _Lane(AuditForwarder(ledger, settings.syslog, stop).forward_due, stop)
    ready()
    query, pause_s, renewed_at = _what_is_due(), 0.0, 0.0
    while not stop.wait(pause_s):
        if not all(lane.is_alive() for lane in lanes.values()) and not stop.is_set():
            raise RuntimeError("A delivery thread has died")
        try:
            due = _poll(ledger, query)
            for kind, name in due:
                if lane := lanes.get((kind, name)):
                    lane.wake.set()
                elif kind == "to":
                    outbox.fail_unconfigured(ledger, name)
            in_hand = [delivery for sender in senders.values() for delivery in sender.in_hand]
            if not in_hand:
                renewed_at = time.monotonic()
            elif time.monotonic() > renewed_at + outbox.LEASE_S / 4:
                outbox.renew(ledger, in_hand)
                renewed_at = time.monotonic()
            pause_s = BUSY_POLL_S if _BUSY in due else IDLE_POLL_S
        except SQLAlchemyError as error:
            log.error("Delivery waits for the ledger: %s", type(error).__name__)
            pause_s = 2
    deadline = time.monotonic() + _STOP_GRACE_S
    for lane in lanes.values():
        lane.wake.set()
        lane.join(max(deadline - time.monotonic(), 0))


def _poll(ledger: Ledger, query: Executable) -> set[tuple[str, str]]:
    # Without a session, which would cost more than the query.
    with ledger.engine.connect() as connection:
        now = ledger.clock()
        rows = connection.execute(query, {"now": now, "soon": now + 2 * IDLE_POLL_S})
        return {(kind, name) for kind, name in rows}


def _what_is_due() -> Executable:
    now, soon = (bindparam(name, 0.0, Double[float]()) for name in ("now", "soon"))
    deliveries = (
        select(literal("to"), DeliveryRow.destination)
        .distinct()
        .where(
            DeliveryRow.state == DeliveryState.PENDING,
            DeliveryRow.due_at <= now,
            DeliveryRow.leased_until <= now,
            DeliveryRow.destination.not_in(outbox.paused(Pausable.DESTINATION)),
        )
    )
    notifications = exists().where(NotificationRow.due_at <= now)
    working = exists().where(
        JobRow.state.in_([literal(JobState.QUEUED.value), literal(JobState.RUNNING.value)]),
        JobRow.pipeline.not_in(outbox.paused(Pausable.PIPELINE)),
    )
    # Behind a queue nobody counts the milliseconds, and fuller batches cost the PACS less.
    behind = exists().where(
        JobRow.state == literal(JobState.QUEUED.value), JobRow.published_at < now - _BEHIND_S
    )
    # A short job could come and go between two idle polls.
    settling = exists().where(StudyRow.route_at <= soon, StudyRow.route_at > now - 60)
    # In order of id, or SQLite would walk the whole audit trail by another index.
    unsent = select(EventRow.id).where(UNSENT, EventRow.forward_at <= now)
    unsent = unsent.order_by(EventRow.id).limit(1)
    return union_all(
        deliveries,
        select(*map(literal, _WEBHOOK)).where(notifications),
        select(*map(literal, _SYSLOG)).where(unsent.scalar_subquery().is_not(None)),
        select(*map(literal, _BUSY)).where(working | settling, ~behind),
    )
