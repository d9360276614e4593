"""What every kind of object shares: the patient, the character set, numbers and UIDs."""

from dataclasses import replace
from pathlib import Path

import pytest
from pydicom import Dataset, dcmread
from pydicom.data import get_charset_files
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from node.results.encode import encode_findings, encode_refusal
from node.results.kinds import ResultKind
from pipelines import codes
from pipelines.dicom.charsets import CharacterSet
from pipelines.dicom.source import SourceObject
from pipelines.identity import is_result_uid
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.reading import read_files, read_study
from tests.results import scenes
from tests.support import validators

NAMED = sorted(path for path in get_charset_files("*.dcm") if "SQEncoding" not in path)
ALL_BUT_PAGES = set(ResultKind) - {ResultKind.KEY_IMAGE}


def with_patient_of(path, folder):
    """A phantom study with that file's character set and the very bytes of its name."""
    donor = dcmread(path)
    study = scenes.mr_study(folder)
    for instance in study.instances:
        image = dcmread(instance.path)
        image.SpecificCharacterSet = donor.SpecificCharacterSet
        image.PatientName = donor.get_item("PatientName").value
        image.save_as(instance.path)
    return read_study([folder]), donor


def test_all_kinds_are_valid_marked_and_recognised_as_ours(tmp_path):
    study = scenes.mr_study(tmp_path / "study")
    results = scenes.written(scenes.findings_on(study.stacks[0]), study, tmp_path)

    assert [result.Modality for result in results] == ["SEG", "SR", "OT", "PR", "MR"]
    assert validators.result_errors(scenes.files(results), scenes.sources(study)) == []
    assert len({result.SeriesNumber for result in results}) == 5
    for result in results:
        syntax = "JPEG 2000" if result.Modality == "OT" else "Explicit VR Little Endian"
        assert result.file_meta.TransferSyntaxUID.name.startswith(syntax)
        assert result.SeriesDescription.startswith("AI RESEARCH Test analysis")
        assert is_result_uid(result.SeriesInstanceUID)
        assert PHANTOM_MARKER in result.SoftwareVersions
    assert len(read_files([tmp_path / "results"]).results) == 5


def test_the_same_job_gives_the_same_bytes_and_another_seed_other_uids(tmp_path):
    study = scenes.mr_study(tmp_path / "study", attributes={"SoftwareVersions": "VE11"})
    findings = scenes.findings_on(study.stacks[0])
    first, again = (scenes.written(findings, study, tmp_path / name) for name in "ab")
    other = scenes.written(findings, study, tmp_path, seed="other")

    for one, two in zip(first, again, strict=True):
        assert Path(one.filename).read_bytes() == Path(two.filename).read_bytes()
        assert PHANTOM_MARKER not in one.SoftwareVersions
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID"):
        assert len({result.get(keyword) for result in first + other}) == 10


@pytest.mark.parametrize("path", NAMED, ids=lambda path: Path(path).stem)
def test_the_name_and_character_set_survive_byte_for_byte(path, tmp_path):
    study, donor = with_patient_of(path, tmp_path)
    stored = dcmread(study.instances[0].path).get_item("PatientName").value
    label = donor.PatientName.components[-1].replace("^", " ")

    results = scenes.written(
        scenes.findings_on(study.stacks[0], label), study, tmp_path, ALL_BUT_PAGES
    )

    for result in results:
        assert result.get_item("PatientName").value == stored
        assert result.SpecificCharacterSet == donor.SpecificCharacterSet
        assert result.PatientName == donor.PatientName
    assert results[0].SegmentSequence[0].SegmentLabel == label
    assert scenes.texts(results[1], "Tracking Identifier") == [label]
    assert validators.dciodvfy_errors(results[0].filename, study.instances[0].path) == []


@pytest.mark.parametrize("path", get_charset_files("chrSQ*.dcm"), ids=lambda path: Path(path).stem)
def test_a_sequence_item_in_a_character_set_of_its_own_keeps_its_text(path, tmp_path):
    donor = dcmread(path)
    (item,) = donor.RequestedProcedureCodeSequence
    source = dcmread(scenes.mr_study(tmp_path / "study").instances[0].path)
    source.SpecificCharacterSet = donor.SpecificCharacterSet
    source.OtherPatientIDsSequence = [item]
    source.save_as(tmp_path / "source.dcm")
    context = scenes.context_of(read_study([tmp_path / "source.dcm"]))
    (sr,) = scenes.save(encode_refusal("No T1 – none.", "", context, [ResultKind.SR]), tmp_path)
    assert sr.OtherPatientIDsSequence[0].PatientName == item.PatientName


@pytest.mark.parametrize(
    ("name", "label"), [("chrRuss", "腫瘍"), ("chrH31", "Ödem"), ("chrH32", "종양")]
)
def test_a_label_outside_the_character_set_turns_the_object_to_utf_8(name, label, tmp_path):
    study, donor = with_patient_of(get_charset_files(f"{name}.dcm")[0], tmp_path)
    (seg,) = scenes.written(
        scenes.findings_on(study.stacks[0], label), study, tmp_path, [ResultKind.SEG]
    )
    assert seg.SpecificCharacterSet == "ISO_IR 192"
    assert (seg.PatientName, seg.SegmentSequence[0].SegmentLabel) == (donor.PatientName, label)


@pytest.mark.parametrize("label", ["Mass", "종양"])
def test_other_ids_and_a_name_already_read_keep_their_text(label, tmp_path):
    other = Dataset()
    other.PatientID, other.IssuerOfPatientID, other.TypeOfPatientID = "7", "病院", "TEXT"
    name = "O^Tarou=山田^太郎"
    attributes = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": name}
    source = dcmread(scenes.mr_study(tmp_path).instances[0].path)
    source.update(attributes | {"OtherPatientIDsSequence": [other]})
    source.save_as(tmp_path / "source.dcm")
    header = dcmread(tmp_path / "source.dcm")
    assert header.PatientName == name

    dataset = Dataset()
    dataset.ContentDescription = label
    SourceObject(header).adopt(dataset)
    dataset.save_as(tmp_path / "new.dcm")
    dataset = dcmread(tmp_path / "new.dcm", force=True)

    assert (dataset.SpecificCharacterSet == "ISO_IR 192") == (label != "Mass")
    assert dataset.PatientName == name
    assert dataset.OtherPatientIDsSequence[0].IssuerOfPatientID == "病院"


def test_text_is_cut_to_its_limit_in_bytes_without_splitting_a_character():
    assert CharacterSet(["ISO_IR 192"]).fit("ж" * 40, "LO") == "ж" * 30 + "..."
    assert CharacterSet(None).fit("a\\b\x00\nc", "LO") == "a/b c"


def test_awkward_labels_and_missing_type_2_attributes_stop_nothing(tmp_path):
    missing = ["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"]
    missing += ["StudyDate", "StudyTime", "ReferringPhysicianName", "SpecificCharacterSet"]
    missing += ["WindowCenter", "WindowWidth", "SeriesNumber", "SeriesDescription"]
    study = scenes.mr_study(tmp_path, attributes=dict.fromkeys(missing), implicit_vr=True)
    findings = scenes.findings_on(study.stacks[0], "a\\b\n" + "long " * 300)
    unnamed = scenes.region(" ", study.stacks[0], finding=codes.private_code("x" * 30, "y" * 90))

    results = scenes.written(
        replace(findings, regions=(*findings.regions, unnamed)), study, tmp_path
    )

    assert [error for r in results for error in validators.dciodvfy_errors(r.filename)] == []
    assert results[0].PatientSex == ""
    assert results[0].SegmentSequence[1].SegmentLabel == "Region 2"


@pytest.mark.parametrize("implicit_vr", [False, True])
def test_malformed_source_values_stop_nothing_and_reach_no_log(tmp_path, implicit_vr, caplog):
    malformed = {
        "PatientName": b"M\xfcller^" + b"X" * 73,
        "PatientBirthDate": b"1970.01.02",
        "PatientWeight": b"70,5",
        "PatientAge": b"5Y",
        "AccessionNumber": b"A" * 30,
        "StudyTime": b"25:61 ",
        "TimezoneOffsetFromUTC": b"CEST",
        "SeriesNumber": b"x1",
        "WindowWidth": b"0,5 ",
    }
    for instance in scenes.mr_study(tmp_path, implicit_vr=implicit_vr).instances:
        image = dcmread(instance.path)
        for keyword, value in malformed.items():
            tag, vr = Tag(keyword), dictionary_VR(keyword)
            image[tag] = RawDataElement(tag, vr, len(value), value, 0, implicit_vr, True)
        image.save_as(instance.path)
    study = read_study([tmp_path])

    results = scenes.written(scenes.findings_on(study.stacks[0]), study, tmp_path)

    assert len(results) == 5
    for result in results:
        for keyword in ("PatientName", "PatientBirthDate", "AccessionNumber"):
            assert result.get_item(keyword).value == malformed[keyword]
    assert not any(secret in caplog.text for secret in ("ller", "1970", "AAAA"))


def test_results_follow_the_highest_series_and_keep_the_studys_clock(tmp_path):
    attributes = {"SeriesNumber": 20_400, "TimezoneOffsetFromUTC": "-0600"}
    study = scenes.mr_study(tmp_path, attributes=attributes | {"IssuerOfPatientID": "North"})
    context = scenes.context_of(study)
    for result in encode_findings(scenes.findings_on(study.stacks[0]), context, ALL_BUT_PAGES):
        dataset = result.dataset
        assert dataset.SeriesNumber > 20_400
        assert (dataset.SeriesDate, dataset.SeriesTime) == ("20260303", "230607")
        assert (dataset.TimezoneOffsetFromUTC, dataset.IssuerOfPatientID) == ("-0600", "North")


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_validators_tell_inherited_errors_from_ours(tmp_path):
    study = scenes.mr_study(tmp_path, attributes={"PatientSex": "male"})
    sources = scenes.sources(study)
    (seg,) = scenes.written(scenes.findings_on(study.stacks[0]), study, tmp_path, [ResultKind.SEG])
    assert validators.dciodvfy_errors(seg.filename) != []
    assert validators.result_errors([seg.filename], sources) == []

    seg.PatientID = "someone else"
    del seg.SegmentationType
    seg.save_as(seg.filename)
    assert "SegmentationType" in str(validators.dciodvfy_errors(seg.filename, sources[0]))
    assert "PatientID" in str(validators.dcentvfy_errors([seg.filename], sources))
