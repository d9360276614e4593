"""The receiver and the deliverer, each in a thread of the test's process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sqlalchemy import select

from node.config import Settings
from node.deliver import service as deliverer
from node.ledger.database import open_ledger
from node.receive import service as receiver
from testbed.ports import free_port


def new_ledger(folder, *, receive=None, **tables):
    receive = {"port": free_port(), "min_free_mb": 1} | (receive or {})
    return open_ledger(Settings(data_dir=folder / "data", receive=receive, **tables))


def rows(ledger, table, **where):
    with ledger.read() as tx:
        return tx.scalars(select(table).filter_by(**where)).all()


@contextmanager
def _running(run, ledger):
    stop, ready = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(run, ledger.settings, ledger, stop, ready.set)
        ended.add_done_callback(lambda _: ready.set())
        try:
            assert ready.wait(120)
            if ended.done():
                ended.result()
            yield ledger.settings.receive.port
        finally:
            stop.set()
            ended.result(120)


def receiving(ledger):
    """Gives the port. After the block, everything that was acknowledged is in the ledger."""
    return _running(receiver.run, ledger)


def delivering(ledger):
    return _running(deliverer.run, ledger)
