"""The scheduler, a worker and the deliverer, taking turns in one thread on an injected clock."""

import math
import threading
import time

from node.config import Settings
from node.deliver.service import sender_for
from node.ledger.database import open_ledger
from node.runtime import scheduler
from node.work.job import run_job
from testbed.ports import free_port

_MAX_TURNS, _DAY_S = 30, 86_400


class SteppedService:
    """Every setting that is not given has its default."""

    def __init__(self, folder, monkeypatch, **tables):
        self.now, self._queue, self._started = time.time(), [], []
        receive = {"port": free_port(), "min_free_mb": 1}
        self.settings = Settings(data_dir=folder, receive=receive, **tables)
        self.ledger = open_ledger(self.settings, clock=lambda: self.now)
        monkeypatch.setattr(scheduler, "Broker", lambda _: self)
        monkeypatch.setattr(scheduler, "_Lane", lambda *_: self)
        self._scheduler, self.busy = scheduler.Scheduler(self.ledger), set()
        self._couriers = [
            sender_for(self.ledger, to, threading.Event()) for to in self.settings.destinations
        ]
        self.after_delivery = lambda: None

    def publish(self, job_id, pipeline, *, urgent):
        """As the broker."""
        self._queue.append(job_id)

    def depths(self, pipelines):
        return dict.fromkeys(pipelines, len(self._queue))

    def start(self, key, task):
        """As one of the scheduler's lanes."""
        self._started.append(key)
        task()

    def schedule(self):
        """One look by the scheduler; whether it found anything due."""
        self._started.clear()
        self._scheduler._start_due()
        return bool(self._started)

    def work(self):
        queue, self._queue = self._queue, []
        for job_id in queue:
            run_job(self.ledger, job_id, "worker")
        return bool(queue)

    def deliver(self):
        if sent := any([courier.deliver_due() for courier in self._couriers]):  # noqa: C419
            self.after_delivery()
        return sent

    def run_for(self, *pauses_s):
        """After each pause, do all that is due."""
        for pause_s in pauses_s:
            self.now += pause_s
            self._scheduler._sweep_at = 0.0  # these two go by the monotonic clock
            self._scheduler._retention_at = 0.0 if pause_s >= _DAY_S else math.inf
            for _ in range(_MAX_TURNS):
                if not (self.schedule() | self.work() | self.deliver()):
                    break
            else:
                raise AssertionError(f"The service never rests: {self._started}")
