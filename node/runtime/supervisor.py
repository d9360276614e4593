"""Runs each part of the service in its own process, and restarts any that dies."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from sqlalchemy.exc import OperationalError

from node.config import Settings
from node.ledger import heartbeats
from node.ledger.database import Ledger, open_ledger
from node.ledger.jobs.leases import reclaim_from
from node.logs import configure_logging, log, log_failure
from node.roles import ProcessRole
from pipelines.errors import InputError

_GRACE_S = 8
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass
class _Child:
    role: ProcessRole
    process: BaseProcess | None = None
    reports: Connection | None = None
    """Carries an empty string when it is ready, or the reason why it cannot start."""
    ready: bool = False
    started_at: float = 0.0
    start_at: float = 0.0
    quick_deaths: int = 0


def supervise(
    settings: Settings, roles: Collection[ProcessRole], on_ready: Callable[[], None]
) -> None:
    """Run the parts until SIGTERM or SIGINT. Raises `InputError` if one cannot start at all."""
    os.umask(0o077)
    configure_logging("serve")
    ledger = open_ledger(settings)
    for role in roles:
        if role is not ProcessRole.MONITOR:  # the others import much the same, so do it once
            import_module(role.module)
    counts = {ProcessRole.WORKER: settings.work.workers}
    children = [_Child(role) for role in roles for _ in range(counts.get(role, 1))]
    signalled, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    try:
        _watch(ledger, children, signalled, on_ready)
    finally:
        _stop(ledger, children)


def _watch(
    ledger: Ledger, children: list[_Child], signalled: socket.socket, on_ready: Callable[[], None]
) -> None:
    serving, beat_at = False, 0.0
    while True:
        for child in children:
            if child.process is None and time.monotonic() >= child.start_at:
                _start(ledger, child)
                beat_at = 0
        if time.monotonic() >= beat_at:
            beat_at = time.monotonic() + heartbeats.BEAT_S
            alive = {c.process.pid: c.role.value for c in children if c.process and c.process.pid}
            _despite_ledger_faults(heartbeats.beat, ledger, alive)
        wake_at = min([beat_at, *(child.start_at for child in children if not child.process)])
        watched = [child.process.sentinel for child in children if child.process]
        pipes = [child.reports for child in children if child.reports]
        if signalled in wait([signalled, *watched, *pipes], wake_at - time.monotonic()):
            return
        for child in children:
            ended = child.process is not None and not child.process.is_alive()
            problem = _read_report(child)
            if problem and not serving:
                raise InputError(problem)
            if ended:
                _bury(ledger, child, problem)
        if not serving and all(child.ready for child in children):
            serving = True
            on_ready()


def _start(ledger: Ledger, child: _Child) -> None:
    # Forking shares the imports, and is safe as this process has no threads or open connections.
    ledger.engine.dispose()
    context = multiprocessing.get_context("fork")
    child.reports, reporter = context.Pipe(duplex=False)
    arguments = (ledger.settings, child.role, reporter, os.getpid())
    child.process = context.Process(target=_run_role, args=arguments)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # until it has handlers of its own
    child.process.start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    child.started_at = time.monotonic()
    reporter.close()


def _read_report(child: _Child) -> str:
    if child.reports is None or not child.reports.poll():
        return ""
    with child.reports as reports:
        child.reports = None
        try:
            problem = reports.recv_bytes().decode()
        except EOFError:
            return ""
    child.ready = child.ready or not problem
    return problem


def _bury(ledger: Ledger, child: _Child, problem: str) -> None:
    assert child.process
    log.error("The %s stopped (%s); restarting it", child.role, problem or child.process.exitcode)
    _sign_off(ledger, child.process, stopped_by_us=False)
    quick = time.monotonic() - child.started_at < 10
    child.quick_deaths = child.quick_deaths + 1 if quick else 0
    child.start_at = time.monotonic() + min(0.5 * child.quick_deaths, 30)
    child.process = None


def _stop(ledger: Ledger, children: list[_Child]) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _GRACE_S
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        _sign_off(ledger, process, stopped_by_us=True)


def _sign_off(ledger: Ledger, process: BaseProcess, *, stopped_by_us: bool) -> None:
    def record() -> None:
        assert process.pid
        reclaim_from(ledger, heartbeats.holder_name(process.pid), stopped_by_us=stopped_by_us)
        heartbeats.forget(ledger, process.pid)

    _despite_ledger_faults(record)


def _despite_ledger_faults(action: Callable[..., None], *arguments: object) -> None:
    try:
        action(*arguments)
    except OperationalError as error:
        log_failure("Writing to the ledger", error)


def _run_role(settings: Settings, role: ProcessRole, reporter: Connection, parent: int) -> None:
    stop = threading.Event()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor, which stops us
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    configure_logging(role)
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    status = 1
    try:
        service = import_module(role.module)
        service.run(settings, Ledger(settings), stop, lambda: reporter.send_bytes(b""))
        status = 0
    except InputError as error:
        reporter.send_bytes(str(error).encode())
    except Exception as error:  # noqa: BLE001 - the default report would print the error's text
        log_failure(f"The {role}", error)
        reporter.send_bytes(f"The {role} failed with {type(error).__name__}".encode())
    finally:
        logging.shutdown()
        os._exit(status)  # threads still talking to a stalled peer must not hold up the stop


def _follow_parent(parent: int) -> None:
    """Orphans would keep the ports, and so block the restart of a killed service."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
