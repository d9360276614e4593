"""What a RIS and a FHIR server show as a result is corrected, withdrawn and erased."""

import random

import pytest

from node.admin.withdraw import check_removal, withdraw
from node.config import Settings
from node.ledger import commands, resending
from node.ledger.database import open_ledger
from node.ledger.results.recalls import withdraw_flawed
from node.ledger.results.standing import patient_corrected
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import FindingsRow, JobRow, Release
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.operations import EventRow, Pausable
from node.ledger.studies.erasure import erase_records
from pipelines.errors import InputError
from testbed.receivers import FhirServer, Ris
from tests.messages.results import Hospital, measured
from tests.support.monitor import monitoring


@pytest.fixture
def ris():
    with Ris() as one:
        yield one


@pytest.fixture
def fhir():
    with FhirServer() as one:
        yield one


@pytest.fixture
def site(tmp_path, ris, fhir):
    return Hospital(tmp_path, {"address": ris.address}, {"address": fhir.address})


def take_back(site, job):
    return withdraw(site.ledger, "admin", job.id, "A test.", unsafe=False)


def test_a_result_is_corrected_and_withdrawn(site, ris, fhir):
    site.analysed(measured(a=1, b=2))
    site.send()
    job = site.analysed(measured(b=3))
    site.send()
    assert ris.shown() == fhir.shown() == [("P1", 3)]
    assert fhir.statuses() == ["entered-in-error", "preliminary"]
    assert take_back(site, job) == ["to0", "to1"]
    assert {row.state for row in site.send()} == {"delivered"}
    assert ris.statuses() == ["P", "C", "X"] and list(ris.reports.values()) == [{}]
    assert fhir.statuses() == ["entered-in-error"] * 2 and not fhir.shown()
    (task,) = site.rows(WithdrawalRow, confirmed_at=None)
    with pytest.raises(InputError, match="to0 takes messages"):
        check_removal(site.ledger, "admin", task.id)


def test_a_retry_is_the_same_message_and_creates_nothing_twice(site, ris, fhir):
    ris.behaviour = fhir.behaviour = "lose"
    job = site.analysed(measured(a=1))
    assert {row.state for row in site.send()} == {"pending"}
    ris.behaviour = fhir.behaviour = "take"
    site.send()
    site.command(resending.resend, site.settings, "admin", job.id)
    site.send()
    assert len(ris.messages) == len(fhir.bundles) == 3
    assert len(set(map(str, ris.messages))) == len(set(fhir.bundles)) == 1
    assert ris.shown() == fhir.shown() == [("P1", 1)]


def test_what_was_never_sent_is_neither_corrected_nor_withdrawn(site, ris, fhir):
    site.analysed(None)
    assert not site.send()
    ris.behaviour = fhir.behaviour = "refuse"
    job = site.analysed(measured(a=1))
    site.send()
    assert take_back(site, job) == []
    site.analysed(measured(a=2))
    site.analysed(measured(a=3))
    ris.behaviour = fhir.behaviour = "take"
    site.send()
    assert (ris.statuses(), fhir.statuses()) == (["P"], ["preliminary"])
    assert "replaces" not in str(ris.messages[0]) and b"replaces" not in fhir.bundles[0]


def test_a_held_result_waits_for_approval_and_a_paused_destination_for_its_turn(tmp_path, ris):
    site = Hospital(tmp_path, {"address": ris.address}, review={"alt": "hold"})
    site.analysed(measured(a=1))
    job = site.analysed(measured(a=2))
    assert not site.send()
    site.command(commands.set_paused, "admin", Pausable.DESTINATION, "to0", paused=True)
    site.command(commands.approve, site.settings, "admin", job.id)
    assert site.send() and not ris.messages
    site.command(commands.set_paused, "admin", Pausable.DESTINATION, "to0", paused=False)
    held = site.analysed(measured(a=3))
    with site.ledger.write() as tx:
        tx.get(JobRow, held.id).flaw = "unsafe"
    withdraw_flawed(site.ledger)
    site.send()
    assert (ris.statuses(), ris.shown()) == (["P"], [("P1", 2)])


def test_a_withdrawal_that_is_retried_is_not_overtaken(site, ris):
    site.analysed(measured(a=1))
    site.send()
    site.analysed(None)
    ris.behaviour = "refuse"
    site.send(rounds=3)
    ris.behaviour = "take"
    site.analysed(measured(a=2))
    site.now -= 61  # the new message is due, and the withdrawal is not
    site.send()
    site.send()
    assert ris.statuses() == ["P", "X", "P"] and "gave no result" in ris.messages[1]["NTE.3"]
    assert ris.messages[2]["OBR.3"] != ris.messages[0]["OBR.3"]


def test_a_corrected_patient_loses_the_result_and_can_be_erased(site, ris, fhir, tmp_path):
    for ml in (1, 2):
        site.analysed(measured(a=ml), id="FORMER", name="Wrong^Person")
        site.send()
    with site.ledger.write() as tx:
        patient_corrected(tx, tx.lock_study(site.study_id))
    site.analysed(measured(a=3))
    withdraw_flawed(site.ledger)

    def erase():
        hosts = {site.study_id: set()}
        site.command(erase_records, site.settings, "admin", "FORMER", [], hosts, [])

    with pytest.raises(InputError, match="Confirm its removal"):
        erase()
    site.send()
    assert ris.shown() == fhir.shown() == [("P1", 3)]
    told = [(message["PID.3"], message["OBR.25"]) for message in ris.messages[2:]]
    assert told == [("FORMER", "X"), ("P1", "P")]
    for task in site.rows(WithdrawalRow, confirmed_at=None):
        site.command(commands.confirm_removal, "admin", task.id)
    erase()
    assert site.ledger.clear_journal()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if b"FORMER" in path.read_bytes()]
    site.analysed(measured(a=4))
    site.send()
    assert ris.shown() == fhir.shown() == [("P1", 4)]


def test_a_study_without_a_patient_id_sends_nothing_and_says_so(site):
    site.analysed(measured(a=1), id="")
    assert not site.send() and site.rows(EventRow, action="no message sent")


def test_a_resend_reaches_a_destination_that_was_added_later(tmp_path, ris):
    site = Hospital(tmp_path)
    job = site.analysed(measured(a=1))
    site.settings = Settings(
        data_dir=tmp_path, destinations=[{"name": "r", "address": ris.address}]
    )
    site.ledger = open_ledger(site.settings, clock=lambda: site.now)
    site.command(resending.resend, site.settings, "admin", job.id)
    site.send()
    assert ris.shown() == [("P1", 1)] and len(site.rows(FindingsRow)) == 1


def test_whatever_happens_both_end_with_the_released_result(site, ris, fhir):
    chance = random.Random(22)
    for _ in range(12):
        expected = None
        while expected is None or chance.random() < 0.7:
            released = site.rows(JobRow, release=Release.RELEASED)
            step, expected = chance.random(), []
            if step < 0.15 and released:
                take_back(site, released[0])
            elif step < 0.3:
                site.analysed(None)
            else:
                patient = chance.choice(["P1", "P1", "P1", "P2"])
                labels = chance.sample("abcd", chance.randint(1, 2))
                volumes = {label: chance.randint(1, 999) for label in labels}
                site.analysed(measured(**volumes), id=patient)
                expected = sorted((patient, ml) for ml in volumes.values())
            ris.behaviour = fhir.behaviour = chance.choice(["take", "refuse", "lose", "lose"])
            site.send(rounds=chance.choice([0, 1, 1]))
        ris.behaviour = fhir.behaviour = "take"
        site.send()
        assert not site.rows(DeliveryRow, state="pending")
        assert ris.shown() == fhir.shown() == expected


def test_one_studys_trouble_holds_up_no_other(site, ris):
    ris.behaviour = "refuse"
    site.analysed(measured(a=1))
    site.send(rounds=3)
    ris.behaviour, site.study_id = "take", site.study()
    site.analysed(measured(a=2), id="P2")
    site.now -= 61  # only the second is due
    site.send()
    assert ris.shown() == [("P2", 2)]


def test_the_monitor_shows_messages_as_what_they_are(tmp_path, ris):
    site = Hospital(tmp_path / "data", {"address": ris.address})
    job = site.analysed(measured(a=1))
    (delivery,) = site.send()
    take_back(site, job)
    with monitoring(tmp_path, destinations=site.settings.destinations) as monitor:
        web = monitor.with_token()
        file = web.get(f"/api/results/{delivery.result_id}.dcm")
        assert file.text.startswith("MSH|") and ".hl7" in file.headers["Content-Disposition"]
        browser = monitor.logged_in("ann")
        assert "Withdrawal message" in browser.get(f"/studies/{site.study_id}").text
