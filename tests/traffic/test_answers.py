"""What a reader finds in the PACS while a result waits, is made again, or cannot be."""

from datetime import date

import pytest
from pydicom import dcmread

from node.ledger import commands
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import StudyRow
from node.route.priors import check_chosen_prior
from pipelines.errors import InputError
from pipelines.identity import is_result_uid
from tests.support.parts import rows
from tests.support.toy import Case
from tests.traffic.toys import Change, Sum

pytestmark = pytest.mark.parametrize("new_site", ["sqlite-dimse"], indirect=True)


def ours(site, modality="SR"):
    held = [one for one in site.pacs.held.values() if is_result_uid(one.SOPInstanceUID)]
    return [one for one in held if one.Modality == modality]


def words(report):
    return " ".join(item.value for item in report.iterall() if item.keyword == "TextValue")


def current(site):
    (study,) = rows(site.ledger, StudyRow, uid=site.case.uid)
    (job,) = rows(site.ledger, JobRow, study_id=study.id, is_current=True)
    return job


def answered(new_site, pipeline):
    site = new_site()
    site.push("study", pipeline)
    site.service.run_for(11, 2000)
    return site, current(site)


def unmarked(new_site):
    site = new_site()
    site.pacs.remove(i for i, one in site.pacs.held.items() if one.Modality == "RTSTRUCT")
    site.push("images", "sum")
    site.service.run_for(11, 30)
    assert ours(site) == []
    site.service.run_for(30)
    return site


def choose(site, job, uid):
    with site.ledger.write() as tx:
        commands.choose_prior(tx, "admin", job.id, uid)


def test_an_unmarked_study_is_answered_at_once_and_the_mark_replaces_the_answer(new_site):
    site = unmarked(new_site)
    (advice,) = ours(site)
    assert "Not analysed" in advice.SeriesDescription and "looks for a mark" in words(advice)
    assert (current(site).state, current(site).need) == ("waiting", "mark")
    site.pacs.put([dcmread(site.case.outline(hour=1))])  # saved in the viewer, not forwarded
    site.service.run_for(130, 11)
    (result,) = ours(site)
    assert "Checksum" in words(result) and advice.SOPInstanceUID in site.pacs.rejected
    assert result.SeriesDescription.startswith("AI RESEARCH rev 2 Sum")
    assert result.SeriesNumber == advice.SeriesNumber + 100


def test_a_mark_that_never_comes_brings_no_second_answer(new_site):
    site = unmarked(new_site)
    job = current(site)
    site.report()
    site.service.run_for(11, 70, 86_400, 10)
    assert (current(site).id, current(site).state) == (job.id, "declined")
    assert len(ours(site)) == 1 and not site.pacs.rejected


def test_an_unfit_prior_is_refused_and_the_comparison_stands(new_site, tmp_path, monkeypatch):
    site, job = answered(new_site, "change")
    other = Case(tmp_path / "other", site.patient_id, year=2023, birth_date=date(1999, 9, 9))
    older = Case(tmp_path / "older", site.patient_id, year=2022)
    site.pacs.put([dcmread(path) for path in (*other.files, *older.files)])
    with pytest.raises(InputError, match="birth date differs"):
        check_chosen_prior(site.ledger, job, other.uid)
    with monkeypatch.context() as patch:
        patch.setattr(
            Change, "why_not_comparable", lambda _, __, one: one.uid == older.uid and "no STIR"
        )
        with pytest.raises(InputError, match="no STIR"):
            check_chosen_prior(site.ledger, job, older.uid)
        choose(site, job, older.uid)
        site.service.run_for(1, 2000)
    assert current(site).id == job.id and not site.pacs.rejected
    check_chosen_prior(site.ledger, job, older.uid)
    choose(site, job, older.uid)
    site.service.run_for(1, 2000)
    assert current(site).id != job.id and len(ours(site)) == 1


def test_a_new_comparison_outlasts_an_outage_and_can_be_cancelled(new_site, tmp_path):
    site, job = answered(new_site, "change")
    older = Case(tmp_path, site.patient_id, year=2022)
    site.pacs.put([dcmread(path) for path in older.files])
    site.pacs.stop()
    try:
        choose(site, job, older.uid)
        site.service.run_for(0, 5)
        assert current(site).need == "prior"
        site.command("cancel", "change")
        site.service.run_for(5)
        assert current(site).id == job.id
        choose(site, job, older.uid)
        site.service.run_for(0, 5)
    finally:
        site.pacs.start()
    site.service.run_for(60)
    assert current(site).id != job.id and current(site).state == "done"


def test_only_a_retry_applies_a_new_version_and_its_failure_takes_nothing(new_site, monkeypatch):
    site, job = answered(new_site, "sum")
    monkeypatch.setattr(Sum, "version", "2")
    site.report()
    site.service.run_for(11)
    assert current(site).id == job.id
    with monkeypatch.context() as patch:
        patch.setattr(Sum, "run", lambda *_: 1 / 0)
        site.command("retry", "sum")
        site.service.run_for(1, 10, 10, 10)
    assert current(site).state == "failed" and not site.pacs.rejected
    site.command("retry", "sum")
    site.service.run_for(1)
    assert current(site).state == "done" and site.pacs.rejected


def test_a_result_of_the_wrong_patient_is_withdrawn_under_the_right_one(new_site):
    site, job = answered(new_site, "sum")
    site.correct(True, "study")
    site.service.run_for(11, 11, 11)
    (task,) = rows(site.ledger, WithdrawalRow)
    assert (task.job_id, task.destination) == (job.id, "pacs")
    assert {one.PatientID for one in site.pacs.held.values()} == {site.patient_id}
    assert sum("WITHDRAWN" in one.SeriesDescription for one in ours(site, "OT")) == 1
