"""The real service, started as an admin would start it."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import select

from node.config import Settings
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import UNFINISHED, FindingsRow, JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from node.spool.files import Spool
from node.spool.inbox import unrecorded_files
from testbed.cli import COREAD
from testbed.dcmtk import storescu
from testbed.ports import free_port

WITHOUT_MONITOR = ("receiver", "scheduler", "worker", "deliverer")
SENT_OR_NEVER = ("delivered", "failed", "cancelled")


def eventually(check, timeout=240, what=""):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what}"
        time.sleep(0.1)
    return value


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value)


class Service:
    """`tables` are the configuration's, such as `work={"workers": 2}`.

    `only=()` runs every part, the monitor too.
    """

    def __init__(self, folder, *, send_to=None, only=WITHOUT_MONITOR, env=None, **tables):
        folder.mkdir(parents=True, exist_ok=True)
        values = {
            "data_dir": folder / "data",
            "destinations": [{"name": "pacs", "address": send_to}] if send_to else [],
            "receive": {"port": free_port(), "min_free_mb": 1},
            "monitor": {"port": free_port()},
            "routing": {"settle_s": 0.5, "first_poll_s": 0.3, "default_rules": env is None},
            "work": {"workers": 1},
        }
        for name, table in tables.items():
            values[name] = values.get(name, {}) | table if isinstance(table, dict) else table
        self.config = folder / "coread.toml"
        self.config.write_text("".join(f"{k} = {as_toml(v)}\n" for k, v in values.items()))
        self.log_path = folder / "service.log"
        # The other tables may name pipelines that only the service's environment has.
        ours = ("data_dir", "ledger_url", "destinations", "receive", "monitor", "routing")
        self.settings = Settings(**{name: values[name] for name in ours if name in values})
        self.ledger = Ledger(self.settings)
        self.port, self.http_port = self.settings.receive.port, self.settings.monitor.port
        self._arguments = [word for role in only for word in ("--only", role)]
        self.environment = os.environ | (env or {})
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def start(self):
        starts = self.log.count("coread is ready")
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*COREAD, "serve", "--config", self.config, *self._arguments],
                stdout=log,
                stderr=log,
                env=self.environment,
                start_new_session=True,
            )

        def ready():
            assert self.process.poll() is None, self.log
            return self.log.count("coread is ready") > starts

        eventually(ready, what=lambda: self.log)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """SIGKILL to every process, as in a crash."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.ledger.engine.dispose()

    def push(self, *paths, to="COREAD", sender="SCANNER"):
        storescu(self.port, *paths, called=to, calling=sender)

    def rows(self, table, **where):
        with self.ledger.read() as tx:
            return tx.scalars(select(table).filter_by(**where)).all()

    def finished_job(self, pipeline, **where):
        """Wait for a current job of the pipeline to end."""

        def finished():
            jobs = self.rows(JobRow, pipeline=pipeline, is_current=True, **where)
            return next((job for job in jobs if job.state not in UNFINISHED), None)

        return eventually(finished, what=self.account)

    def study(self, uid):
        return eventually(lambda: self.rows(StudyRow, uid=uid))[0]

    def settled(self, uid):
        """Wait until all that was pushed is routed, analysed and sent; give the current jobs."""

        def quiet():
            if unrecorded_files(Spool(self.settings.spool_dir)):
                return False
            with self.ledger.read() as tx:
                study = tx.scalar(select(StudyRow).filter_by(uid=uid))
                if study is None or study.route_at is not None:
                    return False
                busy = select(JobRow.id).filter_by(study_id=study.id)
                unsent = (
                    busy.join(ResultRow)
                    .join(DeliveryRow)
                    .where(DeliveryRow.state.not_in(SENT_OR_NEVER))
                )
                return not (
                    tx.scalar(busy.where(JobRow.state.in_(UNFINISHED))) or tx.scalar(unsent)
                )

        eventually(quiet, what=self.account)
        return self.rows(JobRow, study_id=self.study(uid).id, is_current=True)

    def waiting(self, uid):
        study_id = self.study(uid).id
        waiting = eventually(lambda: self.rows(JobRow, study_id=study_id, state="waiting"))
        return waiting[0]

    def command(self, command, *arguments, **options):
        with self.ledger.write() as tx:
            command(tx, "admin", *arguments, **options)

    def findings(self, job):
        return self.rows(FindingsRow, job_id=job.id)[0].entry

    def account(self):
        jobs = [(job.id, job.pipeline, job.state, job.reason) for job in self.rows(JobRow)]
        return f"{jobs[-20:]}\n{self.log[-4000:]}"


class Redis:
    """Debian's redis-server with nothing kept on disk."""

    def __init__(self, host="127.0.0.1"):
        self.host, self.port = host, free_port()
        self.url = f"redis://{host}:{self.port}/0"

    def start(self):
        words = ["redis-server", "--bind", self.host, "--port", str(self.port), "--save", ""]
        words += ["--protected-mode", "no"]
        self.process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        eventually(lambda: _listens(self.host, self.port))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def broker(kind):
    """The `[work]` settings for `redis` or `embedded`."""
    if kind == "embedded":
        yield {}
        return
    with Redis() as redis:
        yield {"broker_url": redis.url}


def _listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
