"""What the messages hold, read by libraries that did not write them."""

import json
import math
from dataclasses import replace

import hl7
import pytest
from fhir.resources.R4B.bundle import Bundle
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from pydicom.sr.codedict import codes as standard

from node.config.deliver import Hl7Header
from node.messages.content import Issuer, ReportUpdate, ResultContent
from node.messages.extract import content_of
from node.messages.fhir import encode_fhir
from node.messages.hl7 import encode_hl7
from node.results.kinds import ResultKind
from node.results.wording import RESEARCH_NOTICE
from pipelines import codes
from pipelines.findings import Findings
from tests.messages.results import content, measured, volume
from tests.results import scenes

AWKWARD = 'a|b^c~d\\e&f\rg\x0bh\x1ci "Ø" 山'
HEADER = Hl7Header(receiving_application="RIS^1.2.3^ISO", sending_facility="A|B")


def update(new, *outdated, reason=""):
    created = (new or outdated[-1]).created
    return ReportUpdate(
        uid="1.2", report_uid="1.3", created=created, new=new, outdated=outdated, reason=reason
    )


def as_hl7(*arguments, **options):
    text = encode_hl7(update(*arguments, **options), HEADER).decode()
    assert "\x0b" not in text and "\x1c" not in text and "\n" not in text
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    return hl7.parse(text)


def as_fhir(*arguments, systems=None, **options):
    text = encode_fhir(update(*arguments, **options), systems or {})
    Bundle.model_validate_json(text)
    entries = json.loads(text)["entry"]
    for resource in (entry["resource"] for entry in entries):
        linked = {
            one["reference"] for key in ("result", "hasMember") for one in resource.get(key, ())
        }
        assert linked <= {entry["fullUrl"] for entry in entries}
    return [entry["resource"] for entry in entries]


def rows(message, code):
    found = (obx for obx in message.segments("OBX") if str(obx[3][0][0]) == code)
    return [(str(obx[4]), str(obx[5]), str(obx[11])) for obx in found]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Content as the ledger gives it back, and the SR of the same findings."""
    study = scenes.mr_study(folder := tmp_path_factory.mktemp("full"))
    findings = scenes.findings_on(study.stacks[0], report_text="First line.\nSecond line.")
    (report,) = scenes.written(findings, study, folder, [ResultKind.SR])
    made = content_of(findings, scenes.context_of(study))
    stored = ResultContent.from_json(json.loads(json.dumps(made.as_json())))
    assert stored == made
    return stored, report


def test_the_message_says_what_the_sr_says(full):
    made, report = full
    message = as_hl7(made)
    assert [message[f"MSH.{n}"] for n in (3, 4, 5, 12, 18)] == [
        *("COREAD", "A|B", "RIS", "2.5.1", "UNICODE UTF-8")
    ]
    assert (message["PID.3"], message["OBR.18"]) == (report.PatientID, report.AccessionNumber)
    assert rows(message, "110180") == [("", report.StudyInstanceUID, "P")]
    assert message["OBR.25"] == "P"
    numbers = [obx for obx in message.segments("OBX") if str(obx[2]) == "NM"]
    for obx, meaning in zip(numbers, ("Volume", "Probability of Lipoma"), strict=True):
        (item,) = scenes.items(report, meaning)
        (name,), (value,) = item.ConceptNameCodeSequence, item.MeasuredValueSequence
        assert str(obx[3]).split("^")[:3:2] == [name.CodeValue, name.CodingSchemeDesignator]
        assert str(obx[6]).split("^")[::2] == [
            value.MeasurementUnitsCodeSequence[0].CodeValue,
            "UCUM",
        ]
        assert float(str(obx[5])) == pytest.approx(float(value.NumericValue), rel=5e-3)
    assert rows(message, standard.DCM.Impression.value)[0][1] == "First line.~Second line."
    assert rows(message, "evidence")[0][1] == scenes.MODEL.sentence
    assert rows(message, standard.DCM.Comment.value)[0][1].endswith(RESEARCH_NOTICE)
    assert "95% interval 61% to 94%" in message["NTE.3"]


def test_the_transaction_has_the_guides_shape_and_no_patient(full):
    made, sr = full
    size, chance, judged, group, report = resources = as_fhir(made)
    assert [one["resourceType"] for one in resources] == [*["Observation"] * 4, "DiagnosticReport"]
    for one in resources:
        assert one["status"] == "preliminary" and "reference" not in one["subject"]
        assert one["subject"]["identifier"]["value"] == sr.PatientID
        (study,) = one.get("partOf") or one["imagingStudy"]
        assert study["identifier"]["value"] == f"urn:oid:{sr.StudyInstanceUID}"
        assert RESEARCH_NOTICE in json.dumps(one)
    snomed = {"system": "http://snomed.info/sct", "code": "118565006", "display": "Volume"}
    assert size["code"]["coding"][0] == snomed and size["valueQuantity"]["code"] == "ml"
    assert chance["valueQuantity"]["value"] == 82
    assert judged["valueCodeableConcept"]["coding"][0]["code"] == scenes.LIPOMA.value
    assert len(group["hasMember"]) == 3 and group["bodySite"]["text"] == "Thigh, Left"
    assert report["conclusion"].startswith("First line.")
    assert scenes.MODEL.sentence in report["conclusion"]


def test_delimiters_and_line_ends_stay_text():
    made = content(measured(**{AWKWARD: 1}), id=AWKWARD, name="O|Ne&il^Zoë^M^Dr^Jr=山^田")
    message = as_hl7(made)
    assert message["PID.3"] == AWKWARD
    assert [message[f"PID.5.1.{n}"] for n in range(1, 6)] == ["O|Ne&il", "Zoë", "M", "Jr", "Dr"]
    assert message.unescape(rows(message, "112039")[0][1]) == AWKWARD
    assert as_fhir(made)[0]["focus"][0]["display"].endswith('"Ø" 山')
    bare = as_hl7(content(measured(), name="", birth_date=None, sex="?", accession='""'))
    assert str(bare.segment("PID")[5]) == "^^^^^^U" and str(bare.segment("OBR")[18]) != '""'


def test_a_long_text_is_broken_between_sentences_and_loses_nothing():
    sentences = ["It measures 3.5 mL" + " and so on" * 15 + ".", "Then" + " more" * 60 + "."]
    ((_, value, _),) = rows(as_hl7(content(Findings(summary=" ".join(sentences)))), "121073")
    assert value.startswith(f"{sentences[0]}~") and value.replace("~", " ") == " ".join(sentences)


def test_a_lesion_keeps_its_sub_id_and_one_that_has_gone_is_deleted():
    first, second = content(measured(a=1, b=2)), content(measured(b=3, c=4))
    message = as_hl7(second, first)
    assert message["OBR.25"] == "C"
    assert rows(message, codes.VOLUME.value) == [("2", "3", "C"), ("3", "4", "P"), ("1", "", "D")]
    withdrawal = as_hl7(None, first, reason="Wrong | mark.")
    assert {str(obx[11]) for obx in withdrawal.segments("OBX")} == {"W"}
    assert withdrawal["OBR.25"] == "X" and "Wrong | mark." in withdrawal["NTE.3"]
    assert {one["status"] for one in as_fhir(None, first)} == {"entered-in-error"}


def test_numbers_are_as_printed_and_those_of_one_concept_stay_apart():
    values = (12.34567, 0.0000123456, -0.0, 123456.7, math.nan, 999.97)
    sizes = (*map(volume, values), volume(5, interval=(4, 6)))
    made = content(Findings(summary="S.", regions=(scenes.region(measurements=sizes),)))
    message = as_hl7(made)
    assert [row[:2] for row in rows(message, codes.VOLUME.value)] == [
        *(("1", "12.3"), ("1.2", "0"), ("1.3", "0")),
        *(("1.4", "123457"), ("1.5", "1000"), ("1.6", "5")),
    ]
    notes = [str(note[3]).replace("\xa0", " ") for note in message.segments("NTE")]
    assert notes == ["<0.01 mL", "5 mL (90% interval 4 to 6)"]


@pytest.mark.parametrize("flagged", [(), ("b",)])
def test_of_photographs_only_the_flagged_lesions_are_sent(tmp_path, flagged):
    study = scenes.photograph_study(tmp_path, 1)
    regions = (replace(one, flagged=one.label in flagged) for one in measured(a=1, b=2).regions)
    made = content_of(Findings(summary="S.", regions=tuple(regions)), scenes.context_of(study))
    assert tuple(group.label for group in made.groups) == flagged


def test_a_patients_identifier_system_is_never_guessed():
    def system(issuer):
        made = content(measured())
        made = made.model_copy(update={"filing": made.filing.model_copy(update={"issuer": issuer})})
        (report,) = as_fhir(made, systems={"NORTH": "http://north.example/mrn"})
        return report["subject"]["identifier"].get("system"), as_hl7(made)

    assert system(Issuer(name="NORTH"))[0] == "http://north.example/mrn"
    assert system(Issuer(name="SOUTH"))[0] is system(Issuer())[0] is None
    uri, message = system(Issuer(name="S", universal_id="1.2", universal_id_type="ISO"))
    assert (uri, str(message.segment("PID")[3])) == ("urn:oid:1.2", "P1^^^S&1.2&ISO")
