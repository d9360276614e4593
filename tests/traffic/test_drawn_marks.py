"""A mark that was drawn in the monitor is in no PACS, so it must outlast its study's images."""

import io
import zipfile

import pytest
from pydicom import dcmread

from node.admin.erase import erase_patient
from node.admin.marking.marks import DrawnLine, save_mark
from node.admin.marking.slices import StackReference
from node.ledger import commands
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.monitor import MarkRow, OutcomeRow
from node.ledger.schema.studies import InstanceRow, SetAside, StudyRow
from node.ledger.studies.marks import remove_marks
from node.models.export import export_cases
from node.spool.files import Spool
from tests.support.parts import rows
from tests.traffic.test_holdings import SOON, summaries

DAY_S = 86_400


def prior_of(site):
    (study,) = rows(site.ledger, StudyRow, uid=site.prior.uid)
    return study


def files_of(site):
    return list(Spool(site.ledger.settings.spool_dir).study_dir(site.prior.uid).glob("*.dcm"))


def expire(site):
    site.service.run_for(31 * DAY_S, 4 * DAY_S, 4 * DAY_S)


def assert_dormant(site):
    study, (file,) = prior_of(site), files_of(site)
    (row,) = rows(site.ledger, InstanceRow, study_id=study.id)
    assert (row.set_aside, dcmread(file).SOPInstanceUID) == (SetAside.DORMANT, row.sop_uid)
    assert (study.instance_count, study.size_bytes) == (0, 0)


def assert_whole(site, objects):
    study = prior_of(site)
    assert study.instance_count == len(files_of(site)) == objects
    assert study.size_bytes == sum(file.stat().st_size for file in files_of(site))
    assert {row.set_aside for row in rows(site.ledger, InstanceRow, study_id=study.id)} == {None}


@pytest.fixture
def site(new_site):
    """The earlier visit was marked in the monitor and analysed, and its images have expired."""
    site = new_site()
    site.push("prior")
    site.service.run_for(*SOON)
    study = prior_of(site)
    series = StackReference(study.id, study.revision, 0)
    save_mark(site.ledger, "ann", DrawnLine(series, 4, (0.35, 0.5, 0.65, 0.5), "marks"))
    site.service.run_for(*SOON, 5)
    assert summaries(site) == ["Marks: 1."]
    assert_whole(site, 9)
    expire(site)
    assert_dormant(site)
    return site


def test_a_follow_up_finds_the_mark_on_its_expired_prior(site):
    site.push("images")
    (study,) = rows(site.ledger, StudyRow, uid=site.case.uid)
    with site.ledger.write() as tx:
        commands.ask(tx, "ann", study.id, "marks")
    site.service.run_for(*SOON, 60, 60)
    assert sorted(summaries(site)) == ["Marks: 0 after 1.", "Marks: 1."]
    assert_whole(site, 9)
    expire(site)
    assert_dormant(site)


def test_images_that_are_sent_again_meet_their_mark_and_keep_their_result(site):
    released = [job.id for job in rows(site.ledger, JobRow) if job.release]
    site.push("prior")
    site.service.run_for(*SOON, 60)
    assert_whole(site, 9)
    assert [job.id for job in rows(site.ledger, JobRow) if job.release] == released


@pytest.mark.parametrize("returned", [0, 1])
def test_an_export_has_the_mark_beside_the_fetched_images(site, returned):
    site._forward(site._ids("prior")[:returned])
    outcome = {"pipeline": "marks", "label": "a", "entered_by": "ann", "entered_at": 0}
    with site.ledger.write() as tx:
        tx.add(OutcomeRow(study_id=prior_of(site).id, **outcome))
    archive = zipfile.ZipFile(io.BytesIO(b"".join(export_cases(site.ledger, "ann", "marks"))))
    exported = [dcmread(archive.open(name)) for name in archive.namelist() if name.endswith(".dcm")]
    (mark,) = (one for one in exported if one.Modality == "PR")
    images = {one.SOPInstanceUID for one in exported if one.Modality == "CT"}
    (drawn_on,) = mark.GraphicAnnotationSequence[0].ReferencedImageSequence
    assert len(images) == 8 and drawn_on.ReferencedSOPInstanceUID in images
    assert site.patient_id not in str(mark)
    if not returned:
        assert_dormant(site)


def test_a_mark_that_is_removed_meanwhile_does_not_return(site):
    remove_marks(site.ledger, "ann", prior_of(site).id)
    study = prior_of(site)
    assert (study.instance_count, study.size_bytes) == (0, 0)
    assert not files_of(site)
    site.push("prior")
    assert_whole(site, 8)


@pytest.mark.parametrize("end", ["erasure", "expiry"])
def test_the_mark_goes_with_the_records(site, end):
    if end == "erasure":
        erase_patient(site.ledger, "ann", [prior_of(site).id], site.patient_id)
    else:
        site.service.run_for(700 * DAY_S)
    assert not (files_of(site) or rows(site.ledger, InstanceRow) or rows(site.ledger, MarkRow))
