"""The monitor as hospitals run it: on PostgreSQL, under its own TLS or behind nginx."""

import re
import ssl
from contextlib import ExitStack, closing

import httpx
import pytest
from sqlalchemy import text

from node.admin import accounts
from node.ledger.deliveries.audit import claim_lines, end_lines
from node.ledger.schema.monitor import Access
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from testbed.ports import free_port
from testbed.service import eventually
from tests.support.certificates import self_signed
from tests.support.monitor import PASSWORD, Monitor, monitoring, stow
from tests.support.objects import series, written
from tests.support.parts import new_ledger, rows
from tests.support.postgres import postgres
from tests.support.servers import PROXY_ADDRESS, nginx

BROWSER_ADDRESS = "127.0.0.3"
PAGES = "/ /studies /jobs /worklist /review /intake /models /setup /access /audit /api/audit.csv"


@pytest.fixture(scope="module")
def ledger_url():
    with postgres() as url:
        yield url


@pytest.fixture(params=["tls", "nginx"])
def front(request, tmp_path, ledger_url):
    """The monitor as seen from outside, by a client that checks its certificate."""
    tls, is_proxied = self_signed(tmp_path, "front"), request.param == "nginx"
    table = {"proxies": [PROXY_ADDRESS]} if is_proxied else {"tls": tls}
    with ExitStack() as stack:
        monitor = stack.enter_context(monitoring(tmp_path, monitor=table, ledger_url=ledger_url))
        url = monitor.url
        if is_proxied:
            stack.enter_context(nginx(tmp_path, port := free_port(), tls, monitor.url))
            url = f"https://127.0.0.1:{port}"
        trust = ssl.create_default_context(cafile=tls["certificate"])
        transport = httpx.HTTPTransport(verify=trust, local_address=BROWSER_ADDRESS)
        stack.enter_context(closing(transport))
        outside = Monitor(monitor.ledger, base_url=url, transport=transport)
        outside.url, outside.kind = url, request.param
        yield outside


def test_a_study_is_sent_seen_and_erased(front, tmp_path):
    ledger, name = front.ledger, f"ann-{front.kind}"
    accounts.add_user(ledger, "test", name, Access.ADMIN, PASSWORD)
    web = front.client(headers={"Origin": front.url, "X-Forwarded-For": "192.0.2.1"})
    assert web.get("/jobs?view=failed").headers["Location"] == "/login?next=%2Fjobs%3Fview%3Dfailed"
    answer = web.post("/login", data={"name": name, "password": PASSWORD})
    assert "secure" in answer.headers["Set-Cookie"].lower()
    (login,) = rows(ledger, EventRow, actor=name)
    assert login.detail == f"from {BROWSER_ADDRESS}"  # not the proxy, nor what the client claims
    assert web.get("/studies/").headers["Location"] == f"{front.url}/studies"

    files = list(written(tmp_path / "in", series(3)).iterdir())
    assert stow(front.with_token(Access.SENDER, front.kind), files).status_code == 200
    (study,) = eventually(lambda: rows(ledger, StudyRow, instance_count=3))
    for path in (*PAGES.split(), "/metrics"):
        assert web.get(path).status_code == 200, path
    page = web.get(f"/studies/{study.id}").text
    assert study.patient_id in page

    erase = {"ids": [study.id], "confirm": study.patient_id}
    assert web.post("/api/studies/erase", json=erase).status_code == 403
    web.headers["X-CSRF-Token"] = re.search(r'csrf-token" content="(\w+)', page)[1]
    elsewhere = {"Origin": "https://elsewhere.example"}
    assert web.post("/api/studies/erase", json=erase, headers=elsewhere).status_code == 403
    assert web.post("/api/studies/erase", json=erase).status_code == 200
    trail = web.get("/api/audit", params={"study": study.id, "actor": name.upper()}).json()
    assert {"viewed", "patient erased"} <= {line["action"] for line in trail}
    assert web.post("/api/logout").status_code == 200
    assert web.get("/api/jobs").status_code == 401


def test_two_monitors_share_a_login_and_outlast_cut_connections(tmp_path, ledger_url):
    with (
        monitoring(tmp_path / "one", ledger_url=ledger_url) as one,
        monitoring(tmp_path / "two", ledger_url=ledger_url) as two,
    ):
        web = one.logged_in("bob")
        (cookie,) = web.cookies.values()
        there = two.client(cookies={f"coread_{two.settings.monitor.port}": cookie})
        assert there.get("/api/jobs").status_code == 200
        idle = "state = 'idle' AND datname = current_database()"
        with one.ledger.read() as tx:
            cut = text(
                f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {idle}"
            )
            assert any(tx.scalars(cut).all())
        assert there.get("/api/jobs").status_code == 200
        assert web.post("/api/logout").status_code == 200
        assert there.get("/api/jobs").status_code == 401


def test_an_audit_line_that_commits_late_is_still_forwarded(tmp_path, ledger_url):
    ledger = new_ledger(tmp_path, ledger_url=ledger_url)

    def forwarded():
        end_lines(ledger, lines := claim_lines(ledger, 600), sent=True)
        return [line.action for line in lines]

    forwarded()
    with ledger.write() as slow:
        slow.note("first", actor="ann")
        slow.flush()
        ledger.note("second", actor="bob")
        assert forwarded() == ["second"]
    assert (forwarded(), forwarded()) == (["first"], [])
    ledger.engine.dispose()
