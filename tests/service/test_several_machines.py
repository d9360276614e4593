"""Each part in a process of its own, sharing only Redis, PostgreSQL and the spool."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from node.ledger.schema.jobs import JobRow
from testbed.recorder import Recorder
from testbed.service import Redis, Service
from tests.support.postgres import postgres
from tests.support.toy import Case


def test_two_receivers_two_schedulers_and_two_workers(tmp_path, toys):
    cases = [Case(tmp_path / str(n), f"SHARED-{n}") for n in range(8)]
    with postgres() as url, Redis() as redis, Recorder() as pacs, ExitStack() as stack:

        def part(name, *roles, pipelines=()):
            return Service(
                tmp_path / name,
                only=roles,
                env=toys,
                send_to=pacs.address,
                data_dir=tmp_path / "data",
                ledger_url=url,
                routing={"settle_s": 2},
                work={"broker_url": redis.url, "pipelines": list(pipelines)},
            )

        parts = [
            part("east", "receiver"),
            part("west", "receiver"),
            part("office", "scheduler", "deliverer"),
            part("spare", "scheduler", "deliverer"),
            part("first", "worker", pipelines=["volume"]),
            part("second", "worker", pipelines=["volume", "unruly"]),
        ]
        east, west, _, _, first, second = parts
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(stack.enter_context, parts))
            halves = [(east, [*case.files[:4], case.outline()]) for case in cases]
            halves += [(west, case.files[4:]) for case in cases]
            halves = [half for pair in zip(halves[:8], halves[8:], strict=True) for half in pair]
            list(pool.map(lambda half: half[0].push(*half[1], to="COREAD_VOLUME"), halves))
        for case in cases:
            assert [job.state for job in east.settled(case.uid)] == ["done"]
            assert east.study(case.uid).instance_count == 9
        west.push(cases[0].files[0], to="COREAD_UNRULY")
        assert [job.state for job in east.settled(cases[0].uid)] == ["done", "done"]
        assert "(unruly) done" in second.log
        assert "(unruly)" not in first.log
        finished = len(east.rows(JobRow, state="done"))
        assert (first.log + second.log).count(") done") == finished
    assert len({one.sop_uid for one in pacs.received}) == len(pacs.received)
