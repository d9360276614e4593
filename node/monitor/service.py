"""The monitor's process: one HTTP server for the pages, the API, the metrics and STOW-RS."""

import asyncio
import shutil
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import uvicorn

from node.admin import accounts
from node.admin.audit import AuditLogger
from node.admin.checks import listen
from node.config import Settings
from node.ledger.database import Ledger
from node.logs import log
from node.models.monitoring import ModelMonitor
from node.monitor.app import create_app
from node.monitor.context import Shared
from node.monitor.throttle import Throttle
from node.net.web.oidc import OpenIdProvider
from node.receive.uploads import Uploads
from node.spool.scratch import scratch_dir

_MAX_CONNECTIONS = 500
_CHECK_UPLOADS_EVERY_S = 10


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, ready: Callable[[], None], wait: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._ready, self._wait = ready, wait

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second to see whether it should stop."""
        self._ready()
        await asyncio.to_thread(self._wait)


def run(
    settings: Settings, ledger: Ledger, stop: threading.Event, ready: Callable[[], None]
) -> None:
    """Serve HTTP until `stop` is set."""
    monitor = settings.monitor
    tls = monitor.tls.context() if monitor.tls else None
    provider = OpenIdProvider(monitor.sso) if monitor.sso else None
    shared = Shared(
        ledger, AuditLogger(ledger), Throttle(ledger.clock), ModelMonitor(ledger), provider=provider
    )
    uploads = Uploads(ledger)

    def announce() -> None:
        log.info("Monitor: %s", monitor.url)
        if (path := accounts.first_password_path(settings)).exists():
            log.info("Log in as %s; the password is in %s", accounts.FIRST_USER, path)
        ready()
        threading.Thread(target=shared.model_monitor.run, args=(stop,), daemon=True).start()

    def wait() -> None:
        while not stop.wait(_CHECK_UPLOADS_EVERY_S) and not uploads.broken:
            pass

    with (
        closing(uploads),
        listen(monitor.host, monitor.port, "The monitor") as listener,
        ThreadPoolExecutor(1) as pool,
    ):
        first_user = pool.submit(accounts.create_first_user, ledger)
        # Or each answer would wait 40 ms between its headers and its body.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shutil.rmtree(scratch_dir(settings))
        config = uvicorn.Config(
            create_app(shared, uploads),
            log_config=None,
            access_log=False,  # a search's address holds a patient's name
            proxy_headers=False,
            lifespan="off",
            ws="none",
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
        config.load()
        config.ssl = tls
        first_user.result()
        # Off the main thread, uvicorn leaves the supervisor's signal handlers alone.
        pool.submit(_Server(config, announce, wait).run, [listener]).result()
        if uploads.broken:  # the next receiver to look recovers its inbox
            raise RuntimeError("The thread that records arrivals has died")
