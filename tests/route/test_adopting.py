"""An outline saved under its own Study UID is measured on the images that it names."""

import pytest
from pydicom import dcmread

from node.ledger.routing.settling import Adoption
from node.ledger.schema.jobs import FindingsRow, JobRow, Release
from node.ledger.schema.studies import StudyRow
from pipelines.imaging.study import Kind
from testbed.dcmtk import storescu
from tests.support.objects import written
from tests.support.outline_forms import own_study
from tests.support.parts import receiving, rows
from tests.support.regions import edited
from tests.support.toy import Case
from tests.traffic.archive import rejection_note
from tests.traffic.stepping import SteppedService


class Site:
    def __init__(self, folder, monkeypatch):
        self.service, self.case = (
            SteppedService(folder / "data", monkeypatch),
            Case(folder, kind=Kind.T1),
        )
        self.outline = edited(self.case.outline(), own_study)

    def push(self, path, to="COREAD"):
        with receiving(self.service.ledger) as port:
            storescu(port, path, called=to)
        self.service.run_for(11, 1)

    def study(self, uid):
        return rows(self.service.ledger, StudyRow, uid=uid)[0]

    def volumes_ml(self):
        ledger = self.service.ledger
        jobs = rows(ledger, JobRow, study_id=self.study(self.case.uid).id, release=Release.RELEASED)
        entries = [row.entry for job in jobs for row in rows(ledger, FindingsRow, job_id=job.id)]
        return [one["measurements"]["volume_ml"] for entry in entries for one in entry["regions"]]


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


@pytest.mark.parametrize(("order", "to"), [(1, "COREAD"), (-1, "COREAD_ALT")])
def test_it_is_measured_whichever_comes_first(site, order, to):
    for path, title in [(site.case.images, "COREAD"), (site.outline, to)][::order]:
        site.push(path, title)
    assert site.volumes_ml() == [pytest.approx(site.case.mask().volume_ml)]
    assert site.study("1.2.3.5").reason == Adoption.ADOPTED.value
    (job,) = rows(site.service.ledger, JobRow, state="done")
    assert job.asked == (to == "COREAD_ALT")
    assert not rows(site.service.ledger, JobRow, state="waiting")


def test_it_is_kept_as_long_as_the_images(site):
    site.push(site.case.images)
    site.push(site.outline)
    keep = site.service.settings.retention
    site.service.run_for((keep.unwanted_days + 1) * 86_400, 1)
    assert site.study("1.2.3.5").instance_count == 1
    site.service.run_for(keep.finished_days * 86_400, 86_400)  # the images go, and then it
    assert not rows(site.service.ledger, StudyRow, uid="1.2.3.5", instance_count=1)


def of_another_patient(dataset):
    dataset.PatientID = "OTHER"


def test_another_patients_is_not_used(site):
    site.push(site.case.images)
    site.push(edited(site.outline, of_another_patient))
    assert site.volumes_ml() == []
    assert site.study("1.2.3.5").reason == Adoption.OTHER_PATIENT.value


@pytest.mark.parametrize("fate", ["rejected", "corrected"])
def test_its_result_goes_with_it(site, tmp_path, fate):
    site.push(site.case.images)
    site.push(site.outline)
    assert site.volumes_ml()
    if fate == "rejected":
        site.push(written(tmp_path / "note", [rejection_note([dcmread(site.outline)], "113037")]))
    else:
        site.push(edited(site.outline, of_another_patient))
    site.service.run_for(2000, 2000, 86_400)
    assert site.volumes_ml() == []
