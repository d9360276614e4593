from dataclasses import replace
from datetime import date

import pytest

from node.analysis.comparing import why_no_search, why_not_same_patient
from node.analysis.rules import wanted_pipelines
from node.config import Settings
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind, Patient
from tests.support.toy import Case


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    case = Case(tmp_path_factory.mktemp("mr"), kind=Kind.T1, description="Hüfte", body_part="HIP")
    return read_study([case.images, case.outline()])


def wanted(study, rules=(), *, default_rules=True, **origin):
    settings = Settings(rules=rules, routing={"default_rules": default_rules})
    return {want.pipeline: want.asked for want in wanted_pipelines(settings, study, **origin)}


def test_an_outline_alone_is_not_an_ask(study):
    assert wanted(study, called=["COREAD"]) == {"alt": False}
    assert wanted(study, default_rules=False) == {}
    assert wanted(study, called=["COREAD_HABITAT"]) == {"habitat": True}
    assert wanted(study, called=["COREAD_ALT", "COREAD_CNO"]) == {"alt": True, "cno": True}


@pytest.mark.parametrize(
    ("fields", "matches"),
    [
        ({"modality": "mr", "body_part": ["KNEE", "hip"]}, True),
        ({"modality": "MR", "body_part": "KNEE"}, False),
        ({"description": "HU\u0308FTE"}, True),
        ({"description": "Hüft"}, False),
        ({"sender": "MR_?"}, True),
        ({"sender": "CT*"}, False),
    ],
)
def test_a_rule_needs_all_its_fields_to_match(study, fields, matches):
    found = wanted(study, [{"pipeline": "CNO"} | fields], senders=["MR_1"])
    assert found.get("cno", False) == matches


PATIENT = Patient("7", "GENERAL", "Phantom^One", date(1970, 1, 1), "F")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "Renamed^One"}, None),
        ({"sex": "", "birth_date": None, "name": "PHANTOM^ONE^^"}, None),
        ({"birth_date": None, "name": "Phantom^Two"}, "name"),
        ({"birth_date": date(1970, 1, 2)}, "birth date"),
        ({"sex": "M"}, "sex"),
        ({"issuer": "ANOTHER"}, "issuer"),
        ({"issuer": ""}, "issued"),
        ({"id": "07"}, "Patient ID"),
        ({"id": ""}, "Patient ID"),
    ],
)
def test_a_doubt_about_the_patient_is_a_no(change, cause):
    reason = why_not_same_patient(PATIENT, replace(PATIENT, **change))
    assert cause in reason if cause else reason is None


def test_a_placeholder_id_finds_no_prior(study):
    assert why_no_search(study) is None
    assert why_no_search(replace(study, patient=replace(PATIENT, id="Anonymous")))
