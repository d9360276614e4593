"""Commands do what was confirmed, and the pages say what came of them."""

import io
import re
import zipfile

import pytest

from node.ledger.jobs.upsert import Plan, place_job
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.monitor import OutcomeRow
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.holdings import assign_patient
from node.receive.receiver import store_object
from node.route.polling import poll_pacs
from node.spool.incoming import InstanceOrigin
from node.wording import key_words
from pipelines.contract import Need
from pipelines.imaging.study import Patient
from testbed.ports import free_port
from tests.ledger.world import World
from tests.support.monitor import monitoring
from tests.support.toy import Case


@pytest.fixture
def site(tmp_path):
    """`alt` is held for approval, and has two destinations that do not answer."""
    to = [{"name": name, "address": f"PACS@127.0.0.1:{free_port()}"} for name in ("pacs", "vna")]
    tables = {"destinations": to, "review": {"alt": "hold"}}
    with monitoring(tmp_path, **tables) as monitor:
        yield World(tmp_path / "data", **tables), monitor.with_token()


def act(web, action, job):
    return web.post(f"/api/jobs/{action}", json={"ids": [job.id]}).json()


def pills(web, path):
    return re.findall(r'class="pill (\w+)"[^>]*>([^<]+)', web.get(path).text)


def test_a_pause_and_a_given_up_delivery_are_named_wherever_the_job_is(site):
    world, web = site
    job = world.run(study := world.study())
    pages = ("/jobs", "/studies", f"/studies/{study}")
    web.post("/api/pauses", json={"kind": "destination", "name": "vna", "paused": True})
    for action in ("approve", "resend", "retry-delivery"):
        (problem,) = act(web, action, job)["problems"]
        assert problem.startswith("Delivery to vna is paused")
    with world.ledger.write() as tx:
        tx.get(DeliveryRow, world.rows(DeliveryRow, destination="pacs")[0].id).state = "delivered"
    for path in pages:
        assert "Delivery to vna is paused" in web.get(path).text
        assert not [text for tone, text in pills(web, path) if tone == "good" and "done" in text]
    act(web, "abandon-delivery", job)
    for path in pages:
        assert "Delivery to vna was given up" in web.get(path).text
    assert ">delivered<" not in web.get("/jobs").text
    act(web, "resend", job)
    world.deliver()
    assert ">delivered<" in web.get("/jobs").text
    assert ("good", "alt done") in pills(web, "/studies")

    web.post("/api/pauses", json={"kind": "pipeline", "name": "alt", "paused": True})
    asked = web.post("/api/studies/ask", json={"ids": [study], "pipeline": "alt"}).json()
    assert asked["problems"][0].startswith("The alt pipeline is paused")
    world.route(study, "b")
    assert "The alt pipeline is paused" in web.get(f"/studies/{study}").text


def test_a_kept_back_result_is_called_that_and_can_still_be_sent(site):
    world, web = site
    job = world.run(world.study())
    act(web, "reject", job)
    assert ("plain", "kept back") in pills(web, "/jobs?view=kept-back")
    assert (web.get("/api/jobs?view=silent").json(), world.deliveries()) == ([], [])
    assert act(web, "approve", job)["message"] == "Approved 1 job."
    assert len(world.deliveries()) == 2


def test_a_superseded_result_leaves_review_until_it_stands_again(site):
    world, web = site
    held = world.run(study := world.study())
    newer = world.route(study, "b", need=Need.MARK, deadline_at=world.now + 9)
    for path in ("/review", "/worklist"):
        assert f"held-{held.id}" not in web.get(path).text
    assert web.get("/api/status").json()["status"]["held_results"] == 0
    assert ("plain", "superseded") in pills(web, f"/studies/{study}")
    act(web, "cancel", newer)
    assert f"held-{held.id}" in web.get("/review").text


def test_a_retry_says_when_nothing_was_redone(site):
    world, web = site
    job = world.run(study := world.study())
    assert act(web, "retry", job)["message"].startswith("Checking 1 standing result.")
    assert "This is the earlier result" in web.get(f"/studies/{study}").text
    assert world.route(study).id == job.id
    page = web.get(f"/studies/{study}").text
    assert "so it was not redone" in page
    assert "This is the earlier result" not in page


def test_every_page_means_the_jobs_that_matched_when_it_was_shown(site):
    world, web = site
    shown = [world.route(world.study()).id for _ in range(2)]
    every = re.search(r'name="every" value="([^"]+)', web.get("/jobs?limit=1").text)[1].split()
    world.route(world.study())
    web.post("/api/jobs/cancel", json={"ids": every}).raise_for_status()
    assert [job.id for job in world.rows(JobRow, cancelled=True)] == shown


def test_an_outcome_is_not_saved_over_one_that_was_not_seen(site):
    world, web = site
    study_id = world.run(world.study()).study_id

    def save(label, **seen):
        answer = web.post(
            "/api/models/alt/outcomes", json={"study": study_id, "label": label, **seen}
        )
        return answer.is_success, [row.label for row in world.rows(OutcomeRow)]

    assert save("ALT", was="") == save("ALT", was="") == (True, ["ALT"])
    assert save("lipoma", was="") == save("", was="lipoma") == (False, ["ALT"])
    assert save("", was="ALT") == (True, [])
    assert save("lipoma", was="ALT") == (False, [])
    assert save("lipoma") == (True, ["lipoma"])


def test_a_wrong_patients_case_is_not_exported_and_loses_its_outcome(site):
    world, web = site
    wrong, other = (world.run(world.study(patient_id=name)) for name in "AB")
    for job in (wrong, other):
        act(web, "approve", job)
        web.post("/api/models/alt/outcomes", json={"study": job.study_id, "label": "ALT"})
    reason = {"reason": "Wrong patient", "unsafe": True}
    web.post(f"/api/jobs/{wrong.id}/withdraw", json=reason).raise_for_status()
    export = zipfile.ZipFile(io.BytesIO(web.get("/api/models/alt/cases.zip").content))
    assert export.read("left-out.csv").count(b"Its result was withdrawn") == 1
    assert not web.get(f"/api/audit?study={wrong.study_id}").text.count("exported")
    with world.ledger.write() as tx:
        assign_patient(tx, tx.get(StudyRow, other.study_id), Patient("C", "", "", None, ""), None)
    assert [row.study_id for row in world.rows(OutcomeRow)] == [wrong.study_id]


def test_calls_to_other_systems_are_audited_when_they_fail(site):
    world, web = site
    job = world.run(world.study())
    act(web, "approve", job)
    world.deliver()
    web.post(f"/api/jobs/{job.id}/withdraw", json={"reason": "Wrong"}).raise_for_status()
    assert web.post("/api/withdrawals/1/check").status_code == 503
    assert web.post("/api/echo", json={"name": "vna"}).status_code == 503
    asked, echoed = reversed(web.get("/api/audit?limit=2").json())
    assert (asked["action"], asked["study_id"]) == ("asked the PACS", job.study_id)
    assert (echoed["action"], echoed["detail"][:5]) == ("echoed", "vna: ")


def test_waiting_for_a_prior_that_is_here_is_no_trouble_with_the_pacs(monitor, tmp_path):
    ledger = monitor.ledger
    for year in (2020, 2026):
        for path in Case(tmp_path / str(year), "SAME", year=year).files[:2]:
            store_object(ledger, path.read_bytes(), InstanceOrigin("CT", "COREAD"))
    with ledger.write() as tx:
        wait = {"need": Need.PRIOR, "deadline_at": tx.now + 9000}
        place_job(tx, tx.lock_study(2), Plan(pipeline="cno", because="", asked=True, **wait))
    poll_pacs(ledger, 1)
    web = monitor.with_token()
    assert "still arriving or being analysed" in web.get("/studies/2").text
    assert "search the PACS" not in web.get("/").text


def test_only_a_study_with_slices_offers_a_mark(site):
    world, web = site
    for modalities, offered in (("XC", False), ("CT SEG", True)):
        page = web.get(f"/studies/{world.study(modalities=modalities)}").text
        assert ("Mark a lesion" in page) == offered


def test_keys_of_findings_are_worded_with_their_units():
    keys = ("mean_adc_um2_s", "sd_hu", "share_change_points", "signal_ratio")
    assert list(map(key_words, keys)) == [
        *("mean ADC (µm²/s)", "SD (HU)", "share change (percentage points)", "signal ratio")
    ]
