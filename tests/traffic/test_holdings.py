"""What a study holds and whose it is, beside a real Orthanc."""

from copy import deepcopy

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import generate_uid

from node.admin.alerts import read_overview
from node.admin.erase import erase_patient
from node.admin.listing import StudyFilter, list_studies
from node.ledger.commands import confirm_removal
from node.ledger.schema.jobs import FindingsRow, JobRow, Release
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import InstanceRow, OriginRow, StudyRow
from node.ledger.studies.holdings import dismiss_strays
from node.route import stored
from pipelines.alt.phantom import write_phantom
from pipelines.errors import InputError
from pipelines.identity import is_result_uid
from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import Mark, Shape, write_presentation_state
from testbed.dcmtk import storescu
from tests.support.objects import written
from tests.support.parts import receiving, rows
from tests.traffic.archive import rejection_note

SOON = (11, 5, 5)


def answered(new_site, part="study", pipeline="sum"):
    site = new_site()
    site.push(part, pipeline)
    site.service.run_for(*SOON)
    assert len(summaries(site)) == 1
    return site


def summaries(site):
    released = rows(site.ledger, JobRow, release=Release.RELEASED, state="done")
    return [rows(site.ledger, FindingsRow, job_id=job.id)[0].entry["summary"] for job in released]


def held(site, modality):
    return {
        key: one
        for key, one in site.pacs.held.items()
        if (one.StudyInstanceUID, one.Modality) == (site.case.uid, modality)
    }


def send(site, datasets, *, to="COREAD", sender="ORTHANC"):
    with receiving(site.ledger) as port:
        storescu(port, written(site.folder / generate_uid(), datasets), called=to, calling=sender)


def note(datasets, code):
    made = rejection_note(datasets, "113001")
    made.ConceptNameCodeSequence[0].CodeValue = code
    return made


def tasks(site):
    with site.ledger.read() as tx:
        found = read_overview(tx, site.ledger.settings).attention
    return [one.text for one in found if one.level == "task"]


def spooled_patients(site):
    return {dcmread(path).PatientID for path in site.ledger.settings.spool_dir.rglob("*.dcm")}


def correct_quietly(site, *, new_uids=False):
    """The PACS moves the study, without our results, and tells nobody."""
    former, site.patient_id = site.patient_id, f"RIGHT-{site.patient_id}"
    moved = {k: one for k, one in site.pacs.held.items() if not is_result_uid(one.SOPInstanceUID)}
    site.pacs.remove(moved)
    copies = [deepcopy(one) for one in moved.values()]
    series = {one.SeriesInstanceUID: generate_uid() for one in copies}
    for one in copies:
        one.PatientID, one.PatientName = site.patient_id, f"Phantom^{site.patient_id}"
        if new_uids:
            one.SOPInstanceUID = generate_uid()
            one.SeriesInstanceUID = series[one.SeriesInstanceUID]
    site.pacs.put(copies)
    return former


def filed_since(site, monkeypatch):
    """The Patient ID of everything that is delivered from now on, notes included."""
    ids, seen = [], set(site.pacs.find())

    def look():
        for key in set(site.pacs.find()) - seen:
            seen.add(key)
            tags = site.pacs.call("GET", f"/instances/{key}/simplified-tags")
            ids.extend([tags["PatientID"]] * is_result_uid(tags["SOPInstanceUID"]))
        site.pacs.obey()

    monkeypatch.setattr(site.service, "after_delivery", look)
    return ids


def test_a_stray_that_the_pacs_has_too_is_a_task_until_dismissed_and_can_be_erased(new_site):
    site = answered(new_site)
    before, stray = summaries(site), dcmread(site.case.files[0])
    stray.PatientID, stray.PatientName, stray.SOPInstanceUID = "OTHER", "Other", generate_uid()
    site.pacs.store(stray)
    send(site, [stray])
    site.service.run_for(*SOON, 300)
    (study,) = rows(site.ledger, StudyRow)
    assert (study.patient_id, study.instance_count) == (site.patient_id, 9)
    assert (summaries(site), len(rows(site.ledger, JobRow))) == (before, 1)
    assert tasks(site) == ["1 study holds another patient's objects"]
    with site.ledger.write() as tx:
        assert len(list_studies(tx, StudyFilter(view="strays"))) == 1
        dismiss_strays(tx, "admin", study.id)
    site.push()
    site.service.run_for(*SOON)
    assert tasks(site) == [] and "OTHER" in spooled_patients(site)
    assert erase_patient(site.ledger, "admin", [study.id], "OTHER").studies == 0
    assert spooled_patients(site) == {site.patient_id} and summaries(site) == before


def test_a_stray_that_comes_first_does_not_take_the_study(new_site):
    site = new_site()
    site.stray(same_series=True)
    site.push("study", "sum")
    site.service.run_for(*SOON)
    assert "8 slices" in summaries(site)[0]
    assert rows(site.ledger, StudyRow)[0].patient_id == site.patient_id


def test_strays_do_not_inherit_a_study_whose_images_were_rejected(new_site):
    site = answered(new_site)
    site.reject("images")
    site.stray(same_series=False)
    site.stray(same_series=True)
    site.settle()
    assert rows(site.ledger, StudyRow)[0].patient_id == site.patient_id


@pytest.mark.parametrize("code", ["113001", "113038"])
def test_a_note_counts_for_images_that_come_after_it_and_again(new_site, code):
    site = new_site()
    send(site, [note(list(held(site, "CT").values())[-1:], code)], to="COREAD_CHANGE")
    assert rows(site.ledger, OriginRow) == []
    for _ in range(2):
        site.push("study", "sum")
        site.service.run_for(*SOON)
        assert ["7 slices" in one for one in summaries(site)] == [True]
    assert len(rows(site.ledger, JobRow)) == 1


def test_a_note_that_the_pacs_does_not_forward_is_found(new_site):
    site = answered(new_site)
    site.pacs.store(note(list(held(site, "CT").values())[-1:], "113037"))
    site.service.run_for(130, *SOON)
    assert ["7 slices" in one for one in summaries(site)] == [True]


def test_expiry_in_the_pacs_and_key_images_are_no_judgement(new_site):
    site = answered(new_site)
    before, outlines, images = summaries(site), held(site, "RTSTRUCT"), held(site, "CT")
    expired = [note(list(group.values()), "113039") for group in (outlines, images)]
    send(site, [*expired, note(list(images.values()), "113000")])
    for group in (outlines, images):
        site.pacs.remove(group)
        site.service.run_for(*SOON, 1000)
    assert (summaries(site), len(rows(site.ledger, JobRow))) == (before, 1)
    assert not site.pacs.rejected


@pytest.mark.parametrize(
    "told_by", ["a new outline", "a resend", "nothing", "an outline on day 31"]
)
def test_an_outline_deleted_in_the_pacs_stops_counting(new_site, told_by):
    site = answered(new_site)
    before = summaries(site)
    if "day 31" in told_by:
        site.service.run_for(31 * 86_400, 4 * 86_400)
    site.pacs.remove(held(site, "RTSTRUCT"))
    # Dated earlier, so that it would lose to the deleted one.
    redrawn = dcmread(site.case.outline(6, hour=1))
    for element in redrawn:
        if element.keyword.endswith("Date") and element.value == "20260201":
            element.value = "20260120"
    site.pacs.put([redrawn])
    if "outline" in told_by:
        send(site, [redrawn])
    elif told_by == "a resend":
        site.push("images")
    site.service.run_for(130 if told_by == "nothing" else 0, *SOON, *SOON)
    assert summaries(site) not in (before, [])
    site.settle()


def test_an_outline_that_was_never_in_the_pacs_goes_on_counting(new_site):
    site = new_site()
    outlines = held(site, "RTSTRUCT")
    site.pacs.remove(outlines)
    send(site, outlines.values(), sender="WORKSTATION")
    for _ in range(2):
        site.push("images", "sum")
        site.service.run_for(*SOON, 1000)
    assert len(summaries(site)) == len(rows(site.ledger, JobRow)) == 1


@pytest.mark.parametrize("told_by", ["a resend", "a mark", "a mark, then an outage", "nothing"])
def test_a_corrected_patient_is_followed_and_the_former_can_be_erased(
    new_site, told_by, monkeypatch
):
    site = answered(new_site, "images")  # the outline is fetched
    former, filed = correct_quietly(site), filed_since(site, monkeypatch)
    if told_by == "a resend":
        site.push("images")
    elif "mark" in told_by:
        site.draw(8)
    if "outage" in told_by:
        look = site.service.after_delivery
        site.outage(60)
        site.service.after_delivery = look
    site.service.run_for(130, *SOON, *SOON)
    assert set(filed) == {site.patient_id} and len(summaries(site)) == 1
    assert not site.pacs.find(PatientID=former)
    assert tasks(site) == ["1 withdrawn result may still be in a PACS"]
    with site.ledger.read() as tx:
        (found,) = list_studies(tx, StudyFilter(q=former))
    with pytest.raises(InputError, match="Confirm its removal"):
        erase_patient(site.ledger, "admin", [found.study.id], former)
    with site.ledger.write() as tx:
        confirm_removal(tx, "admin", rows(site.ledger, WithdrawalRow)[0].id)
    assert former in spooled_patients(site)
    erase_patient(site.ledger, "admin", [found.study.id], former)
    assert spooled_patients(site) == {site.patient_id}
    site.draw(7)
    site.settle()


def test_a_correction_that_gave_new_uids_is_followed(new_site):
    site = answered(new_site, pipeline="change")
    correct_quietly(site, new_uids=True)
    site.service.run_for(130, *SOON, *SOON, *SOON)
    (study,) = rows(site.ledger, StudyRow, uid=site.case.uid)
    assert (study.patient_id, len(summaries(site))) == (site.patient_id, 1)
    assert len(rows(site.ledger, InstanceRow, study_id=study.id, set_aside=None)) == 9
    assert {one.PatientID for one in held(site, "SR").values()} == {site.patient_id}


def test_a_refusal_after_a_long_wait_is_filed_under_the_corrected_patient(new_site, monkeypatch):
    site = new_site()
    site.pacs.remove(held(site, "RTSTRUCT"))
    site.push("images", "sum")
    site.service.run_for(11)
    correct_quietly(site)
    filed = filed_since(site, monkeypatch)
    site.service.run_for(86_400, *SOON, 130, *SOON)
    assert set(filed) == {site.patient_id}


@pytest.mark.parametrize("how", ["deleted", "emptied"])
def test_a_mistaken_caliper_is_taken_back_from_a_real_pipeline(new_site, how, tmp_path):
    site = new_site()
    write_phantom(tmp_path / "thigh", 1, drawn="mark", matrix=96)
    (stack,) = read_study([tmp_path / "thigh"]).stacks
    ends = [[8, 48], [15, 48]]  # across the subcutaneous fat, which can be outlined
    mistaken = Mark.on_slice(stack.grid, 2, Shape.LINE, np.array(ends), "coread alt")
    write_presentation_state(tmp_path / "wrong.dcm", stack, [mistaken])
    datasets = [
        dcmread(path) for path in (*(tmp_path / "thigh").rglob("*.dcm"), tmp_path / "wrong.dcm")
    ]
    *_, wrong = site.pacs.put(datasets)
    send(site, datasets)
    site.service.run_for(*SOON)
    assert "2 lesions" in summaries(site)[0]
    if how == "deleted":
        site.pacs.remove([wrong])
    else:
        (seg,) = site.pacs.datasets(Modality="SEG")
        groups, pixels = seg.PerFrameFunctionalGroupsSequence, seg.pixel_array
        numbers = np.array(
            [g.SegmentIdentificationSequence[0].ReferencedSegmentNumber for g in groups]
        )
        pixels[numbers == min((1, 2), key=lambda number: pixels[numbers == number].sum())] = 0
        seg.PixelData = np.packbits(pixels, bitorder="little").tobytes()
        seg.SOPInstanceUID, seg.SeriesInstanceUID = generate_uid(), generate_uid()
        site.pacs.put([seg])
        send(site, [seg])
    site.service.run_for(130, *SOON)
    assert ["2 lesions" in one for one in summaries(site)] == [False]


def test_checks_read_no_header_until_the_study_changes(new_site, monkeypatch):
    site, reads = answered(new_site), []
    monkeypatch.setattr(
        stored, "read_study", lambda *a, **k: reads.append(a) or read_study(*a, **k)
    )
    stored.forget_studies()
    (before,) = rows(site.ledger, StudyRow)
    site.service.run_for(300, 2000)
    (after,) = rows(site.ledger, StudyRow)
    assert after.check_at > before.check_at and not reads
    site.stray(same_series=True)
    site.service.run_for(*SOON)
    assert len(rows(site.ledger, InstanceRow, set_aside="stray")) == 1
