"""A job that crashes, hangs or eats memory is set aside, says why, and stops no other."""

import psutil
import pytest

from node.ledger import commands
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.operations import HeartbeatRow, Pausable
from testbed.cli import coread
from testbed.recorder import Recorder
from testbed.service import Redis, Service, broker, eventually
from tests.support.toy import Case


def pushed(service, folder, description, **visit):
    case = Case(folder / description, description=description, **visit)
    service.push(case.images, case.outline(), to="COREAD_UNRULY")
    return case


def test_each_kind_of_failure_is_named_and_answered(tmp_path, toys):
    causes = {
        "raise": "KeyError",
        "die": "worker died",
        "hang": "time limit",
        "eat memory": "limit of 6000 MB",
    }
    work = {"pipelines": ["unruly"], "workers": 2, "attempts": 2, "time_limit_s": 20}
    with (
        Recorder() as pacs,
        Service(tmp_path / "service", send_to=pacs.address, env=toys, work=work) as service,
    ):
        cases = {
            name: pushed(service, tmp_path, name, patient_name="Secret^Name")
            for name in (*causes, "behave")
        }
        jobs = {name: service.settled(case.uid)[0] for name, case in cases.items()}
    assert jobs["behave"].state == "done"
    for name, cause in causes.items():
        assert jobs[name].state == "failed"
        assert cause in jobs[name].reason
        answers = [one.dataset for one in pacs.received]
        assert any(
            one.StudyInstanceUID == cases[name].uid and "The analysis failed" in one.to_json()
            for one in answers
        )
    assert "Secret" not in service.log


def test_a_hang_that_holds_the_interpreter_is_stopped_too(tmp_path, toys):
    work = {"pipelines": ["unruly"], "attempts": 1, "time_limit_s": 4, "lease_s": 4}
    with Service(tmp_path / "service", env=toys, work=work) as service:
        (job,) = service.settled(pushed(service, tmp_path, "hang in native code").uid)
    assert job.state == "failed"


@pytest.mark.parametrize("kind", ["embedded", "redis"])
def test_an_urgent_study_overtakes_the_queue(tmp_path, toys, kind):
    folder = tmp_path / "service"
    with broker(kind) as work:
        options = {"env": toys, "work": work | {"pipelines": ["unruly"]}}
        with Service(folder, only=("receiver", "scheduler"), **options) as front:
            cases = [pushed(front, tmp_path / str(n), "fine", patient_id=f"P{n}") for n in range(4)]
            eventually(lambda: sum(bool(job.published_at) for job in front.rows(JobRow)) == 4)
            last = max(front.rows(JobRow), key=lambda job: job.id)
            front.command(commands.raise_priority, last.id)
            eventually(lambda: front.rows(JobRow, id=last.id)[0].published_at > last.published_at)
            data = front.settings.data_dir
            with Service(tmp_path / "worker", only=("worker",), data_dir=data, **options):
                jobs = [front.settled(case.uid)[0] for case in cases]
    assert min(jobs, key=lambda job: job.started_at).id == last.id
    assert [job.attempts for job in jobs] == [1] * 4


def test_a_stop_leaves_no_process_and_a_restart_takes_up_the_work(tmp_path, toys):
    with Service(tmp_path / "service", env=toys, work={"pipelines": ["unruly"]}) as service:
        second = coread("serve", "--config", service.config, check=False, env=service.environment)
        assert second.returncode == 1
        assert str(service.port) in second.stderr
        service.command(commands.set_paused, Pausable.PIPELINE, "unruly", paused=True)
        case = pushed(service, tmp_path, "fine")
        eventually(lambda: service.rows(JobRow, state="queued"))
        children = psutil.Process(service.process.pid).children(recursive=True)
        assert service.stop() == 0
        assert not any(child.is_running() for child in children)
        assert service.rows(HeartbeatRow) == []
        service.command(commands.set_paused, Pausable.PIPELINE, "unruly", paused=False)
        assert service.start().settled(case.uid)[0].state == "done"
        files = [path for path in service.settings.data_dir.rglob("*") if path.is_file()]
        assert all(path.stat().st_mode & 0o077 == 0 for path in files)


def test_the_same_worker_goes_on_after_redis_restarts_empty(tmp_path, toys):
    with Redis() as redis:
        work = {"pipelines": ["unruly"], "broker_url": redis.url}
        with Service(tmp_path / "service", env=toys, work=work) as service:
            assert service.settled(pushed(service, tmp_path, "before").uid)[0].state == "done"
            redis.kill()
            case = pushed(service, tmp_path, "during")
            eventually(lambda: any(row.last_error for row in service.rows(HeartbeatRow)))
            redis.start()
            assert service.settled(case.uid)[0].state == "done"
    assert "restarting" not in service.log
