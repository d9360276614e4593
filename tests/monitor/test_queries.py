"""What the pages and commands read and change, on both databases."""

import json
from collections import Counter
from contextlib import ExitStack
from statistics import median_high

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update
from typer.testing import CliRunner

from node.admin import listing
from node.cli.operating import status, users
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import FindingsRow, JobRow, ResultRow
from node.ledger.schema.monitor import OutcomeRow, WatchRow
from node.ledger.schema.studies import StudyRow
from node.models import monitoring as watching
from testbed.cli import coread
from testbed.history import fill_history
from testbed.ports import free_port
from testbed.recorder import Recorder
from tests.support.monitor import MARKUP, monitoring
from tests.support.parts import new_ledger, rows
from tests.support.postgres import postgres

STATES = {"done": 6, "declined": 1, "failed": 1, "queued": 1, "waiting": 1}
NAMES = {1: "MÜLLER^JÖRG", 2: MARKUP, 3: "100%_A/B^ÅSA", 4: "山田^太郎"}
NAMES |= {5: "GARCÍA-LÓPEZ^ANA", 6: "O'Brien^Seán", 7: "D\u2019Arcy^Łukasz", 8: "MUELLER^KAI"}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    with ExitStack() as opened:
        url = opened.enter_context(postgres()) if request.param == "postgresql" else None
        nowhere = f"PACS@127.0.0.1:{free_port()}"
        destinations = [
            {"name": "pacs", "address": nowhere},
            {"name": "new", "address": "https://127.0.0.1/dicom-web", "token": "hush-hush"},
        ]
        folder = tmp_path_factory.mktemp("site")
        monitor = opened.enter_context(
            monitoring(folder, ledger_url=url, destinations=destinations)
        )
        fill_history(monitor.ledger, 300, days=0.9, states=STATES)
        with monitor.ledger.write() as tx:
            for study, name in zip(rows(monitor.ledger, StudyRow), NAMES.values(), strict=False):
                tx.get(StudyRow, study.id).patient_name = name
        yield monitor.ledger, monitor.with_token()


def test_every_page_renders_and_keeps_names_as_text(site):
    ledger, web = site
    (marked,) = rows(ledger, StudyRow, patient_name=MARKUP)
    for path in (
        *("/", "/?span=7d", "/?span=30d", "/review", "/models", "/models/alt", "/intake"),
        *("/setup", "/access", "/audit", f"/audit?study={marked.id}", "/reference", "/account"),
        "/worklist",
        *(f"/jobs?view={view}&pipeline=&days=7&q=" for view in listing.JobView),
        *(f"/studies?view={view}&modality=MR&days=" for view in listing.StudyView),
    ):
        answer = web.get(path)
        assert answer.status_code == 200, path
        assert "hush-hush" not in answer.text
    for path in (
        "/studies?q=<img",
        "/jobs?q=<img",
        *(f"/studies/{marked.id}{to}" for to in ("", "/erase")),
    ):
        page = web.get(path).text
        assert "&lt;img src" in page
        assert "<b>" not in page
    assert "hush-hush" not in web.get("/api/configuration").text


@pytest.mark.parametrize("few", [500, 0])
def test_search_finds_names_however_typed(site, monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW_STUDIES", few)
    ledger, web = site
    (study,) = rows(ledger, StudyRow, patient_name=NAMES[1])
    for words, names in {
        "müller": [NAMES[8], NAMES[1]],
        "mueller": [NAMES[8], NAMES[1]],
        "Muller": [NAMES[1]],
        **dict.fromkeys(("garcia", "Garcia Lopez", "garci\u0301a-lopez"), (NAMES[5],)),
        **dict.fromkeys(("obrien", "O\u2019Brien", "o'brien sean"), (NAMES[6],)),
        "d'arcy lukasz": [NAMES[7]],
        "'": [],
        "Jörg, Müller": [NAMES[1]],
        "%": [NAMES[3]],
        "_a/b åsa": [NAMES[3]],
        "山田": [NAMES[4]],
        study.patient_id.lower(): [NAMES[1]],
        study.accession_number: [NAMES[1]],
        study.uid: [NAMES[1]],
        "müller åsa": [],
        "' or 1=1 --": [],
    }.items():
        for path in ("/api/studies", "/api/jobs"):
            found = web.get(path, params={"q": words}).json()
            assert [one["study"]["patient_name"] for one in found] == [*names], (path, words)
    assert [one["job"]["id"] for one in web.get("/api/jobs?q=%2377").json()] == [77]


def test_pages_of_a_filter_hold_each_job_once(site):
    ledger, web = site
    seen, query = [], {"view": "done", "pipeline": "alt", "limit": 7}
    while page := web.get("/api/jobs", params=query).json():
        seen += [one["job"]["id"] for one in page]
        query["before"] = seen[-1]
    wanted = [job.id for job in rows(ledger, JobRow, state="done", pipeline="alt")]
    assert seen == sorted(wanted, reverse=True)


def test_status_activity_and_metrics_agree_with_the_rows(site):
    ledger, web = site
    jobs, text = rows(ledger, JobRow), web.get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    counted = {tuple(s.labels.values()): s.value for s in samples if s.name == "coread_jobs"}
    assert +Counter(counted) == Counter((job.pipeline, job.state) for job in jobs)
    assert "PHANTOM" not in text + web.get("/api/status").text
    for span in ("24h", "30d"):
        whole = web.get("/api/activity", params={"span": span}).json()["whole"]
        assert whole["ended"] == Counter(job.state for job in jobs if job.finished_at)
        times = [job.finished_at - job.queued_at for job in jobs if job.state == "done"]
        assert whole["median_s"] == pytest.approx(median_high(times))
    attention = web.get("/api/status").json()["attention"]
    assert [one["level"] for one in attention] == sorted(one["level"] for one in attention)
    failed = sum(job.state == "failed" for job in jobs)
    assert {"No worker is running", f"{failed} jobs have failed"} <= {a["text"] for a in attention}


def test_many_jobs_are_acted_on_and_refusals_are_named(site):
    ledger, web = site
    queued = rows(ledger, JobRow, state="queued", pipeline="cno")
    matching = {"view": "queued", "pipeline": "cno", "limit": 1}
    answer = web.post("/api/jobs/prioritise", json={"matching": matching}).json()
    assert answer["message"] == f"Raised the priority of {len(queued)} jobs."
    assert {job.id for job in rows(ledger, JobRow, urgent=True)} == {job.id for job in queued}
    done = rows(ledger, JobRow, state="done")[0]
    answer = web.post("/api/jobs/cancel", json={"ids": [queued[0].id, done.id]}).json()
    assert answer["problems"] == [f"Job {done.id} is already done."]
    assert [job.id for job in rows(ledger, JobRow, cancelled=True)] == [queued[0].id]
    assert web.post("/api/jobs/approve", json={"ids": [done.id]}).status_code == 400
    assert web.post("/api/jobs/cancel", json={}).json() == {"detail": "No job is chosen."}
    nothing = web.post("/api/jobs/retry", json={"matching": {"pipeline": "absent"}})
    assert (nothing.status_code, nothing.json()["message"]) == (200, "No job matches.")


def test_deliveries_are_resent_given_up_and_retried(site):
    ledger, web = site
    job = rows(ledger, JobRow, state="done")[-1]
    report, seg = rows(ledger, ResultRow, job_id=job.id)
    with ledger.write() as tx:
        tx.execute(update(DeliveryRow).filter_by(result_id=seg.id).values(state="failed"))

    def after(action):
        assert web.post(f"/api/jobs/{action}", json={"ids": [job.id]}).status_code == 200
        results = web.get(f"/api/jobs/{job.id}").json()["results"]
        return sorted(
            (one["id"], to["destination"], to["state"], to["attempts"])
            for one in results
            for to in one["deliveries"]
        )

    assert [one["job"]["id"] for one in web.get("/api/jobs?view=undelivered").json()] == [job.id]
    assert "1 object could not be delivered to pacs" in web.get("/").text
    assert after("retry-delivery") == [
        (report.id, "pacs", "delivered", 1),
        (seg.id, "pacs", "pending", 1),
    ]
    assert after("resend") == [
        (result.id, to, "pending", attempts)
        for result in (report, seg)
        for to, attempts in (("new", 0), ("pacs", 1))
    ]
    assert {state for _, _, state, _ in after("abandon-delivery")} == {"cancelled"}
    assert [state for _, _, state, _ in after("resend")] == ["pending"] * 4
    assert web.post("/api/echo", json={"name": "pacs"}).status_code == 503


def test_outcomes_are_watched_and_erased_with_their_patient(site):
    ledger, web = site
    job = rows(ledger, JobRow, state="done", pipeline="alt")[-1]
    (study,) = rows(ledger, StudyRow, id=job.study_id)
    with ledger.write() as tx:
        entry = {"summary": "Found it.", "model": None, "regions": [], "conclusion": None}
        tx.add(FindingsRow(job_id=job.id, entry=entry))
    assert web.get(f"/api/jobs?q=job+{job.id}").json()[0]["summary"] == "Found it."
    sheet = f"accession,outcome\n{study.accession_number},lipoma"
    assert web.post("/api/models/alt/outcomes/import", content=sheet).status_code == 200
    watching.refresh(ledger, "alt")
    (watch,) = rows(ledger, WatchRow, pipeline="alt")
    assert watch.report["performance"]["left_out"] == {"not analysed with this model": 1}
    erase = {"ids": [study.id], "confirm": study.patient_id}
    assert web.post("/api/studies/erase", json=erase).json()["problems"] == []
    assert not rows(ledger, OutcomeRow) + rows(ledger, JobRow, id=job.id)


def test_shell_commands(tmp_path):
    folder = ("--data-dir", str(tmp_path / "data"))

    def run(command, *words, **options):
        return CliRunner().invoke(command.app, [*words, *folder], **options)

    assert "never run" in str(run(status).exception)
    assert not (tmp_path / "data").exists()
    fill_history(new_ledger(tmp_path), 20, states={"failed": 1})
    shown = run(status)
    assert (shown.exit_code, "FAULT 20 jobs have failed." in shown.stdout) == (1, True)
    state = json.loads(run(status, "--json").stdout)["status"]
    assert (state["processes"]["worker"], state["broker_trouble"]) == (0, "")
    run(users, "add", "Ann", "--role", "admin", "--password-stdin", input="x" * 12)
    password = run(users, "reset", "ann").stdout.strip()
    token = coread("users", "token", "prometheus", "--role", "metrics", *folder).stdout.strip()
    assert run(users, "list").stdout.split() == [
        "user",
        "admin",
        "ann",
        "token",
        "metrics",
        "prometheus",
    ]
    with Recorder() as pacs, monitoring(tmp_path) as monitor:
        web = monitor.client()
        assert web.post("/login", data={"name": "ann", "password": password}).status_code == 303
        assert web.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status_code == 200
        (config := tmp_path / "coread.toml").write_text(
            f"monitor.port = {monitor.settings.monitor.port}\nreceive.port = {free_port()}\n"
            f'destinations = [{{name = "up", address = "{pacs.address}"}},'
            f'{{name = "down", address = "PACS@127.0.0.1:{free_port()}"}}]'
        )
        doctor = coread("doctor", "--json", "--config", config, *folder, check=False)
    grades = {check["what"]: check["grade"] for check in json.loads(doctor.stdout)}
    assert doctor.returncode == 1
    assert grades.items() >= {
        *((what, "ok") for what in ("Ledger", "Receiver", "Destination up", "Pipeline alt")),
        *((what, "failed") for what in ("Monitor", "Destination down")),
        ("Searching the PACS", "warning"),
    }


def test_json_keeps_its_documented_names(site):
    _, web = site
    state = web.get("/api/status").json()["status"]
    assert state.keys() >= {"broker_trouble", "waiting_on_pacs_trouble"}
    assert "trouble" in state["destinations"][0]
    assert "trouble" in web.get("/api/jobs").json()[0]["job"]
    assert web.get("/api/jobs?view=troubled").status_code == 200
    assert (
        web.get("/api/openapi.json").json()["paths"]["/api/jobs"]["get"]["summary"]
        == "Search the jobs"
    )
