"""A ledger that has lost results which a real Orthanc still shows."""

import re
from contextlib import contextmanager

import pytest
from pydicom.uid import KeyObjectSelectionDocumentStorage

from node.admin.withdraw import withdraw
from node.ledger.schema.base import Base
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.studies import StudyRow
from node.messages.content import REPLACEMENT_NOTICE
from pipelines.identity import is_result_uid
from testbed.receivers import Ris
from tests.support.parts import rows
from tests.traffic.site import Site
from tests.traffic.stepping import SteppedService

SOON = (11, 5, 5)


@contextmanager
def lost_in_a_restore(site):
    """Afterwards the ledger and the spool are as they were before."""
    tables, spool = Base.metadata.sorted_tables, site.ledger.settings.spool_dir
    files = set(spool.rglob("*.dcm"))
    with site.ledger.read() as tx:
        backup = {table: tx.execute(table.select()).mappings().all() for table in tables}
    yield
    for path in set(spool.rglob("*.dcm")) - files:
        path.unlink()
    with site.ledger.write() as tx:
        for table in reversed(tables):
            tx.execute(table.delete())
        for table in filter(backup.get, tables):
            tx.execute(table.insert(), [dict(row) for row in backup[table]])


def analyse(site, pipeline="sum"):
    site.push("study", pipeline)
    site.service.run_for(*SOON)


def shown(site, title="Sum"):
    ours = (one for one in site.pacs.held.values() if is_result_uid(one.SOPInstanceUID))
    return [one for one in ours if title in one.SeriesDescription]


def report(site, title="Sum"):
    (one,) = (one for one in shown(site, title) if one.Modality == "SR")
    return one


def editions(site):
    found = (re.search(r"rev (\d+)", one.SeriesDescription) for one in shown(site))
    return {int(one[1]) if one else 1 for one in found}


def predecessors(document):
    return {
        item.ReferencedSOPInstanceUID
        for study in document.get("PredecessorDocumentsSequence", ())
        for series in study.ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    }


def test_a_result_made_again_replaces_the_lost_one_and_no_other(new_site):
    site = new_site()
    with lost_in_a_restore(site):
        analyse(site)
        analyse(site, "change")
    lost, other = report(site), report(site, "Change")
    analyse(site)
    assert (editions(site), predecessors(report(site))) == ({2}, {lost.SOPInstanceUID})
    made = f"{lost.SeriesDate[:4]}-{lost.SeriesDate[4:6]}-{lost.SeriesDate[6:]}"
    assert f"This replaces the earlier result of {made}" in report(site).to_json()
    second = report(site)
    site.draw(7, deleting=True)
    site.service.run_for(*SOON, 2000)
    assert (editions(site), predecessors(report(site))) == ({3}, {second.SOPInstanceUID})
    assert report(site, "Change") == other
    assert not site.pacs.unknown_rejected


def test_a_later_edition_stands_until_new_input_replaces_it(new_site):
    site = new_site()
    analyse(site)
    with lost_in_a_restore(site):
        site.draw(7)
        site.service.run_for(*SOON)
    lost = report(site)
    site.service.run_for(200, 5)
    assert report(site) == lost
    analyse(site)
    assert editions(site) == {3}
    assert lost.SOPInstanceUID in predecessors(report(site))


def test_withdrawing_a_result_rejects_its_lost_edition_too(new_site):
    site = new_site()
    analyse(site)
    with lost_in_a_restore(site):
        site.draw(7)
        site.service.run_for(*SOON)
    site.service.run_for(200)
    (job,) = rows(site.ledger, JobRow, release=Release.RELEASED)
    withdraw(site.ledger, "admin", job.id, "A test.", unsafe=False)
    site.service.run_for(1)
    assert [one.SeriesDescription for one in shown(site)] == ["AI RESEARCH WITHDRAWN: Sum"]


@pytest.mark.parametrize("why", ["queued in the backup", "the PACS was down"])
def test_a_result_made_in_ignorance_is_made_again(new_site, why):
    site = new_site()
    if why == "queued in the backup":
        site.push("study", "sum")
        site.service.now += 11
        site.service.schedule()
    with lost_in_a_restore(site):
        analyse(site)
    lost = report(site)
    if why == "the PACS was down":
        site.push("study", "sum")
        site.outage(10)
    site.service.run_for(*SOON, 200, 5)
    assert editions(site) == {2}
    assert lost.SOPInstanceUID in predecessors(report(site))
    site.settle()


def test_lost_findings_do_not_give_way_to_a_refusal(new_site):
    site = new_site()
    with lost_in_a_restore(site):
        analyse(site)
    before = shown(site)
    site.pacs.remove([key for key, one in site.pacs.held.items() if one.Modality == "RTSTRUCT"])
    site.push("images", "sum")
    site.service.run_for(11, 70, 90_000, 5)
    assert shown(site) == before
    assert [job.state for job in rows(site.ledger, JobRow)] == ["declined"]


def test_a_pacs_that_ignores_notes_is_told_once(new_site):
    site = new_site()
    site.service.after_delivery = lambda: None
    for _ in range(2):
        with lost_in_a_restore(site):
            analyse(site)
        assert not rows(site.ledger, StudyRow)
    analyse(site)
    site.service.run_for(200, 2000)
    reports = sorted(one.SeriesDescription for one in site.pacs.datasets(Modality="SR"))
    assert reports == [f"AI RESEARCH {rev}Sum: report" for rev in ("", "rev 2 ", "rev 3 ")]
    assert len(site.pacs.find(SOPClassUID=KeyObjectSelectionDocumentStorage)) == 2


def test_the_ris_keeps_one_report_and_is_told_of_the_lost_one(pacs, patched, tmp_path):
    with Ris() as ris:
        destinations = [{"name": to, "address": to} for to in (pacs.address, ris.address)]
        service = SteppedService(tmp_path / "data", patched, destinations=destinations)
        pacs.know("COREAD_SUM", service.settings.receive.port)
        site = Site(pacs, service, tmp_path)
        with lost_in_a_restore(site):
            analyse(site)
        analyse(site)
    lost, new = ris.messages
    assert lost["OBR.3"] == new["OBR.3"]
    assert [REPLACEMENT_NOTICE in str(one) for one in (lost, new)] == [False, True]
