"""Each part in a process of its own, sharing only Redis, PostgreSQL and the spool."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from sqlalchemy import text

from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import JobRow, ResultRow
from testbed.recorder import Recorder
from testbed.service import Redis, Service, eventually
from tests.support.hosts import HUB_ADDRESS, Network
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


def test_a_host_is_cut_off_while_it_analyses_and_delivers_and_returns(tmp_path, toys):
    sending, later = (Case(tmp_path / name, name) for name in ("SENDING", "LATER"))
    running, gate = Case(tmp_path / "RUNNING", description="wait at the gate"), tmp_path / "gate"
    with ExitStack() as stack:
        network = stack.enter_context(Network())
        stack.enter_context(network.hub.inside())
        url, redis, pacs = map(
            stack.enter_context,
            (postgres(HUB_ADDRESS), Redis(HUB_ADDRESS), Recorder(host=HUB_ADDRESS)),
        )

        def start(name, *roles):
            service = Service(
                tmp_path / name,
                only=roles,
                env=toys | {"TOY_GATE": str(gate)},
                destinations=[{"name": "pacs", "address": pacs.address, "timeout_s": 600}],
                data_dir=tmp_path / "data",
                ledger_url=url,
                work={"broker_url": redis.url, "pipelines": ["unruly"], "lease_s": 8},
            )
            with (host := network.add(name)).inside():
                return host, stack.enter_context(service)

        def push(case):
            with office_host.inside():
                office.push(*case.files, case.outline(), to="COREAD_UNRULY")

        def waits_for_a_lock(host):
            waiting = "SELECT host(client_addr) FROM pg_stat_activity WHERE wait_event_type='Lock'"
            with office.ledger.read() as tx:
                return host.address in tx.scalars(text(waiting)).all()

        office_host, office = start("office", "receiver", "scheduler")
        lost_host, lost = start("lost", "worker", "deliverer")
        pacs.stall()
        push(sending)
        eventually(lambda: pacs.offered, what=lost.account)
        push(running)
        study_id = office.study(running.uid).id
        eventually(lambda: office.rows(JobRow, study_id=study_id, state="running"))
        _, spare = start("spare", "worker", "deliverer")

        # The worst moment: the worker is granted the study's lock just after it has gone.
        with office.ledger.write() as tx:
            tx.lock_study(study_id)
            gate.touch()
            eventually(lambda: waits_for_a_lock(lost_host), what=lost.account)
            network.cut_off(lost_host)
        pacs.resume()
        for case in (sending, running):
            assert [job.state for job in office.settled(case.uid)] == ["done"]
        spare.kill()
        # The outage outlasts the job, and the 10 s that the worker then waits for Redis.
        eventually(lambda: "raised unexpected" in lost.log, what=lost.account)
        time.sleep(11)

        network.reconnect(lost_host)
        push(later)
        assert [job.state for job in office.settled(later.uid)] == ["done"]
        assert (lost.log.count(") done"), spare.log.count(") done")) == (2, 1)
        results = office.rows(ResultRow)
        assert len({(one.job_id, one.kind) for one in results}) == len(results)
        assert len({one.job_id for one in results}) == len(office.rows(JobRow)) == 3
        assert [row.state for row in office.rows(DeliveryRow)] == ["delivered"] * len(results)
    # Only the object whose answer was lost comes again, and it is the same to the byte.
    unanswered, *answered = pacs.received
    assert sorted(one.sop_uid for one in answered) == sorted(one.sop_uid for one in results)
    assert unanswered in answered
