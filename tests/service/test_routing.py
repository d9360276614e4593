"""Who asked, what a job waits for, and what late input does: beside a real Orthanc."""

from datetime import datetime

from pydicom import dcmread

from node.ledger import commands
from node.ledger.schema.jobs import JobRow
from pipelines.imaging.study import Kind
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import caliper_across
from tests.support.imaging import edit
from tests.support.toy import Case


def modalities(pacs, case):
    return sorted(
        one.Modality
        for one in pacs.datasets(StudyInstanceUID=case.uid, SeriesDescription="AI RESEARCH*")
    )


def caliper(case, label=""):
    mark = caliper_across(case.mask(), label)
    return write_presentation_state(case.folder / f"mark{label}.dcm", case.stack, [mark])


def test_a_study_that_nobody_asked_for_gets_a_reason_and_no_result(service, pacs, tmp_path):
    case = Case(tmp_path, "UNWANTED")
    service.push(case.images, caliper(case))
    assert service.settled(case.uid) == []
    assert "nobody asked" in service.study(case.uid).reason
    assert modalities(pacs, case) == []


def test_a_rule_asks_only_when_all_its_fields_match(service, tmp_path):
    case = Case(tmp_path, "RULED", description="Abdomen liver")
    service.push(case.images, case.outline(), sender="MR_1")
    assert service.settled(case.uid) == []
    service.push(case.files[0], sender="CT_1")
    (job,) = service.settled(case.uid)
    assert (job.pipeline, job.asked, job.state) == ("volume", True, "done")


def test_a_mark_left_in_the_pacs_is_fetched(service, pacs, tmp_path):
    case = Case(tmp_path, "POLLED")
    pacs.know("COREAD_VOLUME", service.port)
    pacs.forward("COREAD_VOLUME", pacs.store(case.images))
    assert service.waiting(case.uid).need == "mark"
    pacs.store(caliper(case))
    (job,) = service.settled(case.uid)
    assert service.findings(job)["regions"][0]["origin"] == "semiautomatic"
    assert modalities(pacs, case) == ["OT", "SEG", "SR"]


def test_a_labelled_mark_alone_brings_its_images(service, pacs, tmp_path):
    case = Case(tmp_path, "MARK-ONLY")
    pacs.store(case.images)
    service.push(caliper(case, "coread volume"))
    (job,) = service.settled(case.uid)
    assert (job.state, service.study(case.uid).instance_count) == ("done", 9)


def test_a_study_waits_for_the_images_that_its_outline_references(service, tmp_path):
    case = Case(tmp_path, "LATE-IMAGES")
    service.push(*case.files[:4], case.outline(), to="COREAD_VOLUME")
    assert service.waiting(case.uid).need == "images"
    service.push(*case.files[4:])
    (job,) = service.settled(case.uid)
    volume_ml = service.findings(job)["regions"][0]["measurements"]["volume_ml"]
    assert abs(volume_ml / case.mask().volume_ml - 1) < 0.02
    assert len(service.rows(JobRow, study_id=job.study_id)) == 1


def test_a_wait_ends_in_an_answer_and_late_input_reopens_it(service, pacs, tmp_path):
    case = Case(tmp_path, "GAVE-UP")
    service.push(case.images, to="COREAD_VOLUME")
    service.command(commands.run_now, service.waiting(case.uid).study_id)
    (refused,) = service.settled(case.uid)
    assert (refused.state, modalities(pacs, case)) == ("declined", ["OT", "SR"])
    assert refused.reason in pacs.datasets(StudyInstanceUID=case.uid, Modality="SR")[0].to_json()
    service.push(case.outline())
    assert service.settled(case.uid)[0].state == "done"


def test_a_deadline_declines_with_what_is_missing(service, pacs, tmp_path):
    case = Case(tmp_path, "WRONG-KIND", kind=Kind.T1)
    service.push(case.images, to="COREAD_VOLUME")
    (job,) = service.settled(case.uid)
    assert (job.state, job.reason) == ("declined", "The study has no CT series.")
    assert modalities(pacs, case) == ["OT", "SR"]


def test_only_changed_input_gives_a_new_result_which_names_the_old(service, pacs, tmp_path):
    case = Case(tmp_path, "CORRECTED")
    service.push(case.images, case.outline(), to="COREAD_VOLUME")
    (first,) = service.settled(case.uid)
    (report,) = pacs.datasets(StudyInstanceUID=case.uid, Modality="SR")

    pacs.forward("COREAD", pacs.find(StudyInstanceUID=case.uid))
    service.push(case.images, case.outline(), to="COREAD_VOLUME", sender="ANOTHER")
    assert [job.id for job in service.settled(case.uid)] == [first.id]

    service.push(case.outline(8, hour=13))
    (second,) = service.settled(case.uid)
    old, new = (service.findings(job)["regions"][0] for job in (first, second))
    assert new["measurements"]["volume_ml"] < 0.7 * old["measurements"]["volume_ml"]
    assert new["tracking_uid"] == old["tracking_uid"]
    reports = pacs.datasets(StudyInstanceUID=case.uid, Modality="SR")
    (newer,) = (one for one in reports if one.SOPInstanceUID != report.SOPInstanceUID)
    (rejection,) = pacs.datasets(StudyInstanceUID=case.uid, Modality="KO")
    assert report.SOPInstanceUID in str(newer.PredecessorDocumentsSequence[0])
    assert report.SOPInstanceUID in str(rejection)


def test_a_replaced_results_time_is_read_under_the_studys_utc_offset(service, pacs, tmp_path):
    case, offset = Case(tmp_path, "FAR-EAST"), "+1115"  # No test machine is in this zone.
    edit(case.files, TimezoneOffsetFromUTC=offset)
    service.push(case.images, case.outline(), to="COREAD_VOLUME")
    service.settled(case.uid)
    (old,) = pacs.datasets(StudyInstanceUID=case.uid, Modality="SR")
    made = datetime.strptime(old.SeriesDate + old.SeriesTime + offset, "%Y%m%d%H%M%S%z")

    service.push(case.outline(8, hour=13))
    service.settled(case.uid)
    reports = pacs.datasets(StudyInstanceUID=case.uid, Modality="SR")
    (new,) = (one for one in reports if one.SOPInstanceUID != old.SOPInstanceUID)
    assert f"the earlier result of {made.astimezone():%Y-%m-%d %H:%M};" in new.to_json()


def test_a_corrected_patient_gets_a_new_result(service, pacs, tmp_path):
    case = Case(tmp_path, "WRONG-PATIENT")
    case.outline()
    service.push(tmp_path, to="COREAD_VOLUME")
    service.settled(case.uid)
    for path in tmp_path.rglob("*.dcm"):
        dataset = dcmread(path)
        dataset.PatientID, dataset.PatientName = "RIGHT-PATIENT", "Right^Patient"
        dataset.save_as(path)
    service.push(tmp_path)
    service.settled(case.uid)
    assert len(pacs.find(PatientID="RIGHT-PATIENT", Modality="SEG")) == 1
    (rejection,) = pacs.datasets(PatientID="RIGHT-PATIENT", Modality="KO")
    assert "Patient Safety" in rejection.ConceptNameCodeSequence[0].CodeMeaning
    assert "-PATIENT" not in service.log
