"""The Celery application. A message carries only a job's id; the ledger knows the rest."""

import ssl
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from node.config import Settings
from node.errors import TryAgainError
from pipelines.errors import InputError

TASK_NAME = "coread.run_job"

# On Redis the lowest number goes first.
_URGENT, _ROUTINE = 0, 6
_BROKER_ERRORS = (KombuError, RedisError, OSError)


def queue_of(pipeline: str) -> str:
    """The name of a pipeline's queue."""
    return f"coread-{pipeline}"


def celery_app(settings: Settings) -> Celery:
    """Make the Celery application, on Redis or the embedded broker."""
    app = Celery("coread", set_as_current=False, fixups=[])
    app.conf.update(
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_acks_late=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        worker_redirect_stdouts=False,
        **_transport(settings),
    )
    return app


class Broker:
    """Publishes jobs. Its methods raise `TryAgainError` when the broker is out of reach."""

    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings)

    def publish(self, job_id: int, pipeline: str, *, urgent: bool) -> None:
        priority = _URGENT if urgent else _ROUTINE
        try:
            self._app.send_task(TASK_NAME, (job_id,), queue=queue_of(pipeline), priority=priority)
        except _BROKER_ERRORS as error:
            raise TryAgainError(f"The broker cannot be reached: {error}") from None

    def depths(self, pipelines: Iterable[str]) -> dict[str, int]:
        """How many messages each pipeline's queue holds."""
        try:
            with self._app.connection_for_write() as connection:
                channel = connection.ensure_connection(max_retries=0).default_channel
                declare = channel.queue_declare
                return {name: declare(queue_of(name)).message_count for name in pipelines}
        except _BROKER_ERRORS as error:
            raise TryAgainError(f"The broker cannot be reached: {error}") from None


def _transport(settings: Settings) -> dict[str, Any]:
    if settings.work.broker_url is None:
        folder = settings.data_dir / "broker"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return {
            "broker_url": "filesystem://localhost",
            "broker_transport": "node.work.embedded_broker:Transport",
            "broker_transport_options": {
                "data_folder_in": str(folder),
                "data_folder_out": str(folder),
                "polling_interval": 0.05,
            },
        }
    url = settings.work.broker_url.get_secret_value()
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise InputError("work.broker_url must name Redis; leave it out for the embedded broker")
    return {
        "broker_url": url,
        "broker_use_ssl": _tls(url),
        "broker_transport_options": {
            # The ledger recovers lost jobs, so Redis need keep no record of those in hand. If it
            # did, a worker whose acknowledgement failed in an outage would never take another.
            "ack_emulation": False,
            "socket_timeout": 10,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
            "max_retries": 0,
        },
    }


def _tls(url: str) -> dict[str, Any] | None:
    """Left to itself, kombu checks no certificate, nor when it cannot spell `ssl_cert_reqs`.

    The URL's own `ssl_` options replace these, and redis-py's defaults then check both.
    """
    demand = dict(parse_qsl(url.partition("?")[2])).get("ssl_cert_reqs", "required")
    if demand not in ("required", "CERT_REQUIRED"):
        raise InputError(
            "coread always checks Redis's certificate: take ssl_cert_reqs out of work.broker_url, "
            "and name a private authority with ?ssl_ca_certs=FILE"
        )
    checks = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return checks if url.startswith("rediss://") else None
