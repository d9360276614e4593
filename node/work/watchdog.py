"""Keeps a running job's lease alive, and stops the worker if the job hangs."""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from node.ledger.database import Ledger
from node.ledger.jobs import leases
from node.ledger.schema.jobs import JobRow
from node.logs import log, log_failure


@contextmanager
def watchdog(ledger: Ledger, job: JobRow) -> Iterator[None]:
    """Renew a job's lease during the block, and end the process at the time limit."""
    finished = threading.Event()
    keeper = threading.Thread(target=_keep, args=(ledger, job, finished), daemon=True)
    keeper.start()
    # Native code that never lets go of the interpreter would stop the keeper too, but not this.
    limit_s = ledger.settings.work.time_limit_s + ledger.settings.work.lease_s
    faulthandler.dump_traceback_later(limit_s, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        finished.set()
        keeper.join()


def _keep(ledger: Ledger, job: JobRow, finished: threading.Event) -> None:
    work = ledger.settings.work
    deadline = time.monotonic() + work.time_limit_s
    while not finished.wait(min(work.lease_s / 4, max(deadline - time.monotonic(), 0.1))):
        try:
            if time.monotonic() < deadline:
                leases.renew(ledger, job)
                continue
            reason = f"It was stopped at the time limit of {work.time_limit_s:g} s."
            leases.fail(ledger, job, reason, final=True)
        except OperationalError as error:
            log_failure(f"Keeping the lease of job {job.id}", error)
            continue
        log.error("Job %d passed the time limit, so this worker restarts", job.id)
        os._exit(1)  # a thread cannot be stopped any other way
