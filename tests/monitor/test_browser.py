"""An admin's day in Chromium, against the real service and Orthanc."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from node.admin import accounts
from node.admin.accounts import first_password_path
from node.analysis.model_store import ModelStore
from node.ledger import commands
from node.ledger.outcomes import store_outcomes
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.monitor import Access, MarkRow, OutcomeRow
from node.ledger.schema.operations import Pausable
from node.ledger.schema.studies import StudyRow
from pipelines.learning.bundle import save_bundle
from pipelines.registry import load_pipeline
from testbed.orthanc import Orthanc
from testbed.service import Service, eventually
from tests.support.browser import chromium
from tests.support.imaging import edit
from tests.support.monitor import MARKUP, PASSWORD
from tests.support.toy import Case

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs")) as orthanc:
        yield orthanc


@pytest.fixture(scope="module")
def service(tmp_path_factory, toys, pacs):
    with Service(
        tmp_path_factory.mktemp("service"),
        send_to=pacs.address,
        only=(),
        env=toys,
        review={"unruly": "hold"},
        work={"pipelines": ["volume", "unruly", "follow"], "attempts": 1},
        routing={"default_rules": False, "first_poll_s": 30},
    ) as running:
        yield running
    assert "onerror" not in running.log
    assert "TOY-" not in running.log
    assert first_password_path(running.settings).read_text().strip() not in running.log
    assert "ERROR monitor" not in running.log


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def admin(browser, service):
    page = browser.new_page(base_url=service.settings.monitor.url)
    page.set_default_timeout(PATIENCE_MS)
    page.goto("/jobs?view=failed")
    log_in(page, "admin", "not the password")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    log_in(page, "admin", first_password_path(service.settings).read_text().strip())
    expect(page).to_have_url(re.compile(r"/jobs\?view=failed$"))
    return page


@pytest.fixture
def page(admin):
    """Any script error, blocked resource or pop-up fails the test."""
    faults = []
    admin.on("pageerror", lambda error: faults.append(error))
    admin.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    admin.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield admin
    assert not faults


def log_in(page, name, password):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def press(page, name, answer, *, sure=False):
    button = {"name": name, "exact": True}
    page.get_by_role("main").get_by_role("button", **button).click()
    if sure:
        page.locator("#confirm .primary").click()
    expect(page.locator("#toasts")).to_contain_text(answer)


def fits_a_phone(page, *paths):
    """No state, button or link may need sideways scrolling."""
    page.set_viewport_size({"width": 375, "height": 700})
    for path in paths:
        assert page.goto(path).ok, path
        beyond = "all => all.filter(one => one.getBoundingClientRect().right > 375)"
        controls = page.locator("main :is(.pill, button, .button, input)")
        assert controls.evaluate_all(f"{beyond}.map(one => one.outerHTML)") == [], path
    page.set_viewport_size({"width": 1280, "height": 720})


def draw(page, start_mm, end_mm):
    box = page.locator("#slice image").bounding_box()
    for (x, y), then in ((start_mm, page.mouse.down), (end_mm, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"] / 64, box["y"] + y * box["width"] / 64)
        then()


def sent(service, case, pipeline, *, outlined=True):
    service.push(*case.files, *[case.outline()] * outlined, to=f"COREAD_{pipeline.upper()}")
    return service.study(case.uid).id


def test_a_name_of_markup_is_found_resent_withdrawn_and_erased(page, service, pacs, tmp_path):
    case = Case(tmp_path, "TOY-<i>", patient_name=MARKUP, description=MARKUP)
    pacs.store(*case.files)
    page.goto("/studies")
    sent(service, case, "volume")
    expect(page.locator("#list")).to_contain_text("volume done")  # with no reload
    page.keyboard.press("/")
    page.keyboard.type("ONERROR\n")
    page.wait_for_url(re.compile("q=ONERROR"))
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(
        MARKUP.replace("^", ", ").replace("=", " = ")
    )
    expect(page.locator(".timeline")).to_contain_text("as it was sent to COREAD_VOLUME")
    expect(page.locator(".values")).to_contain_text("Volume (mL)")
    assert page.locator(".images img").evaluate("image => image.decode().then(() => true)")
    (job,) = service.settled(case.uid)
    results = service.rows(ResultRow, job_id=job.id)
    with page.expect_download() as download:
        page.get_by_role("link", name="Segmentation").click()
    (seg,) = (row for row in results if row.kind == "seg")
    assert (
        download.value.path().read_bytes() == (service.settings.spool_dir / seg.path).read_bytes()
    )

    def remove_from_pacs():
        for row in results:
            pacs.call("DELETE", f"/instances/{pacs.find(SOPInstanceUID=row.sop_uid)[0]}")

    remove_from_pacs()
    press(page, "Resend", "Resending 1 job")
    service.settled(case.uid)
    page.get_by_role("button", name="Withdraw…").click()
    page.get_by_label("Reason").fill("<u>Wrong</u> lesion")
    page.get_by_label("patient safety").check()
    press(page, "Withdraw", "Confirm its removal from pacs")
    service.settled(case.uid)
    (note,) = pacs.datasets(StudyInstanceUID=case.uid, Modality="KO")
    assert note.ConceptNameCodeSequence[0].CodeValue == "113037"
    (notice,) = pacs.datasets(StudyInstanceUID=case.uid, SeriesDescription="*WITHDRAWN*")
    assert "<u>Wrong</u> lesion." in notice.ImageComments

    def erase(answer):
        page.goto(f"/studies/{job.study_id}/erase")
        page.get_by_label("To confirm").fill("TOY-<i>")
        press(page, "Erase for good", answer)

    erase("Confirm its removal first")
    page.goto("/")
    page.get_by_role("link", name="1 withdrawn result may still be in a PACS").click()
    fits_a_phone(page, "/", "/jobs", "/studies", f"/studies/{job.study_id}", "/access", "/review")
    press(page, "Ask the PACS", f"still lists {len(results)} withdrawn objects")
    remove_from_pacs()
    press(page, "Ask the PACS", "The task is closed")
    expect(page.locator("#withdrawals")).to_have_count(0)
    erase("Erased 1 study")
    assert not service.rows(StudyRow, uid=case.uid)


@pytest.mark.parametrize("tool", ["mouse", "keyboard"])
def test_a_lesion_is_marked_here(page, service, tmp_path, tool):
    case = Case(tmp_path, f"TOY-{tool}")
    edit(case.files, InstanceNumber=lambda index: 30 - index)
    page.goto(f"/studies/{sent(service, case, 'volume', outlined=False)}")
    expect(page.locator(".job")).to_contain_text("Waits for a mark")
    page.get_by_role("link", name="Draw the mark").click()
    expect(page.locator("#place-text")).to_have_text("image 26")
    if tool == "mouse":
        page.locator("#slice").hover()
        page.mouse.wheel(0, -100)
        expect(page.locator("#place-text")).to_have_text("image 27")
        draw(page, (23, 33), (43, 33))
    else:
        page.locator("#slice").press("PageUp")
        expect(page.locator("#place-text")).to_have_text("image 27")
        for key in ("Shift+ArrowLeft", "Enter", "Shift+ArrowRight", "Shift+ArrowRight", "Enter"):
            page.keyboard.press(key)
    expect(page.locator("#length")).to_have_text(re.compile(r"(19\.9|20\.[01]) mm on image 27"))
    expect(page.locator("#growth")).to_contain_text("The outline lies on")
    outline = page.locator("#slice .outline").evaluate("path => path.getBBox().width")
    assert outline == pytest.approx(20, abs=4)
    press(page, "Save and analyse", "Saved a 20 mm mark, and asked for volume")
    expect(page.get_by_role("main")).to_contain_text("20 mm on image 27 of series 1")
    (job,) = service.settled(case.uid)
    (lesion,) = service.findings(job)["regions"]
    assert lesion["measurements"]["volume_ml"] == pytest.approx(case.mask().volume_ml, rel=0.5)


def test_a_paused_queue_is_worked_by_keyboard_then_reviewed(page, service, pacs, tmp_path):
    cases = [Case(tmp_path / name, f"TOY-{name}") for name in ("KEEP", "SEND")]
    page.goto("/")
    press(page, "Echo pacs", "answers")
    press(page, "Pause unruly", "Paused unruly")
    expect(page.locator("#attention")).to_contain_text("The unruly pipeline is paused")
    page.goto("/jobs?pipeline=unruly")
    first = sent(service, cases[0], "unruly")
    expect(page.locator("#list tbody tr")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("x")
    sent(service, cases[1], "unruly")
    expect(page.locator("#list tbody tr")).to_have_count(2)
    expect(page.locator("tr:has(:checked):focus-within")).to_contain_text("TOY-KEEP")
    press(page, "Raise priority", "Raised the priority of 1 job")
    assert [job.study_id for job in service.rows(JobRow, urgent=True)] == [first]
    for button, answer in (("Cancel jobs", "Cancelled 2 jobs"), ("Retry", "Retried 2 jobs")):
        page.get_by_label("Choose all").check()
        press(page, button, answer, sure=button != "Retry")
    page.keyboard.type("go")
    press(page, "Resume unruly", "Resumed unruly")
    kept, approved = (service.settled(case.uid)[0] for case in cases)
    assert not any(pacs.find(StudyInstanceUID=case.uid) for case in cases)
    page.keyboard.type("gr")
    press(page, f"Keep back job {kept.id}", "Kept back 1 job", sure=True)
    press(page, f"Approve job {approved.id}", "Approved 1 job", sure=True)
    service.settled(cases[1].uid)
    assert [bool(pacs.find(StudyInstanceUID=case.uid)) for case in cases] == [False, True]


def test_a_reader_approves_only_the_result_that_they_aimed_at(page, browser, service, tmp_path):
    cases = [Case(tmp_path / name, f"TOY-{name}") for name in ("FIRST", "NEXT", "LAST")]
    for case in cases:
        sent(service, case, "unruly")
    jobs = sorted((service.settled(case.uid)[0] for case in cases), key=lambda job: job.id)
    first = service.rows(StudyRow, id=jobs[0].study_id)[0]
    accounts.add_user(service.ledger, "test", "rad", Access.READER, PASSWORD)
    theirs = browser.new_page(base_url=service.settings.monitor.url)
    theirs.set_default_timeout(PATIENCE_MS)
    theirs.goto(f"/open?study_uid={first.uid}")
    log_in(theirs, "rad", PASSWORD)
    expect(theirs).to_have_url(re.compile(f"/studies/{first.id}$"))
    expect(theirs.get_by_role("link", name="Erase patient")).to_have_count(0)
    theirs.goto("/")
    approve = [theirs.get_by_role("button", name=f"Approve job {job.id}") for job in jobs]
    theirs.evaluate("Promise.all([...document.images].slice(0, 3).map(image => image.decode()))")
    places = [button.bounding_box() for button in approve[1:]]

    approve[0].dblclick()
    expect(theirs.locator("#confirm")).to_contain_text(first.patient_id)
    # As the second half of a double click would, were the dialog's button under the pointer.
    theirs.locator("#confirm .primary").dispatch_event("click", {"detail": 2})
    expect(theirs.locator("#confirm")).to_be_visible()
    theirs.locator("#confirm .primary").dblclick()
    expect(theirs.locator("#toasts")).to_contain_text(
        re.compile(f"Approved 1 job.*{first.patient_id}", re.DOTALL)
    )
    expect(theirs.locator(f"#held-{jobs[0].id}")).to_have_class("card gone")
    service.command(commands.reject, jobs[1].id)  # a colleague, at another screen
    expect(theirs.locator(f"#held-{jobs[1].id}")).to_have_class("card gone")
    assert approve[2].bounding_box() == places[1]
    releases = [service.rows(JobRow, id=job.id)[0].release for job in jobs]
    assert releases == ["released", "kept-back", "held"]

    # Where a control does have to move, it takes no click at first.
    assert (
        theirs.evaluate("""() => {
      const button = document.querySelector("main button:enabled");
      steadily(() => document.querySelector(".gone").remove());
      return getComputedStyle(button).pointerEvents;
    }""")
        == "none"
    )
    theirs.get_by_role("heading", level=1).select_text()
    expect(theirs.locator("#live")).to_have_text("Paused: text selected")
    theirs.close()


def test_saved_marks_are_shown_and_removed_and_wake_no_cancelled_job(page, service, tmp_path):
    case = Case(tmp_path, "TOY-TWO")
    study_id = sent(service, case, "unruly", outlined=False)
    page.goto("/worklist")
    expect(page.locator("#list")).to_contain_text("TOY-TWO")
    page.goto(f"/studies/{study_id}")
    press(page, "Cancel job", "Cancelled 1 job", sure=True)
    page.get_by_role("link", name="Mark a lesion").click()
    expect(page.get_by_label("Pipeline to ask for")).to_have_value("")
    expect(page.locator("#place-text")).to_contain_text("image")
    draw(page, (23, 33), (43, 33))
    page.get_by_label("Pipeline to ask for").select_option("alt")
    expect(page.locator("#growth")).to_contain_text("alt cannot use this mark")
    expect(page.locator("#save")).to_be_disabled()
    page.get_by_label("Pipeline to ask for").select_option("volume")
    press(page, "Save and analyse", "Saved a 20 mm mark")
    service.settled(case.uid)

    page.get_by_role("link", name="Mark a lesion").click()
    expect(page.locator("#slice .saved.here")).to_have_count(1)
    draw(page, (4, 8), (16, 8))
    press(page, "Save and analyse", "Saved a 12 mm mark")
    page.get_by_role("link", name="Show or remove").click()
    page.get_by_role("button", name="Remove 12 mm").click()
    page.locator("#confirm .primary").click()
    expect(page.locator("#saved tr")).to_contain_text(["20 mm"])
    expect(page.locator("#saved tr")).to_have_count(1)
    assert len(service.rows(MarkRow, study_id=study_id)) == 1
    (cancelled,) = (job for job in service.settled(case.uid) if job.pipeline == "unruly")
    assert cancelled.reason == "Cancelled by admin."


def test_rules_are_tried_then_a_pipeline_run_and_its_prior_chosen(page, service, pacs, tmp_path):
    oldest, older, case = (Case(tmp_path / str(y), "TOY-P", year=y) for y in (2021, 2023, 2026))
    pacs.store(*oldest.files, *older.files)
    study_id = sent(service, case, "volume", outlined=False)
    page.goto(f"/studies/{study_id}")
    expect(page.locator(".job")).to_contain_text("Waits for a mark")
    press(page, "Run now", "Ended the wait of 1 job", sure=True)
    assert service.settled(case.uid)[0].state == "declined"
    page.get_by_role("link", name="Try the rules").click()
    expect(page.locator("#dry-run-volume")).to_contain_text("Yes, as it was sent to COREAD_VOLUME")
    expect(page.locator("#dry-run-follow")).to_contain_text("No.")
    page.go_back()
    page.get_by_label("Pipeline to run").select_option("follow")
    press(page, "Run pipeline", "Asked for follow on 1 study")
    expect(page.locator(".summary")).to_have_text("2023")
    page.get_by_role("link", name="Choose the prior").click()
    page.get_by_label("2021-01-15").check()
    service.command(commands.set_paused, Pausable.PIPELINE, "follow", paused=True)
    press(page, "Compare with this study", "The follow pipeline is paused")
    expect(page.locator(".job", has_text="This is the earlier result")).to_contain_text(
        "2023-01-15"
    )
    expect(page.locator(".timeline")).to_contain_text("The study of 2021-01-15")
    service.command(commands.set_paused, Pausable.PIPELINE, "follow", paused=False)
    expect(page.locator(".job:not(.earlier) .summary")).to_have_text("2021")
    expect(page.locator(".job").first).to_contain_text("Compared with the study of 2021-01-15")
    expect(page.locator(".job.earlier").first).to_contain_text("replaced")
    eventually(lambda: pacs.find(StudyInstanceUID=case.uid, SeriesDescription="*rejection note"))

    card = page.locator(".job:not(.earlier)", has_text="follow #")
    card.get_by_label("Pathology outcome").fill("stable")
    (job,) = service.rows(
        JobRow, pipeline="follow", study_id=service.study(case.uid).id, is_current=True
    )
    with service.ledger.write() as tx:
        store_outcomes(tx, "ann", "follow", {job.study_id: "better"})
    expect(page.locator(".timeline")).to_contain_text("follow: better")
    card.get_by_role("button", name="Save outcome").click()
    expect(page.locator(".toast")).to_contain_text("set to better by ann")
    expect(card.get_by_label("Pathology outcome")).to_have_value("better")
    card.get_by_label("Pathology outcome").fill("stable")
    card.get_by_role("button", name="Save outcome").click()
    eventually(lambda: service.rows(OutcomeRow, label="stable"))
    page.goto("/models/follow")
    (sheet := tmp_path / "sheet.csv").write_text(
        "Patient ID;Outcome\nTOY-P;worse\n" + "X;worse\n" * 250
    )
    page.get_by_label("A CSV file").set_input_files(sheet)
    press(page, "Import", "Imported 0 outcomes.\nLine 2 differs from the outcome that admin stored")
    page.reload()
    expect(page.locator("#left-out")).to_contain_text("Line 252 names no study")
    page.get_by_label("A CSV file").set_input_files(sheet)
    page.get_by_label("Replace outcomes").check()
    press(page, "Import", "Imported 1 outcome, of which 1 replaced a different one")
    expect(page.locator("#outcomes h2")).to_contain_text("1 worse")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export for training").click()
    assert b",worse," in download.value.path().read_bytes()


def test_a_model_is_activated_and_rolled_back(page, service, tmp_path):
    shipped, store = (
        load_pipeline("habitat").shipped_model(),
        ModelStore(service.settings.models_dir),
    )
    ids = {}
    for name, changes in {"ours": {}, "later": {}, "uncited": {"sources": ()}}.items():
        card = shipped.card.model_copy(update={"name": name} | changes)
        save_bundle(replace(shipped, card=card), tmp_path / name)
        ids[name] = store.install(tmp_path / name).id
    page.goto("/models")
    page.locator("#models-habitat a").click()
    press(page, f"Activate {ids['uncited']}", "cite no source", sure=True)
    press(page, f"Activate {ids['ours']}", "habitat now uses ours", sure=True)
    assert store.active_id("habitat") == ids["ours"]
    page.get_by_role("button", name="Roll back").click()
    # Meanwhile another admin moves on, so that a roll-back would no longer reach `shipped`.
    store.activate("habitat", ids["later"])
    page.locator("#confirm .primary").click()
    expect(page.locator("#toasts")).to_contain_text("Nothing was changed")
    press(page, "Roll back", "habitat now uses ours", sure=True)


def test_a_new_read_only_user_sees_but_cannot_act(page, browser, service):
    page.goto("/access")
    page.get_by_label("The new user's name").fill("reader")
    page.keyboard.press("Enter")
    expect(page.locator("#secret")).to_be_visible()
    password = page.locator("#secret input").input_value()
    page.keyboard.press("Escape")

    theirs = browser.new_page(base_url=service.settings.monitor.url)
    theirs.set_default_timeout(PATIENCE_MS)
    theirs.goto("/")
    log_in(theirs, "reader", password)
    expect(theirs.locator("#pipelines")).to_contain_text("volume")
    expect(theirs.get_by_role("main").get_by_role("button")).to_have_count(0)
    theirs.goto("/audit")
    expect(theirs.get_by_role("heading", level=1)).to_have_text("Not allowed")
    theirs.get_by_role("button", name="Log out").click()
    expect(theirs).to_have_url(re.compile("/login$"))
    page.goto("/audit?actor=reader")
    expect(page.locator("#list tbody tr")).to_contain_text(["logged out", "logged in"])
    page.goto("/setup")
    page.get_by_role("link", name="Run all checks").click()
    expect(page.get_by_role("row", name="Destination pacs")).to_contain_text("answers")
    page.goto("/audit?actor=Admin")
    expect(page.locator("#list tbody tr").first).to_contain_text("ran the checks")
