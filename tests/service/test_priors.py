from datetime import date

from pydicom import dcmread

from node.ledger import commands
from testbed.ports import free_port
from testbed.service import Service
from tests.support.toy import Case


def compared(service, case):
    (job,) = service.settled(case.uid)
    return service.findings(job)


def follow_up(service, folder, patient_id, **visit):
    case = Case(folder / "follow-up", patient_id, **visit)
    service.push(case.images, to="COREAD_FOLLOW")
    return case


def test_the_latest_comparable_earlier_study_is_fetched_and_starts_nothing(service, pacs, tmp_path):
    visits = {2020: "Phantom", 2023: "Phantom", 2025: "Other", 2027: "Phantom"}
    cases = {
        year: Case(tmp_path / str(year), "HISTORY", year=year, description=description)
        for year, description in visits.items()
    }
    pacs.store(*(case.images for case in cases.values()))
    case = follow_up(service, tmp_path, "HISTORY")
    assert compared(service, case)["summary"] == "2023"
    assert service.settled(cases[2023].uid) == []
    assert not service.study(cases[2023].uid).pushed

    service.command(commands.choose_prior, service.settled(case.uid)[0].id, cases[2020].uid)
    assert compared(service, case)["summary"] == "2020"


def test_another_person_with_the_same_id_is_never_compared(service, pacs, tmp_path):
    namesake = Case(tmp_path / "a", "SHARED", year=2024, birth_date=date(1999, 9, 9))
    elsewhere = Case(tmp_path / "b", "SHARED", year=2023)
    for path in elsewhere.files:
        dataset = dcmread(path)
        dataset.IssuerOfPatientID = "ANOTHER HOSPITAL"
        dataset.save_as(path)
    pacs.store(namesake.images)
    service.push(elsewhere.images)
    findings = compared(service, follow_up(service, tmp_path, "SHARED"))
    assert findings["prior_study_uid"] is None
    assert "birth date differs" in findings["summary"]
    assert "who issued" in findings["summary"]


def test_a_prior_pushed_late_reopens_the_comparison_with_its_findings(service, tmp_path):
    case = follow_up(service, tmp_path, "LATE-PRIOR")
    assert compared(service, case)["details"] == {"failed": False}
    earlier = Case(tmp_path / "earlier", "LATE-PRIOR", year=2021)
    service.push(earlier.images, to="COREAD_FOLLOW")
    service.settled(earlier.uid)
    findings = compared(service, case)
    assert (findings["summary"], findings["details"]) == ("2021", {"known": True})


def test_a_failed_search_is_not_reported_as_no_prior(tmp_path, toys):
    with Service(
        tmp_path / "service",
        env=toys,
        archive={"address": f"DOWN@127.0.0.1:{free_port()}"},
        routing={"wait_for_prior_s": 2},
        work={"pipelines": ["follow"]},
    ) as service:
        findings = compared(service, follow_up(service, tmp_path, "UNREACHABLE"))
    assert findings["details"] == {"failed": True}
    assert "could not be searched" in findings["summary"]
