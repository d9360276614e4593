"""Tries everything that the service depends on. It changes nothing but a file of its own."""

import asyncio
import socket
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from node.admin.alerts import Level, disk_alert
from node.admin.status import disk_bytes, nearest_existing
from node.config import Settings
from node.config.deliver import Destination
from node.config.monitor import SsoSettings
from node.config.peer import Peer, checked_ae_title
from node.config.syslog import SyslogSettings
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import existing_ledger
from node.ledger.heartbeats import living
from node.models.outcomes import active_card
from node.net.archive import archive_at
from node.net.messaging import probe
from node.net.syslog import send_messages
from node.receive.admission import check_exposure
from node.roles import ProcessRole
from node.spool.files import write_durably
from node.wording import size
from node.work.broker import Broker
from pipelines.errors import InputError
from pipelines.registry import load_pipeline, pipeline_names
from pipelines.wording import counted


class Grade(StrEnum):
    """How a check came out."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    """One line of `coread doctor`."""

    what: str
    grade: Grade
    detail: str


class _CheckWarningError(Exception):
    """It works, but someone should know."""


def run_checks(settings: Settings) -> list[Check]:
    """Run every check of `coread doctor`.

    Peers are tried side by side, so that several silent ones cost one timeout.
    """
    local = [_graded(*named) for named in _local_checks(settings)]
    with ThreadPoolExecutor(8) as pool:
        return local + list(pool.map(lambda named: _graded(*named), _peer_checks(settings)))


def echo(settings: Settings, to: Destination) -> str:
    """Echo a destination, and say that it answers."""
    if to.message_format:
        return probe(to)
    archive_at(to, settings.receive.ae_title).echo()
    return f"{to.address} answers."


def _graded(what: str, check: Callable[[], str]) -> Check:
    try:
        return Check(what, Grade.OK, check())
    except _CheckWarningError as warning:
        return Check(what, Grade.WARNING, str(warning))
    except (InputError, TryAgainError, NeverWorksError, OSError, ImportError, DBAPIError) as error:
        return Check(what, Grade.FAILED, str(error))


def _local_checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    for what, check in (
        ("Data folder", _data_folder),
        ("Disk", _disk),
        ("Ledger", _ledger),
        ("Broker", _broker),
        ("Receiver", _receiver),
        ("Monitor", _monitor),
    ):
        yield what, partial(check, settings)
    for name in pipeline_names():
        yield f"Pipeline {name}", partial(_pipeline, settings, name)


def _peer_checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    if not settings.destinations:
        yield "Destinations", _no_destination
    for to in settings.destinations:
        yield f"Destination {to.name}", partial(echo, settings, to)
    if pacs := settings.queried_pacs:
        yield "Searching the PACS", partial(_search, settings, pacs)
    if settings.monitor.sso:
        yield "Single sign-on", partial(_sso, settings, settings.monitor.sso)
    if settings.syslog:
        yield "Syslog", partial(_syslog, settings.syslog)


def _data_folder(settings: Settings) -> str:
    folder = settings.data_dir.absolute()
    nearest = nearest_existing(folder)
    with tempfile.TemporaryDirectory(dir=nearest, prefix=".coread-check-") as scratch:
        write_durably(path := Path(scratch, "file"), b"coread")
        Path(scratch, "link").hardlink_to(path)  # the spool moves files by linking them
    if nearest != folder:
        return f"{folder} can be created."
    if folder.stat().st_mode & 0o007:
        raise _CheckWarningError(
            f"Every user of this machine may look into {folder}; chmod 700 it."
        )
    return f"{folder} takes synced writes and hard links."


def _disk(settings: Settings) -> str:
    free_bytes, total_bytes = disk_bytes(settings)
    if alert := disk_alert(free_bytes, total_bytes, settings):
        fault = InputError if alert.level is Level.FAULT else _CheckWarningError
        raise fault(f"{alert.text}: {alert.detail}")
    return f"{size(free_bytes)} of {size(total_bytes)} is free."


def _ledger(settings: Settings) -> str:
    kind = "PostgreSQL" if settings.ledger_url else "SQLite"
    if (ledger := existing_ledger(settings)) is None:
        return f"The first start will create it in {kind}."
    ledger.probe(writing=True)
    ledger.engine.dispose()
    return f"{kind} takes transactions."


def _broker(settings: Settings) -> str:
    kind = "Redis" if settings.work.broker_url else "The embedded broker"
    if not settings.work.broker_url and not (settings.data_dir / "broker").exists():
        return f"{kind} will be set up by the first start."
    messages = sum(Broker(settings).depths(pipeline_names()).values())
    return f"{kind} holds {counted(messages, 'message')}."


def _receiver(settings: Settings) -> str:
    receive = settings.receive
    check_exposure(settings)
    if receive.tls:
        receive.tls.context()
    port = _port(settings, ProcessRole.RECEIVER, receive.listening_host, receive.port)
    senders = counted(len(receive.senders), "named sender") if receive.senders else "this machine"
    return f"{port} It takes studies for {receive.ae_title} from {senders}."


def _monitor(settings: Settings) -> str:
    monitor = settings.monitor
    if monitor.tls:
        monitor.tls.context()
    return (
        f"{_port(settings, ProcessRole.MONITOR, monitor.host, monitor.port)} It is at {monitor.url}"
    )


def _port(settings: Settings, role: ProcessRole, host: str, port: int) -> str:
    if ledger := existing_ledger(settings):
        with ledger.read() as tx:
            hosts = {beat.holder.rpartition(":")[0] for beat in living(tx) if beat.role == role}
        ledger.engine.dispose()
        if socket.gethostname() in hosts:
            return "It is running."
    listen(host, port, f"The {role}").close()
    return f"Port {port} is free."


def listen(host: str, port: int, who: str) -> socket.socket:
    """Open a listening socket, or say who could not and why."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"{who} cannot listen on {host}:{port}: {error.strerror}") from None


def _no_destination() -> str:
    raise _CheckWarningError("None is set, so without --send-to results stay in the monitor.")


def _search(settings: Settings, pacs: Peer) -> str:
    try:
        archive_at(pacs, settings.receive.ae_title).find_studies(patient_id="COREAD-CHECK")
    except (TryAgainError, NeverWorksError) as error:
        if settings.archive:
            raise
        raise _CheckWarningError(f"{error} Marks and priors must then be pushed.") from None
    return f"{pacs.address} answers queries."


def _sso(settings: Settings, sso: SsoSettings) -> str:
    from node.net.web.oidc import CALLBACK_PATH, OpenIdProvider  # Authlib loads the web framework.

    asyncio.run(OpenIdProvider(sso).probe(settings.monitor.url.rstrip("/") + CALLBACK_PATH))
    return f"{sso.issuer} gives its keys, and does not refuse the client {sso.client_id}."


def _syslog(to: SyslogSettings) -> str:
    send_messages(to, [])
    return f"{to.address} takes a connection over TLS."


def _pipeline(settings: Settings, name: str) -> str:
    title, card = load_pipeline(name).title, active_card(settings, name)
    try:
        checked_ae_title(settings.ae_title_of(name))
    except InputError:
        raise _CheckWarningError(
            f"{settings.ae_title_of(name)} is too long for an AE title."
        ) from None
    model = f"model {card.name} ({card.provenance})" if card else "no model"
    return f"{title}, with {model}."
