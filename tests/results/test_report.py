import math
from dataclasses import replace

import highdicom
import numpy as np
import pytest
from pydicom.uid import ComprehensiveSRStorage, EnhancedSRStorage

from node.results.context import ResultObject
from node.results.encode import encode_findings, encode_refusal
from node.results.kinds import ResultKind
from node.results.objects.sr_class import as_sr_class
from pipelines import codes
from pipelines.findings import Findings, Measurement, Origin
from pipelines.identity import is_result_uid
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import write_rtstruct
from tests.results import scenes
from tests.results.scenes import items, texts
from tests.support import validators

SEG_AND_SR = [ResultKind.SEG, ResultKind.SR]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return scenes.mr_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def findings(study):
    (stack,) = study.stacks
    findings = scenes.findings_on(stack)
    adc = Measurement("adc", "Mean ADC", 1.23456789e-3, codes.ADC, codes.MM2_PER_S, codes.MEAN)
    empty = Mask.of(np.zeros((1, 1, 1)), stack.grid)
    others = (
        scenes.region("Grown", stack, origin=Origin.SEMIAUTOMATIC, description="A second mass"),
        scenes.region("Empty", stack, empty, measurements=(replace(adc, value=math.nan),)),
        replace(findings.regions[0], label="Numbers", mask=None, measurements=(adc,)),
        scenes.region("Nowhere", side="right"),
    )
    return replace(findings, regions=findings.regions + others)


@pytest.fixture(scope="module")
def seg_and_sr(findings, study, tmp_path_factory):
    return scenes.written(findings, study, tmp_path_factory.mktemp("report"), SEG_AND_SR)


def test_the_validators_find_no_error(seg_and_sr, study):
    assert validators.result_errors(scenes.files(seg_and_sr), scenes.sources(study)) == []
    assert validators.sr_validator_errors(seg_and_sr[1].filename) == []


def test_dcmqi_reads_the_measurements(seg_and_sr, findings, tmp_path):
    seg, sr = seg_and_sr
    first = validators.dcmqi_measurements(sr.filename, tmp_path)[0]
    assert first["TrackingUniqueIdentifier"] == findings.regions[0].tracking_uid
    assert (first["segmentationSOPInstanceUID"], first["ReferencedSegment"]) == (
        seg.SOPInstanceUID,
        1,
    )
    assert (first["FindingSite"]["CodeValue"], first["Laterality"]["CodeMeaning"]) == (
        "68367000",
        "Left",
    )
    assert [(float(m["value"]), m["units"]["CodeValue"]) for m in first["measurementItems"]] == [
        (1.065, "ml"),
        (82, "%"),
        (61, "%"),
        (94, "%"),
    ]
    assert first["qualitativeEvaluations"][0]["conceptValue"]["CodeMeaning"] == "Lipoma"


def test_highdicom_reads_the_groups_at_full_precision(seg_and_sr, findings, study, tmp_path):
    report = highdicom.sr.srread(seg_and_sr[1].filename).content
    segments = report.get_volumetric_roi_measurement_groups()
    assert [group.tracking_identifier for group in segments] == ["Lesion", "Grown", "Empty"]
    (alone,) = scenes.written(findings, study, tmp_path, [ResultKind.SR])
    report = highdicom.sr.srread(alone.filename).content
    *_, numbers, nowhere = report.get_image_measurement_groups()
    assert numbers.get_measurements()[0].value == 1.23456789e-3
    assert nowhere.tracking_identifier == "Nowhere"


def test_it_says_what_a_radiologist_must_know(seg_and_sr):
    sr = seg_and_sr[1]
    assert (sr.PreliminaryFlag, sr.VerificationFlag) == ("PRELIMINARY", "UNVERIFIED")
    assert texts(sr, "Summary") == ["One lesion, 3 x 2 cm - probably a lipoma (>= 80%)."]
    assert texts(sr, "Evidence for the classification") == [scenes.MODEL.sentence]
    assert texts(sr, "Description") == ["A second mass"]
    comments = " ".join(texts(sr, "Comment"))
    for words in ("no TR", "synthetic phantom", "not a medical device", "fascia", "semi-automatic"):
        assert words in comments


def test_each_number_can_be_told_apart_by_its_name_alone(findings, study):
    (lesion, *_) = findings.regions
    before = replace(lesion.measurements[0], label="Volume before")
    regions = (replace(lesion, measurements=(*lesion.measurements, before)),)
    context = scenes.context_of(study)
    (result,) = encode_findings(replace(findings, regions=regions), context, [ResultKind.SR])
    (group,) = items(result.dataset, "Measurement Group")
    names = [i.ConceptNameCodeSequence[0] for i in group.ContentSequence if i.ValueType == "NUM"]
    assert [(name.CodeValue, name.CodeMeaning) for name in names[:3]] == [
        ("118565006", "Volume"),
        ("118565006", "Volume before"),
        ("122157", "Probability of Lipoma"),
    ]


def test_a_value_that_could_not_be_measured_is_not_a_number(seg_and_sr):
    failed = items(seg_and_sr[1], "Apparent Diffusion Coefficient")[0]
    assert (failed.ValueType, failed.TextValue) == ("TEXT", "Not measured")


def test_every_region_with_an_image_has_coordinates_as_ohif_needs(seg_and_sr, study):
    groups = items(seg_and_sr[1], "Measurement Group")
    paths = [[i for i in group.ContentSequence if i.ValueType == "SCOORD"] for group in groups]
    assert list(map(len, paths)) == [1, 1, 1, 1, 0]
    points = np.reshape(paths[0][0].GraphicData, (-1, 2))
    assert (points.min(axis=0).tolist(), points.max(axis=0).tolist()) == ([2, 3], [8, 11])
    image = paths[0][0].ContentSequence[0].ReferencedSOPSequence[0]
    assert image.ReferencedSOPInstanceUID == study.stacks[0].frames[2].instance.sop_uid


def test_a_report_that_ohif_cannot_draw_has_a_title_that_it_prints(seg_and_sr, findings, study):
    def title(regions):
        changed = replace(findings, regions=regions)
        (result,) = encode_findings(changed, scenes.context_of(study), [ResultKind.SR])
        return result.dataset.ConceptNameCodeSequence[0].CodeValue

    assert seg_and_sr[1].ConceptNameCodeSequence[0].CodeValue == "126000"
    assert title(findings.regions[:-1]) == "126000"
    assert title(findings.regions) == title(()) == "analysis-report"


def test_a_retrained_model_is_another_device(seg_and_sr, findings, study):
    sr = seg_and_sr[1]
    equipment = sr.ContributingEquipmentSequence[0]
    assert list(equipment.SoftwareVersions) == ["2", "size 3"]
    assert equipment.DeviceUID == items(sr, "Device Observer UID")[0].UID
    assert (texts(sr, "Algorithm Name"), texts(sr, "Algorithm Version")) == (["coread test"], ["2"])
    retrained = replace(findings, model=replace(scenes.MODEL, version="4"))
    (other,) = encode_findings(retrained, scenes.context_of(study), [ResultKind.SR])
    assert other.dataset.ContributingEquipmentSequence[0].DeviceUID != equipment.DeviceUID


def test_without_a_seg_it_refers_to_none_and_has_another_uid(seg_and_sr, findings, study, tmp_path):
    (alone,) = scenes.written(findings, study, tmp_path, [ResultKind.SR])
    assert items(alone, "Referenced Segment") == []
    assert alone.SOPInstanceUID != seg_and_sr[1].SOPInstanceUID
    assert validators.dciodvfy_errors(alone.filename) == []
    assert validators.sr_validator_errors(alone.filename) == []


@pytest.mark.parametrize("sop_class", [ComprehensiveSRStorage, EnhancedSRStorage])
def test_another_class_has_the_same_content_and_names_what_that_archive_holds(
    findings, study, tmp_path, sop_class
):
    earlier = encode_findings(findings, scenes.context_of(study), SEG_AND_SR)
    replaces = tuple(result.reference for result in earlier)
    _, sr = scenes.written(findings, study, tmp_path, SEG_AND_SR, seed="new", replaces=replaces)

    (converted,) = scenes.save([ResultObject(ResultKind.SR, as_sr_class(sr, sop_class))], tmp_path)

    def predecessor(dataset):
        (series,) = dataset.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID

    assert converted.SOPClassUID == converted.file_meta.MediaStorageSOPClassUID == sop_class
    assert (
        converted.SOPInstanceUID == as_sr_class(sr, sop_class).SOPInstanceUID != sr.SOPInstanceUID
    )
    assert is_result_uid(converted.SOPInstanceUID)
    assert converted.ContentSequence == sr.ContentSequence
    assert predecessor(sr) == earlier[1].dataset.SOPInstanceUID
    assert predecessor(converted) == as_sr_class(earlier[1].dataset, sop_class).SOPInstanceUID
    assert validators.dciodvfy_errors(converted.filename) == []
    assert as_sr_class(sr) is sr


def test_only_a_report_changes_class(seg_and_sr):
    with pytest.raises(ValueError, match="Cannot turn"):
        as_sr_class(seg_and_sr[0], EnhancedSRStorage)


def test_400_photographs_are_ranked_and_the_flagged_ones_selected(tmp_path):
    study = scenes.photograph_study(tmp_path, 400)
    regions = tuple(
        scenes.region(f"Lesion {rank}", image=image, flagged=rank <= 7)
        for rank, image in enumerate(study.photographs, 1)
    )
    results = scenes.written(Findings(summary="7 flagged.", regions=regions), study, tmp_path)

    sr, *pages, selection = results
    assert texts(sr, "Tracking Identifier") == [region.label for region in regions]
    assert [page.InstanceNumber for page in pages] == [1, 2, 3, 4, 5]
    chosen = [
        i.ReferencedSOPSequence[0] for i in selection.ContentSequence if i.ValueType == "IMAGE"
    ]
    assert [image.ReferencedSOPInstanceUID for image in chosen] == [
        image.sop_uid for image in study.photographs[:7]
    ]
    assert validators.result_errors(scenes.files([sr, selection]), scenes.sources(study)) == []


def test_a_study_of_one_annotation_gets_its_refusal(study, tmp_path):
    (stack,) = study.stacks
    outline = write_rtstruct(tmp_path / "outline.dcm", stack, {"GTV": scenes.block(stack.grid)})
    context = scenes.context_of(read_study([outline]))

    results = encode_refusal("Its images never came.", "Send them.", context, list(ResultKind))

    sr, image = scenes.save(results, tmp_path)
    assert texts(sr, "Summary") == ["Not analysed. Its images never came."]
    assert texts(sr, "Recommendation") == ["Send them."]
    for result in (sr, image):
        assert result.SeriesDescription == "AI RESEARCH Not analysed: Test analysis"
    assert validators.result_errors(scenes.files([sr, image]), [outline]) == []
    assert validators.sr_validator_errors(sr.filename) == []
