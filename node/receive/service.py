"""The receiver's process."""

import threading
from collections.abc import Callable

from sqlalchemy.exc import SQLAlchemyError

from node.config import Settings
from node.ledger.database import Ledger
from node.logs import log
from node.receive.admission import called_titles
from node.receive.listener import Listener
from node.receive.receiver import Receiver

RECOVER_EVERY_S = 10


def run(
    settings: Settings, ledger: Ledger, stop: threading.Event, ready: Callable[[], None]
) -> None:
    """Receive objects until told to stop."""
    with Receiver(ledger) as receiver:
        listener = Listener(receiver)
        receiver.indexer.recover()  # first, so that newer content comes after older
        with listener:
            receive = settings.receive
            log.info("%s listens on %s:%d", receive.ae_title, receive.listening_host, receive.port)
            for title in sorted(called_titles(settings)):
                if len(title) > 16:
                    log.warning("%s is too long to be called; shorten receive.ae_title", title)
            ready()
            while not stop.wait(RECOVER_EVERY_S):
                if not receiver.indexer.alive:
                    raise RuntimeError("The thread that records arrivals has died")
                try:
                    receiver.indexer.recover()
                except (SQLAlchemyError, OSError) as error:
                    log.error("Another process's inbox cannot be recovered yet: %s", error)
