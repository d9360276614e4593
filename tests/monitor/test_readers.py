"""The radiologist's role, the link from a PACS, and accounts that do what they say."""

import re

import pytest
from sqlalchemy import update

from node.admin import accounts
from node.ledger.schema.monitor import Access
from node.ledger.schema.studies import StudyRow
from pipelines.errors import InputError
from testbed.history import fill_history
from tests.support.monitor import PASSWORD, stow
from tests.support.parts import rows


def test_a_reader_may_give_a_radiologists_commands_and_no_other(monitor):
    reader = monitor.with_token(Access.READER)
    schema = reader.get("/api/openapi.json").json()
    actions = schema["components"]["schemas"]["JobAction"]["enum"]
    commands = {
        re.sub(r"\{\w+\}", "1", path.replace("{action}", action).replace("{pipeline}", "alt"))
        for path, verbs in schema["paths"].items()
        for action in actions
        if "post" in verbs
    }
    assert {path[5:] for path in commands if reader.post(path, json={}).status_code != 403} == {
        *("studies/ask", "studies/1/marks", "studies/1/marks/remove", "jobs/1/prior"),
        "studies/1/marks/preview",
        *("jobs/approve", "jobs/reject", "models/alt/outcomes", "logout", "password"),
    }
    for path in ("/access", "/audit", "/studies/1/erase", "/api/configuration", "/api/checks"):
        assert reader.get(path).status_code == 403, path
    assert reader.get("/api/models/alt/cases.zip").status_code == 403
    assert stow(reader, []).status_code == 403
    assert reader.get("/").headers["Location"] == "/worklist"
    assert "No study waits for a mark" in reader.get("/worklist").text


def test_a_link_opens_only_the_study_that_it_names(monitor):
    fill_history(monitor.ledger, 12)
    first, second, third, *_ = rows(monitor.ledger, StudyRow)
    with monitor.ledger.write() as tx:
        for study, accession in {first: "A/1 &+ü", second: "TWICE", third: "TWICE"}.items():
            tx.execute(update(StudyRow).filter_by(id=study.id).values(accession_number=accession))
    web = monitor.logged_in("ann", Access.READER)
    for query, study in (
        ({"accession": "A/1 &+ü ", "study_uid": ""}, first),
        ({"study_uid": second.uid}, second),
        ({"accession": "TWICE", "patient_id": second.patient_id}, second),
    ):
        assert web.get("/open", params=query).headers["Location"] == f"/studies/{study.id}"
    assert "2 studies have that accession" in web.get("/open?accession=TWICE").text
    for query in ("accession=TWI", "accession=%25", f"accession=TWICE&study_uid={first.uid}"):
        assert "does not have this study" in web.get(f"/open?{query}").text
    assert "must give accession or study_uid" in web.get("/open?accession=").text

    stranger = monitor.client(follow_redirects=True)
    target = stranger.get("/open", params={"accession": "A/1 &+ü"}).url.params["next"]
    landed = stranger.post("/login", data={"name": "ann", "password": PASSWORD, "next": target})
    assert landed.url.path == f"/studies/{first.id}"


def test_a_password_is_not_changed_to_itself(monitor):
    web = monitor.logged_in("ann")
    for new in (PASSWORD, PASSWORD.replace("c", "\N{FULLWIDTH LATIN SMALL LETTER C}")):
        answer = web.post("/api/password", json={"current": PASSWORD, "new": new, "repeated": new})
        assert "same as the current" in answer.json()["detail"]
    path = accounts.first_password_path(monitor.settings)
    with pytest.raises(InputError, match="first password"):
        accounts.set_password(monitor.ledger, "shell", "admin", path.read_text().strip())
    assert path.exists()


def test_a_reset_from_another_process_lifts_a_lock_out(monitor):
    accounts.add_user(monitor.ledger, "test", "ann", Access.READER, PASSWORD)
    web = monitor.client()

    def log_in(password):
        return web.post("/login", data={"name": "ann", "password": password}).status_code

    assert [log_in("a guess") for _ in range(6)][-1] == log_in(PASSWORD) == 429
    accounts.set_password(monitor.ledger, "shell", "ann", "a fresh password")
    assert log_in("a fresh password") == 303


def test_a_token_is_told_that_it_cannot_log_out(monitor):
    answer = monitor.with_token().post("/api/logout")
    assert (answer.status_code, "revokes it" in answer.json()["detail"]) == (400, True)
