"""Real studies and the real pipelines, from a PACS through the service and back."""

import numpy as np
import pytest
from pydicom import dcmread
from skimage.draw import polygon

from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow, QuarantineRow
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies, read_study
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import caliper_across
from pipelines.registry import load_pipeline
from testbed.dcmtk import dcmtk, storescu
from testbed.orthanc import Orthanc
from testbed.recorder import Recorder
from testbed.service import Service, broker, eventually
from tests.support import validators
from tests.support.toy import Case


def results_in(pacs, study_uid):
    found = pacs.datasets(StudyInstanceUID=study_uid, SeriesDescription="AI RESEARCH*")
    return sorted(found, key=lambda dataset: dataset.Modality)


def drawn_mass(data):
    """The T1 stack and its GTV_Mass, filled by scikit-image rather than by us."""
    (stack,) = read_study([data / "sarcoma-thigh/MR_T1/image"]).stacks
    outline = dcmread(next((data / "sarcoma-thigh/MR_T1/mask").iterdir()))
    (number,) = (r.ROINumber for r in outline.StructureSetROISequence if r.ROIName == "GTV_Mass")
    (roi,) = (r for r in outline.ROIContourSequence if r.ReferencedROINumber == number)
    voxels = np.zeros(stack.grid.shape, bool)
    for contour in roi.ContourSequence:
        slices, rows, columns = stack.grid.to_index(np.reshape(contour.ContourData, (-1, 3))).T
        voxels[round(slices[0])][polygon(rows, columns)] ^= True
    return stack, Mask.of(voxels, stack.grid)


@pytest.mark.parametrize("kind", ["embedded", "redis"])
def test_a_sarcoma_comes_back_as_seg_report_and_key_image(data, tmp_path, kind):
    stack, mass = drawn_mass(data)
    study_uid = stack.instances[0].header().StudyInstanceUID
    with (
        Orthanc(tmp_path / "orthanc") as pacs,
        broker(kind) as work,
        Service(
            tmp_path / "s", send_to=pacs.address, work=work | {"pipelines": ["alt"]}
        ) as service,
    ):
        service.push(data / "sarcoma-thigh/MR_T1", data / "sarcoma-thigh/MR_T2")
        (job,) = service.settled(study_uid)
        results = results_in(pacs, study_uid)
    assert [dataset.Modality for dataset in results] == ["OT", "SEG", "SR"]
    findings = service.findings(job)
    (region,) = findings["regions"]
    assert (region["label"], region["series_uid"]) == ("GTV_Mass", stack.series_uid)
    assert region["measurements"]["volume_ml"] == pytest.approx(365, rel=0.02)
    assert len(region["details"]["features"]) == 1132
    assert (findings["model"], findings["conclusion"], region["probabilities"]) == (None, None, {})

    paths = [tmp_path / f"{dataset.Modality}.dcm" for dataset in results]
    for dataset, path in zip(results, paths, strict=True):
        dataset.save_as(path)
    ((_, segment),) = validators.dcmqi_segments(paths[1], tmp_path / "dcmqi").values()
    assert validators.dice_with(segment, mass) >= 0.98
    assert sum(path.stat().st_size for path in paths) < 1e6
    dcmtk("dcmconv", "+te", paths[1], paths[1])  # dicom3tools cannot inflate
    assert validators.result_errors(paths, [one.path for one in stack.instances]) == []
    assert validators.sr_validator_errors(paths[2]) == []


def test_a_caliper_saved_only_in_the_pacs_starts_the_analysis(data, tmp_path):
    stack, mass = drawn_mass(data)
    study_uid = stack.instances[0].header().StudyInstanceUID
    with (
        Orthanc(tmp_path / "orthanc") as pacs,
        Service(tmp_path / "s", send_to=pacs.address, work={"pipelines": ["alt"]}) as service,
    ):
        pacs.know("COREAD_ALT", service.port)
        pacs.forward("COREAD_ALT", pacs.store(data / "sarcoma-thigh/MR_T1/image"))
        assert service.waiting(study_uid).need == "mark"
        pacs.store(write_presentation_state(tmp_path / "mark.dcm", stack, [caliper_across(mass)]))
        (job,) = service.settled(study_uid)
        _, seg, _ = results_in(pacs, study_uid)
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    region = service.findings(job)["regions"][0]
    assert region["measurements"]["volume_ml"] == pytest.approx(365, rel=0.35)
    low_ml, high_ml = region["intervals"]["volume_ml"]
    assert low_ml < 365 < high_ml < 3 * low_ml


@pytest.mark.parametrize("pipeline", ["cno"])
def test_only_the_follow_up_is_pushed_and_the_prior_comes_from_the_pacs(tmp_path, pipeline):
    (tmp_path / "phantom").mkdir()
    truth = load_pipeline(pipeline).write_phantom(tmp_path / "phantom", 3)
    prior, follow_up = read_studies([tmp_path / "phantom"])
    with (
        Orthanc(tmp_path / "orthanc") as pacs,
        Service(tmp_path / "s", send_to=pacs.address, work={"pipelines": [pipeline]}) as service,
    ):
        pacs.store(*(instance.path for instance in prior.instances))
        service.push(*(one.path for one in follow_up.instances), to=f"COREAD_{pipeline.upper()}")
        (job,) = service.settled(follow_up.uid)
        (report,) = (one for one in results_in(pacs, follow_up.uid) if one.Modality == "SR")
        assert service.settled(prior.uid) == results_in(pacs, prior.uid) == []
    assert service.findings(job)["prior_study_uid"] == prior.uid
    assert job.conclusion == truth["label"]
    assert f"{prior.started:%Y}" in report.to_json()


def test_a_corrupt_file_and_an_unreachable_pacs_leave_reasons_and_lose_nothing(tmp_path, toys):
    case = Case(tmp_path / "case")
    damaged = dcmread(case.files[0])
    damaged.SOPInstanceUID, damaged.SeriesInstanceUID = "1.2.3.4", "1.2.3"
    damaged.PixelData = damaged.PixelData[:100]
    damaged.save_as(tmp_path / "damaged.dcm")
    pacs = Recorder()
    with Service(
        tmp_path / "s", send_to=pacs.address, env=toys, work={"pipelines": ["volume"]}
    ) as service:
        storescu(service.port, tmp_path / "damaged.dcm", check=False)
        service.push(case.images, case.outline(), to="COREAD_VOLUME")
        job = service.finished_job("volume")
        waiting = eventually(lambda: [row for row in service.rows(DeliveryRow) if row.reason])
        assert waiting[0].state == "pending"
        assert str(pacs.port) in waiting[0].reason
        with pacs:
            service.settled(case.uid)
    assert job.state == "done"
    assert sorted(one.dataset.Modality for one in pacs.received) == ["OT", "SEG", "SR"]
    reasons = [row.reason for row in service.rows(QuarantineRow)]
    reasons += [row.detail for row in service.rows(EventRow, action="left out")]
    assert any("pixel" in reason.lower() for reason in reasons)
    kept = service.rows(QuarantineRow) + service.rows(InstanceRow, sop_uid="1.2.3.4")
    assert dcmread(service.settings.spool_dir / kept[0].path).PixelData == damaged.PixelData
