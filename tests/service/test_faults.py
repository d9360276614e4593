"""The seeded fault run. `FAULT_STUDIES=200` gives the long form, and `FAULT_SEED` another seed."""

import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest
from pydicom import dcmread
from redis import Redis as RedisClient

from node.ledger import commands
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.operations import HeartbeatRow, Pausable
from node.ledger.schema.studies import InstanceRow
from pipelines.imaging.reading import read_studies
from pipelines.registry import load_pipeline
from testbed.dcmtk import storescu
from testbed.recorder import Recorder
from testbed.service import Redis, Service, eventually
from tests.support.toy import Case

STUDIES = int(os.environ.get("FAULT_STUDIES", "16"))
SEED = int(os.environ.get("FAULT_SEED", "1"))


class Saboteur:
    def __init__(self, service, pacs, redis):
        self.service, self.pacs, self.redis = service, pacs, redis
        self.random, self.done, self.counts = random.Random(SEED), threading.Event(), Counter()

    def run(self):
        """Goes through every kind of fault at least once, and on until the senders have done."""
        faults = [self.kill_receiver, self.kill_workers, self.kill_scheduler, self.kill_deliverer]
        faults += [self.kill_service, self.pacs_down, self.pacs_refuses, self.pacs_stalls]
        faults += [self.restart_redis, self.empty_redis] if self.redis else []
        while True:
            for fault in self.random.sample(faults, len(faults)):
                time.sleep(self.random.uniform(0.3, 1.5))
                fault()
                self.counts[fault.__name__] += 1
            if self.done.is_set():
                return

    def _kill(self, role):
        for row in self.service.rows(HeartbeatRow, role=role):
            pid = int(row.holder.rpartition(":")[2])
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == self.service.process.pid:  # not a stale row's reused pid
                    os.kill(pid, signal.SIGKILL)

    def kill_receiver(self):
        self._kill("receiver")

    def kill_workers(self):
        self._kill("worker")

    def kill_scheduler(self):
        self._kill("scheduler")

    def kill_deliverer(self):
        self._kill("deliverer")

    def kill_service(self):
        self.service.kill()
        self.service.start()

    def pacs_down(self):
        self.pacs.stop()
        time.sleep(1)
        self.pacs.start()

    def pacs_refuses(self):
        self.pacs.status = 0xA700
        time.sleep(1)
        self.pacs.status = 0

    def pacs_stalls(self):
        self.pacs.stall()
        time.sleep(2.5)
        self.pacs.resume()

    def restart_redis(self):
        self.redis.kill()
        time.sleep(0.5)
        self.redis.start()

    def empty_redis(self):
        with RedisClient(port=self.redis.port) as client:
            client.flushall()


def send_until_acknowledged(service, files, called):
    options = ["-v", "--propose-jpeg8"]  # skin tiles are JPEG
    while files:
        log = storescu(service.port, *files, called=called, options=options, check=False)
        files = files[log.stdout.count("Received Store Response (Success)") :]
        time.sleep(0.3 if files else 0)


def send_as_a_pacs_would(service, case, number):
    """Each file goes until it is acknowledged, and only by chance again after that."""
    chance = random.Random(f"{SEED} {number}")
    files = [*case.files, case.outline()]
    chance.shuffle(files)
    late = chance.choice([0, 0, 1, 3])
    for batch, pause_s in ((files[late:], 1.5 * late), (files[:late], 0.2)):
        send_until_acknowledged(service, batch, "COREAD_UNRULY")
        time.sleep(pause_s)
    if chance.random() < 0.3:
        storescu(service.port, *chance.sample(files, 4), called="COREAD_UNRULY", check=False)
    time.sleep(chance.uniform(0, 3))
    return files


def each_input_has_one_result(jobs):
    keys = [job.key for job in jobs if job.release]
    return len(keys) == len(set(keys))


def assert_one_content_for_each_uid(service, pacs):
    contents = defaultdict(set)
    for offer in pacs.offered:
        contents[offer.sop_uid].add(offer.content)
    assert all(len(versions) == 1 for versions in contents.values())
    assert set(contents) <= {row.sop_uid for row in service.rows(ResultRow)}


def assert_kept(service, study_id, files):
    rows = service.rows(InstanceRow, study_id=study_id)
    kept = {row.sop_uid: service.settings.spool_dir / row.path for row in rows}
    assert all(dcmread(kept[one.SOPInstanceUID]) == one for one in map(dcmread, files))


@pytest.mark.timeout(400 + 5 * STUDIES)
@pytest.mark.parametrize("kind", ["embedded", "redis"])
def test_no_study_is_lost_and_no_result_doubled(tmp_path, toys, kind):
    cases = [Case(tmp_path / str(n), f"FAULT-{n}", description="dawdle") for n in range(STUDIES)]
    with Recorder() as pacs, Redis() if kind == "redis" else nullcontext() as redis:
        # More attempts than there are kills, so that no job has an excuse to fail.
        work = {"pipelines": ["unruly"], "workers": 2, "lease_s": 6, "attempts": 100}
        work |= {"broker_url": redis.url} if redis else {}
        to = {"name": "pacs", "address": pacs.address, "timeout_s": 2, "longest_retry_s": 1}
        with Service(tmp_path / "service", env=toys, work=work, destinations=[to]) as service:
            saboteur = Saboteur(service, pacs, redis)
            with ThreadPoolExecutor(5) as pool:
                sabotage = pool.submit(saboteur.run)
                try:
                    numbers = range(STUDIES)
                    sent = list(pool.map(send_as_a_pacs_would, [service] * STUDIES, cases, numbers))
                finally:
                    saboteur.done.set()
                sabotage.result()
            current = [service.settled(case.uid) for case in cases]

    assert_one_content_for_each_uid(service, pacs)
    accepted = {one.sop_uid for one in pacs.received}
    for case, files, (job,) in zip(cases, sent, current, strict=True):
        assert_kept(service, job.study_id, files)
        assert job.state == "done", job.reason
        jobs = service.rows(JobRow, study_id=job.study_id)
        assert [one.id for one in jobs if one.release == "released"] == [job.id]
        assert each_input_has_one_result(jobs)
        results = service.rows(ResultRow, job_id=job.id)
        assert {row.sop_uid for row in results if row.kind != "rejection-note"} <= accepted
        volume_ml = service.findings(job)["regions"][0]["measurements"]["volume_ml"]
        assert volume_ml == pytest.approx(case.mask().volume_ml, rel=0.02)
    assert "FAULT-" not in service.log
    states = Counter(job.state.value for (job,) in current)
    replaced = len(service.rows(JobRow, release="replaced"))
    print(f"{kind}: {dict(states)}, {replaced} replaced after late images, {dict(saboteur.counts)}")


@pytest.mark.timeout(900)
def test_each_real_pipeline_is_killed_as_it_runs_and_answers_once(tmp_path):
    names, studies = ("alt", "habitat", "cno", "liver", "skin"), {}
    for name in names:
        (tmp_path / name).mkdir()
        load_pipeline(name).write_phantom(tmp_path / name, 3)
        studies[name] = read_studies([tmp_path / name])
    tables = {"work": {"lease_s": 6}, "routing": {"default_rules": False, "settle_s": 2}}
    with Recorder() as pacs:
        to = {"name": "pacs", "address": pacs.address}
        with Service(tmp_path / "service", destinations=[to], **tables) as service:
            for name in names:
                service.command(commands.set_paused, Pausable.PIPELINE, name, paused=True)
            for name, (*priors, latest) in studies.items():
                for study in (*priors, latest):
                    called = f"COREAD_{name.upper()}" if study is latest else "COREAD"
                    files = [instance.path for instance in study.instances]
                    send_until_acknowledged(service, files, called)
            for name in names:
                eventually(lambda n=name: service.rows(JobRow, pipeline=n, state="queued"))
                service.command(commands.set_paused, Pausable.PIPELINE, name, paused=False)
                while not (running := service.rows(JobRow, pipeline=name, state="running")):
                    assert not service.rows(JobRow, pipeline=name, state="done"), "it was missed"
                    time.sleep(0.01)
                if name == names[-1]:
                    service.kill()
                    service.start()
                else:
                    os.kill(int(running[0].holder.rpartition(":")[2]), signal.SIGKILL)
            current = {name: service.settled(studies[name][-1].uid) for name in names}

    assert_one_content_for_each_uid(service, pacs)
    reports = [one.dataset for one in pacs.received if one.dataset.Modality == "SR"]
    for name, (job,) in current.items():
        *priors, latest = studies[name]
        assert (job.state, job.release, job.attempts > 1) == ("done", "released", True), name
        assert service.findings(job)["regions"]
        assert service.findings(job)["prior_study_uid"] == (priors[-1].uid if priors else None)
        assert len({r.SOPInstanceUID for r in reports if r.StudyInstanceUID == latest.uid}) == 1
        assert_kept(service, job.study_id, [instance.path for instance in latest.instances])
