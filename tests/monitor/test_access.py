import csv
import io
import re
import socket
import ssl
import threading
import time

import httpx
import pytest
from fastapi.testclient import TestClient

from node.admin import accounts
from node.config import load_settings
from node.ledger.schema.monitor import Access, UserRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import OriginRow
from node.monitor import service, throttle
from node.monitor.app import create_app
from node.monitor.context import Shared
from node.receive.uploads import Uploads
from pipelines.errors import InputError
from testbed.history import fill_history
from testbed.service import eventually
from tests.support.certificates import self_signed
from tests.support.monitor import PASSWORD, monitoring, stow
from tests.support.objects import series, written
from tests.support.parts import new_ledger, rows

PAGES = ("/", "/studies", "/jobs", "/studies/1", "/review", "/models", "/intake", "/setup")
ADMIN_PAGES = ("/access", "/audit", "/setup/checks", "/studies/1/mark", "/studies/1/erase")


def test_every_operation_needs_a_principal_and_only_admins_act(monitor):
    stranger, viewer = monitor.client(), monitor.with_token(Access.VIEWER)
    narrow = [monitor.with_token(Access.METRICS), monitor.with_token(Access.SENDER)]
    schema = viewer.get("/api/openapi.json").json()
    operations = [(verb, path) for path, verbs in schema["paths"].items() for verb in verbs]
    assert len(operations) > 35
    for verb, path in operations:
        path = re.sub(r"\{\w+\}", "1", path)
        assert stranger.request(verb, path).status_code == 401, path
        assert {web.request(verb, path).status_code for web in narrow} == {403}, path
        if verb == "post" and path not in ("/api/logout", "/api/password"):
            assert viewer.post(path, json={}).status_code == 403, path
    for path in (*PAGES, *ADMIN_PAGES, "/reference", "/no-such-page"):
        assert stranger.get(path).headers["Location"].startswith("/login?next="), path
    for path in (*ADMIN_PAGES, "/api/audit", "/api/configuration", "/api/models/alt/cases.zip"):
        assert viewer.get(path).status_code == 403, path
    assert stranger.get("/healthz").json() == {"status": "ok"}
    assert stranger.get("/metrics").status_code == 401
    assert stranger.get("/api/openapi.json").status_code == 401
    assert "coread_broker_up 0.0" in narrow[0].get("/metrics").text
    assert "default-src 'none'" in stranger.get("/login").headers["Content-Security-Policy"]
    assert viewer.get("/studies").headers["Cache-Control"] == "no-store"


def test_first_password_is_private_and_gone_once_changed(monitor):
    path = accounts.first_password_path(monitor.settings)
    first, web, other = path.read_text().strip(), monitor.client(), monitor.client()
    assert path.stat().st_mode & 0o077 == 0
    for client in (web, other):
        answer = client.post("/login", data={"name": " Admin", "password": first})
        assert "httponly" in answer.headers["Set-Cookie"].lower()
    page = web.get("/").text
    assert "still has its first password" in page
    web.headers["X-CSRF-Token"] = re.search(r'csrf-token" content="(\w+)', page)[1]

    def change(current, new):
        return web.post("/api/password", json={"current": current, "new": new, "repeated": new})

    assert "12 to 256" in change(first, "short").json()["detail"]
    assert "wrong" in change("not the password", PASSWORD).json()["detail"]
    assert change(first, PASSWORD).status_code == 200
    assert not path.exists()
    assert (web.get("/api/status").status_code, other.get("/api/status").status_code) == (200, 401)
    accounts.create_first_user(monitor.ledger)
    assert not path.exists()
    stored = b"".join(file.read_bytes() for file in monitor.settings.data_dir.glob("ledger*"))
    for secret in (first, PASSWORD, *web.cookies.values()):
        assert secret.encode() not in stored


def test_actions_need_the_csrf_token_and_our_own_origin(monitor):
    web, pause = monitor.logged_in("ann"), {"kind": "pipeline", "name": "alt", "paused": True}
    someone_elses = monitor.logged_in("bob").headers["X-CSRF-Token"]
    for headers in (
        {"X-CSRF-Token": ""},
        {"X-CSRF-Token": someone_elses},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://elsewhere.example"},
    ):
        assert web.post("/api/pauses", json=pause, headers=headers).status_code == 403
    login = {"name": "ann", "password": PASSWORD}
    assert (
        web.post("/login", data=login, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    )
    assert web.post("/api/pauses", json=pause, headers={"Origin": monitor.url}).status_code == 200
    for target, goes_to in (
        ("/jobs?view=failed", "/jobs?view=failed"),
        *((away, "/") for away in ("//a.example", "/\\a.example", "https://a.example", "/\t/a")),
    ):
        assert web.post("/login", data=login | {"next": target}).headers["Location"] == goes_to


def test_guesses_are_limited_and_unattended_logins_end(monitor):
    web, ahead = monitor.logged_in("ann"), [0]

    def log_in(password):
        return monitor.client().post("/login", data={"name": "ann", "password": password})

    assert [log_in("a guess").status_code for _ in range(6)] == [401] * 5 + [429]
    assert int(log_in(PASSWORD).headers["Retry-After"]) > 0
    monitor.client().post("/login", data={"name": "my secret typed here", "password": "x"})
    actors = [line.actor for line in rows(monitor.ledger, EventRow, action="wrong password")]
    assert actors == ["ann"] * 5 + ["(unknown)"]

    monitor.ledger.clock = lambda: time.time() + 60 * ahead[0]
    for ahead[0], headers, status in (
        (20, {}, 200),
        (45, {"X-Live": "1"}, 200),
        (55, {"X-Live": "1"}, 401),
    ):
        assert web.get("/", headers=headers).status_code == status


def test_throttle_spares_the_user_elsewhere_and_forgets():
    now = [0]
    limit = throttle.Throttle(lambda: now[0])
    assert [limit.wait_s("ann", "there") for _ in range(6)] == [0] * 5 + [300]
    assert limit.wait_s("ann", "here") == 0
    assert sum(not limit.wait_s(f"user{n}", "there") for n in range(100)) == 15
    assert sum(not limit.wait_s("ann", f"host{n}") for n in range(100)) == 44
    assert sum(not limit.wait_s(f"u{n}", f"h{n}") for n in range(600)) == 500 - 65
    now[0] = 301
    assert limit.wait_s("ann", "there") == 0


def test_users_and_tokens_are_managed_and_ended(monitor):
    admin, bob = monitor.with_token(), monitor.logged_in("bob", Access.VIEWER)
    token = admin.post("/api/tokens", json={"name": "script"}).json()["secret"]
    script = monitor.client(headers={"Authorization": f"Bearer {token}"})
    assert script.get("/api/jobs").json() == []
    admin.post("/api/tokens/revoke", json={"name": "script"})
    admin.post("/api/users/remove", json={"name": "bob"})
    assert {web.get("/api/jobs").status_code for web in (script, bob)} == {401}
    for path, body, reason in (
        ("/api/users/remove", {"name": "admin"}, "only admin"),
        ("/api/users", {"name": "ADMIN"}, "already"),
        ("/api/users", {"name": "token:admin"}, "A name has"),
        ("/api/users", {"name": "eve", "access": "sender"}, "for tokens"),
    ):
        assert reason in admin.post(path, json=body).json()["detail"]
    assert [user.name for user in rows(monitor.ledger, UserRow)] == ["admin"]


def test_large_or_malformed_requests_get_a_clear_refusal(monitor):
    web, stranger = monitor.with_token(), monitor.client()
    assert stranger.post("/login", data={"name": "a" * 70_000}).status_code == 413
    assert web.post("/api/echo", content=iter([b" " * 40_000] * 2)).status_code == 413
    assert web.post("/api/models/alt/outcomes/import", content=b"a" * 2_000_001).status_code == 413
    json = {"Content-Type": "application/json"}
    for body in (b"[" * 30_000, b'{"name": "\\ud800"}', b'{"name": "a\\u0000"}', b"\xff"):
        assert web.post("/api/echo", content=body, headers=json).status_code in (400, 422)
    for path, status in (
        (f"/studies/{2**70}", 422),
        ("/studies/5", 404),
        ("/studies?q=%00", 422),
        ("/jobs?q=a+b+c+d+e+f+g", 400),
        ("/jobs?view=nonsense", 422),
        ("/api/jobs?limit=100000", 422),
        ("/models/nonsense", 404),
        ("/static/%2e%2e/app.py", 404),
    ):
        assert web.get(path).status_code == status, path


def test_audit_trail_has_who_saw_what_but_no_search_words(monitor):
    fill_history(monitor.ledger, 12)
    admin, viewer = monitor.with_token(), monitor.logged_in("bob", Access.VIEWER)
    (found,) = viewer.get("/api/studies", params={"q": "000007"}).json()[-1:]
    number = found["study"]["id"]
    for _ in range(3):
        viewer.get(f"/studies/{number}", headers={"X-Live": "1"})
    seen = admin.get("/api/audit", params={"study": number}).json()
    assert [(line["actor"], line["action"]) for line in seen] == [
        ("bob", "viewed"),
        ("bob", "saw in a list"),
    ]
    with monitor.ledger.write() as tx:
        for _ in range(5001):
            tx.note("withdrawn", "=1+1", actor="eve")
    sheet = admin.get("/api/audit.csv").text
    lines = list(csv.DictReader(io.StringIO(sheet)))
    assert [line["detail"] for line in lines if line["who"] == "eve"] == ["'=1+1"] * 5001
    assert "000007" not in sheet


def test_stow_takes_a_senders_token(monitor, tmp_path):
    files = list(written(tmp_path / "in", series(2)).iterdir())
    assert stow(monitor.client(), files).status_code == 401
    assert stow(monitor.with_token(Access.VIEWER), files).status_code == 403
    sender = monitor.with_token(Access.SENDER, "cloud")
    assert stow(sender, files, "/dicom-web/alt/studies").status_code == 200
    (origin,) = eventually(lambda: rows(monitor.ledger, OriginRow))
    assert (origin.calling_ae, origin.called_ae) == ("CLOUD", "COREAD_ALT")


def test_https_serves_a_secure_cookie_and_no_plain_http(tmp_path):
    tls = self_signed(tmp_path, "monitor")
    with monitoring(tmp_path, monitor={"tls": tls}) as monitor:
        web = monitor.client(verify=ssl.create_default_context(cafile=tls["certificate"]))
        password = accounts.first_password_path(monitor.settings).read_text().strip()
        answer = web.post("/login", data={"name": "admin", "password": password})
        assert "secure" in answer.headers["Set-Cookie"].lower()
        assert web.get("/").status_code == 200
        with pytest.raises(httpx.TransportError):
            web.get(monitor.url.replace("https", "http"))
        web.close()


def test_unsafe_or_unusable_settings_stop_the_start(tmp_path):
    for host in ("0.0.0.0", "", "::", "node.example"):
        with pytest.raises(InputError, match="in the clear"):
            load_settings(monitor={"host": host})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for extra, reason in (({}, "cannot listen"), ({"tls": {"certificate": "no"}}, "TLS files")):
            ledger = new_ledger(tmp_path, monitor={"port": port} | extra)
            with pytest.raises(InputError, match=reason):
                service.run(ledger.settings, ledger, threading.Event(), lambda: None)


def test_behind_a_proxy_only_it_gets_in_and_is_believed(tmp_path):
    """The peers' addresses are made up, so this one test calls the application directly."""
    ledger = new_ledger(tmp_path, monitor={"host": "0.0.0.0", "proxies": ["192.0.2.0/28"]})
    accounts.add_user(ledger, "test", "ann", Access.ADMIN, PASSWORD)
    shared = Shared(ledger, None, throttle.Throttle(time.time), None)
    app = create_app(shared, Uploads(ledger))
    forwarded = {"X-Forwarded-For": "10.0.0.1, 198.51.100.7", "X-Forwarded-Proto": "https"}

    def log_in(peer):
        web = TestClient(app, client=(peer, 1), headers=forwarded, follow_redirects=False)
        assert web.get("/healthz").status_code == 200
        return web.post("/login", data={"name": "ann", "password": PASSWORD})

    assert log_in("192.0.2.99").status_code == 403
    assert "secure" in log_in("192.0.2.1").headers["Set-Cookie"].lower()
    assert "secure" not in log_in("127.0.0.1").headers["Set-Cookie"].lower()
    sources = [line.detail for line in rows(ledger, EventRow, action="logged in")]
    assert sources == ["from 198.51.100.7", "from 127.0.0.1"]
