"""Single sign-on in Chromium against oidc-provider. The monitor is on PostgreSQL, behind nginx."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from node.admin import accounts
from node.admin.checks import run_checks
from node.config import Settings
from node.config.monitor import SsoSettings
from node.errors import NeverWorksError
from node.ledger.database import Ledger
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from node.net.web.oidc import OpenIdProvider
from testbed.history import fill_history
from testbed.ports import free_port
from tests.support.browser import chromium
from tests.support.certificates import self_signed
from tests.support.monitor import MARKUP, monitoring
from tests.support.parts import rows
from tests.support.postgres import postgres
from tests.support.servers import PROXY_ADDRESS, OidcProvider, nginx

PATIENCE_MS = 120_000
ROLES = {"admin": ["pacs-admins"], "reader": ["radiologists"], "viewer": ["staff"]}
PEOPLE = {
    "1": {"preferred_username": "Ann", "groups": ["staff", "radiologists", "choir"]},
    "2": {"preferred_username": "admin", "groups": "staff"},
    "3": {"preferred_username": MARKUP, "groups": ["choir", "Radiologists"]},
    "4": {"groups": ["pacs-admins"], "realm_access": {"roles": ["radiologists"]}},
    "5": {"preferred_username": "eve"},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("sso"), free_port()
    url = f"https://127.0.0.1:{port}"
    provider = OidcProvider(folder, [url], PEOPLE)
    sso = provider.settings | {"roles": ROLES, "timeout_s": 120}
    with (
        provider.running(),
        postgres() as ledger_url,
        monitoring(
            folder, monitor={"sso": sso, "proxies": [PROXY_ADDRESS]}, ledger_url=ledger_url
        ) as monitor,
        nginx(folder, port, self_signed(folder, "proxy"), monitor.url),
    ):
        fill_history(monitor.ledger, 3)
        yield SimpleNamespace(url=url, monitor=monitor, provider=provider, sso=sso)


def at_callback(site, subject, web):
    """Go as far as the address that the provider sends a browser back to."""
    form = web.get("/login/sso", follow_redirects=True)
    resume = web.post(form.url, data={"who": subject}).headers["Location"]
    return web.get(resume).headers["Location"]


def signed_on(site, subject):
    web = site.monitor.client(base_url=site.url)
    return web, web.get(at_callback(site, subject, web), follow_redirects=True)


def test_a_pacs_link_survives_sign_on_and_a_logout_holds(site):
    study = rows(site.monitor.ledger, StudyRow)[1]
    with chromium() as browser:
        page = browser.new_page(base_url=site.url, ignore_https_errors=True)
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)

        def sign_on(subject):
            page.get_by_role("link", name="Use single sign-on").click()
            page.get_by_label("Who").fill(subject)
            page.keyboard.press("Enter")

        page.goto(f"/open?accession={study.accession_number}&patient_id={study.patient_id}")
        sign_on("1")
        expect(page).to_have_url(f"{site.url}/studies/{study.id}")
        expect(page.get_by_role("link", name="Worklist")).to_be_visible()
        (cookie,) = (one for one in page.context.cookies() if one["name"].startswith("coread"))
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.get_by_role("link", name="sso:ann").click()
        expect(page.get_by_text("give you the role reader")).to_be_visible()
        page.get_by_role("button", name="Log out").click()

        sign_on("3")  # the provider still has Ann's session, yet must ask who this is
        expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP} is in no group")
        page.goto("/access")
        ann, _ = signed_on(site, "1")
        first = accounts.first_password_path(site.monitor.settings).read_text().strip()
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill(first)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="End logins of sso:ann").click()
        page.locator("#confirm button.primary").click()
        expect(page.get_by_text("Nobody at present")).to_be_visible()
        assert ann.get("/api/jobs").status_code == 401
    trail = {(x.action, x.detail) for x in rows(site.monitor.ledger, EventRow, actor="sso:ann")}
    assert ("logged in", "from 127.0.0.1, subject 1, in radiologists, staff") in trail


def test_groups_give_the_role_and_nothing_else_does(site):
    namesake, page = signed_on(site, "2")
    assert "sso:admin (read-only)" in page.text
    assert namesake.get("/access").status_code == 403
    nameless, page = signed_on(site, "4")
    assert (nameless.get("/access").status_code, "sso:4" in page.text) == (200, True)
    for subject, status, reason in (("5", 403, "no group"), ("unknown", 401, "access_denied")):
        web, page = signed_on(site, subject)
        assert (page.status_code, reason in page.text) == (status, True)
        assert web.get("/api/jobs").status_code == 401
    assert rows(site.monitor.ledger, EventRow, actor="sso:eve", action="login refused")


def test_a_login_follows_the_groups_the_configuration_and_the_clock(site):
    settings, (web, _) = site.monitor.settings, signed_on(site, "4")
    cookie = web.cookies[f"coread_{settings.monitor.port}"]

    def role(ahead_s=0, **changes):
        changed = settings.model_copy(
            update={"monitor": settings.monitor.model_copy(update=changes)}
        )
        ledger = Ledger(changed, clock=lambda: time.time() + ahead_s)
        principal = accounts.principal_with_cookie(ledger, cookie, active=False)
        return principal and principal.access

    demoted = SsoSettings(**site.sso | {"roles": {"viewer": ["pacs-admins"]}})
    assert [role(), role(sso=demoted), role(sso=None), role(1801)] == [
        "admin",
        "viewer",
        None,
        None,
    ]
    for groups, wanted in ((["radiologists"], "reader"), ([], None)):
        site.provider.know(PEOPLE | {"4": {"groups": groups}})
        signed_on(site, "4")  # in another browser
        assert role() == wanted
    site.provider.know(PEOPLE)


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(site):
    web, other = (site.monitor.client(base_url=site.url) for _ in range(2))
    callback, cookies = at_callback(site, "1", web), httpx.Cookies(web.cookies)
    assert other.get(callback).status_code == 400
    web.get("/login/sso")  # a second tab
    assert web.get(callback).status_code == 303
    assert web.get(callback).status_code == 400
    again = site.monitor.client(cookies=cookies).get(callback)
    assert (again.status_code, "invalid_grant" in again.text) == (502, True)

    form = other.get("/login/sso", params={"next": "//a.example"}, follow_redirects=True)
    landed = other.post(form.url, data={"who": "2"})
    back = other.get(other.get(landed.headers["Location"]).headers["Location"])
    assert back.headers["Location"] == "/"


def test_a_token_with_another_nonce_is_refused_and_claims_may_be_nested(site):
    provider = OpenIdProvider(SsoSettings(**site.sso, groups_claim="realm_access.roles"))
    callback = f"{site.url}/login/sso/callback"

    def person(**changes):
        url, sign_on = asyncio.run(provider.begin(callback, afresh=False))
        with closing(site.monitor.client()) as web:
            posted = web.post(web.get(url, follow_redirects=True).url, data={"who": "4"})
            code = httpx.URL(web.get(posted.headers["Location"]).headers["Location"]).params["code"]
        return asyncio.run(provider.finish(callback, replace(sign_on, **changes), code))

    assert person().groups == {"radiologists"}
    with pytest.raises(NeverWorksError, match="nonce"):
        person(nonce="another")


def test_doctor_names_what_is_wrong(site, tmp_path):
    for change, grade, words in (
        ({}, "ok", "gives its keys"),
        ({"client_secret": "wrong"}, "failed", "invalid_client"),
        ({"tls": {}}, "failed", "certificate verify failed"),
        ({"issuer": f"{site.sso['issuer']}/"}, "failed", "calls itself"),
        ({"issuer": f"{site.sso['issuer']}/realm"}, "failed", "HTTP 404"),
        ({"issuer": site.monitor.url}, "failed", "HTTP 303"),
    ):
        monitor = {"sso": site.sso | change, "port": free_port()}
        check = run_checks(Settings(data_dir=tmp_path, monitor=monitor))[-1]
        assert (check.what, check.grade, words in check.detail) == (
            "Single sign-on",
            grade,
            True,
        ), check


def test_local_accounts_work_while_the_provider_is_down(tmp_path):
    down = OidcProvider(tmp_path, [], {}).settings | {"roles": ROLES}
    with monitoring(tmp_path, monitor={"sso": down}) as monitor:
        page = monitor.client().get("/login/sso", params={"next": "/jobs"})
        assert (page.status_code, "cannot be reached" in page.text) == (502, True)
        assert 'name="next" value="/jobs"' in page.text
        cookie = accounts.sign_on(monitor.ledger, "1", "ann", ["staff"], "here")  # from before
        ann = monitor.client(cookies={f"coread_{monitor.settings.monitor.port}": cookie})
        assert ann.get("/api/jobs").status_code == 200
        admin = monitor.logged_in("bob")
        assert down["client_secret"] not in admin.get("/api/configuration").text
        assert admin.get("/setup").status_code == 200
