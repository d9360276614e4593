"""Opens the ledger: SQLite in WAL mode by default, PostgreSQL across machines."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from node.config import Settings
from node.errors import NotFoundError
from node.ledger.schema.base import Base
from node.ledger.schema.operations import EventRow, HeartbeatRow
from node.ledger.schema.studies import StudyRow
from pipelines.errors import InputError

_MIGRATION_LOCK = 0x636F72656164
_LEAST_SILENCE_S = 4
_NOUNS = {"studies": "study", "quarantine": "quarantined file"}
_Row = TypeVar("_Row", bound=Base)

LedgerDownError = OperationalError
"""The database cannot be reached, or is locked or full."""


class Transaction(Session):
    """A session that knows the time at which it began."""

    now: float

    def lock_study(self, study_id: int) -> StudyRow | None:
        """Every change to a study's jobs or results takes this lock first."""
        return self.get(StudyRow, study_id, with_for_update=True, populate_existing=True)

    def find(self, table: type[_Row], row_id: int) -> _Row:
        """The row with an id that a person gave, or else `NotFoundError`."""
        if (row := self.get(table, row_id)) is None:
            noun = _NOUNS.get(name := table.__tablename__, name.removesuffix("s"))
            why = " It may have expired or been erased." if noun == "study" else ""
            raise NotFoundError(f"There is no {noun} {row_id}.{why}")
        return row

    def count(self, table: type[Base], *conditions: ColumnElement[bool]) -> int:
        """How many rows meet the conditions."""
        return self.scalar(select(func.count()).select_from(table).where(*conditions)) or 0

    def note(
        self,
        action: str,
        detail: str = "",
        *,
        study_id: int | None = None,
        job_id: int | None = None,
        actor: str | None = None,
    ) -> None:
        """Add a line to the timeline and, with an actor, to the audit trail."""
        line = EventRow(at=self.now, action=action, detail=detail, actor=actor)
        line.study_id, line.job_id = study_id, job_id
        self.add(line)


class Ledger:
    """The database, and the clock that its times are read from."""

    def __init__(self, settings: Settings, *, clock: Callable[[], float] | None = None) -> None:
        self.settings = settings
        self.clock = clock or time.time
        self.stopwatch = clock or time.monotonic
        """Measures running time, which setting the system's clock does not change."""
        self._lap_began_s = self.stopwatch()
        self.engine = _engine(settings)
        self._writing_engine = self.engine.execution_options(writes=True)

    def lap_s(self) -> float:
        """How long this process has run since it last asked."""
        began_s, self._lap_began_s = self._lap_began_s, self.stopwatch()
        return max(self._lap_began_s - began_s, 0)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with Transaction(self.engine, expire_on_commit=False) as tx:
            tx.now = self.clock()
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits, durably, on leaving. On SQLite it excludes other writers, so keep it short."""
        with Transaction(self._writing_engine, expire_on_commit=False) as tx, tx.begin():
            tx.connection()  # waits for the write lock before the time is read
            tx.now = self.clock()
            yield tx

    def note(self, action: str, detail: str = "", *, actor: str | None = None) -> None:
        """Add a line that belongs to no study, in a transaction of its own."""
        with self.write() as tx:
            tx.note(action, detail, actor=actor)

    def probe(self, *, writing: bool) -> None:
        """Raise unless a transaction can begin."""
        with self.write() if writing else self.read() as tx:
            tx.execute(text("SELECT 1"))

    def clear_journal(self) -> bool:
        """Empty SQLite's write-ahead log, which keeps the pages of deleted rows. False if busy."""
        if self.engine.dialect.name != "sqlite":
            return True
        with closing(self.engine.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not cursor.fetchall()[0][0]

    def upgrade(self) -> None:
        """Create the ledger, or bring it up to this release."""
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        self.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.engine.dialect.name == "sqlite":
            # SQLite would make it readable by all; its journals take this file's mode.
            Path(str(self.engine.url.database)).touch(mode=0o600)
        config = Config()
        migrations = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", migrations.replace("%", "%%"))
        try:
            with self._writing_engine.begin() as connection:
                if connection.dialect.name == "postgresql":
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except OperationalError as error:
            raise InputError(f"The ledger cannot be opened: {error.orig}") from None
        except CommandError as error:
            raise InputError(f"The ledger was written by a newer coread: {error}") from None


def open_ledger(settings: Settings, *, clock: Callable[[], float] | None = None) -> Ledger:
    """Open the ledger, creating or upgrading it first."""
    ledger = Ledger(settings, clock=clock)
    ledger.upgrade()
    return ledger


def _engine(settings: Settings) -> Engine:
    # Parameters hold patient data, so they must stay out of error messages.
    if settings.ledger_url is None:
        url = URL.create("sqlite", database=str(settings.data_dir / "ledger.sqlite"))
        engine = create_engine(
            url, hide_parameters=True, max_overflow=-1, connect_args={"timeout": 60}
        )
        event.listen(engine, "connect", _configure_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
        return engine
    try:
        url = make_url(settings.ledger_url.get_secret_value())
    except ArgumentError:
        raise InputError("ledger_url is not a URL") from None
    if url.get_backend_name() != "postgresql":
        raise InputError("ledger_url must begin with postgresql://; leave it out for SQLite")
    try:
        url = url.set(drivername="postgresql+psycopg")
        silence_s = max(round(settings.work.lease_s / 2), _LEAST_SILENCE_S)
        return _postgres_engine(url, silence_s)
    except ModuleNotFoundError:
        raise InputError("PostgreSQL needs coread's `postgres` extra") from None


def _postgres_engine(url: URL, silence_s: int) -> Engine:
    """Both ends drop a connection whose other end has been out of reach for `silence_s`.

    Left to TCP, a host that is cut off would wait for hours, and the server would keep its locks.
    """
    probes = {"keepalives_idle": silence_s // 2, "keepalives_interval": 1}
    timeout = {"tcp_user_timeout": 1000 * silence_s}
    ours = {name: str(value) for name, value in (probes | timeout).items()}
    url = url.set(query={"connect_timeout": "10", **ours, **url.query})
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
    servers = {f"tcp_{name}": value for name, value in probes.items()} | timeout

    @event.listens_for(engine, "connect")
    def configure(connection: DBAPIConnection, _record: object) -> None:
        # Not as start-up options, which connection poolers refuse.
        connection.cursor().execute("; ".join(f"SET {k} = {v}" for k, v in servers.items()))
        connection.commit()

    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts the transactions
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that later writes would fail at once rather than wait its turn.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def existing_ledger(settings: Settings) -> Ledger | None:
    """Open the ledger as it is; None if the service has never run. It creates nothing."""
    ledger = Ledger(settings)
    if settings.ledger_url is None and not Path(str(ledger.engine.url.database)).exists():
        return None
    try:
        return ledger if inspect(ledger.engine).has_table(HeartbeatRow.__tablename__) else None
    except DBAPIError as error:
        raise InputError(f"The ledger cannot be opened: {error.orig}") from None
