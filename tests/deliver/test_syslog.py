"""The audit trail's copy, against rsyslog over TLS."""

import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from node.admin.alerts import read_overview
from node.admin.checks import run_checks
from node.config.tls import ServerTls
from node.deliver.audit import AuditForwarder
from node.ledger.deliveries.audit import claim_lines
from node.ledger.schema.operations import EventRow
from node.ledger.studies.retention import apply_retention
from testbed.service import eventually
from tests.support.certificates import self_signed
from tests.support.monitor import MARKUP, monitoring
from tests.support.parts import delivering, new_ledger, rows
from tests.support.servers import Rsyslog


@pytest.fixture
def siem(tmp_path):
    return Rsyslog(tmp_path)


def forward_once(ledger):
    (no_pause := threading.Event()).set()
    return AuditForwarder(ledger, ledger.settings.syslog, no_pause).forward_due()


def unsent(ledger):
    return [
        line.id for line in rows(ledger, EventRow) if line.actor and line.forward_at is not None
    ]


def test_the_monitor_works_through_an_outage_and_every_line_follows(tmp_path, siem, caplog):
    with monitoring(tmp_path, syslog=siem.settings) as monitor, delivering(monitor.ledger):
        ledger, web = monitor.ledger, monitor.with_token()
        with siem.running():
            eventually(lambda: siem.lines() and not unsent(ledger))
        for number in range(5):
            assert web.post("/api/tokens", json={"name": f"script{number}"}).status_code == 200
        ledger.note("images removed", "not a line of the audit trail")
        eventually(lambda: "waits for syslog" in caplog.text)
        assert len(unsent(ledger)) == 5
        trail = [
            (x["id"], x["actor"], x["action"], x["detail"]) for x in web.get("/api/audit").json()
        ]
        with siem.running():
            eventually(lambda: not unsent(ledger) and len(siem.lines()) >= len(trail))
    assert [(x["id"], x["who"], x["action"], x["detail"]) for x in siem.lines()] == trail[::-1]


def test_long_and_odd_details_arrive_whole_and_forge_no_line(tmp_path, siem):
    ledger = new_ledger(tmp_path, syslog=siem.settings)
    details = ["", f"Müller\n12 <13>1 {MARKUP}", ", ".join(map(str, range(3000))), "🩻" * 2000]
    for detail in details:
        ledger.note("withdrawn", detail, actor="sso:zoë")
    with siem.running():
        assert forward_once(ledger)
        assert not forward_once(ledger)

        def joined():
            lines = sorted(siem.lines(), key=lambda line: (line["id"], line["part"]))
            return ["".join(x["detail"] for x in lines if x["id"] == n) for n in (1, 2, 3, 4)]

        eventually(lambda: joined() == details, what=siem.lines)
    assert {line["who"] for line in siem.lines()} == {"sso:zoë"}


def test_lines_stay_until_a_receiver_has_really_read_them(tmp_path, siem):
    ledger = new_ledger(tmp_path, syslog=siem.settings)
    ledger.note("logged in", actor="ann")

    def doctor(**changes):
        syslog = ledger.settings.syslog.model_validate(siem.settings | changes)
        return run_checks(ledger.settings.model_copy(update={"syslog": syslog}))[-1]

    assert "cannot be reached" in doctor().detail
    with siem.running() as process:
        stranger = siem.settings["tls"] | self_signed(tmp_path, "stranger")
        # TLS 1.3 refuses a client only once the client has finished its handshake.
        assert forward_once(new_ledger(tmp_path, syslog=siem.settings | {"tls": stranger}))
        assert doctor(tls=stranger).grade == "failed"
        assert (doctor().what, doctor().grade) == ("Syslog", "ok")
        assert "not trusted" in doctor(tls={}).detail
        process.send_signal(signal.SIGSTOP)
        assert forward_once(new_ledger(tmp_path, syslog=siem.settings | {"timeout_s": 0.2}))
        process.send_signal(signal.SIGCONT)
        assert (unsent(ledger), siem.lines()) == ([1], [])

        assert claim_lines(ledger, lease_s=600)  # by a deliverer that then dies
        assert not forward_once(ledger)
        ledger.clock = lambda: time.time() + 1000
        with ledger.read() as tx:
            alerts = read_overview(tx, ledger.settings).attention
        assert any("copy to syslog is" in alert.text for alert in alerts)
        assert forward_once(ledger)
        assert eventually(siem.lines)[0]["who"] == "ann"


@pytest.mark.parametrize("hangs_up_first", [False, True])
def test_a_receiver_that_dies_or_hangs_up_has_not_got_the_lines(
    tmp_path, monkeypatch, hangs_up_first
):
    monkeypatch.setattr("node.net.syslog._OBJECTION_S", 120 if hangs_up_first else 0.01)
    tls = self_signed(tmp_path, "dying")

    def leave(listener):
        with ServerTls(**tls).context().wrap_socket(listener.accept()[0], server_side=True) as peer:
            peer.recv(9999)
            if not hangs_up_first:
                select.select([peer], [], [], 120)  # it leaves bytes unread, so it resets

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        port = listener.getsockname()[1]
        syslog = {"host": "127.0.0.1", "port": port, "tls": {"trusted": tls["certificate"]}}
        ledger = new_ledger(tmp_path, syslog=syslog)
        ledger.note("logged in", actor="ann")
        died = pool.submit(leave, listener)
        assert forward_once(ledger)
        died.result()
    assert unsent(ledger) == [1]


def test_retention_spares_unsent_lines_only_where_syslog_is_set(tmp_path, siem):
    keep = {"retention": {"records_days": 1e-9}}
    ledger = new_ledger(tmp_path, syslog=siem.settings, **keep)
    ledger.note("logged in", actor="ann")
    ledger.note("refused")
    apply_retention(ledger)
    assert [line.actor for line in rows(ledger, EventRow)] == ["ann"]
    apply_retention(new_ledger(tmp_path, **keep))
    assert not rows(ledger, EventRow)
