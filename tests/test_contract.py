"""The shipped contract suite on every installed pipeline, and the node's own guards."""

from dataclasses import replace

import pytest
from pydicom import dcmread

from node.analysis import run
from node.analysis.offline import analyse_studies
from node.config import Settings
from pipelines import codes, testing
from pipelines.contract import (
    Declined,
    PipelineSettings,
    Prior,
    Request,
    with_fitting_model,
)
from pipelines.findings import Probability, Provenance
from pipelines.imaging.reading import read_studies
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card
from pipelines.registry import load_pipeline, pipeline_names
from tests.released.volumetry import Volumetry
from tests.support import validators

PHANTOM_MODEL = Bundle(Card(pipeline="volume", name="toy", provenance=Provenance.PHANTOM))
RULE_MODEL = Bundle(Card(pipeline="volume", name="rule", provenance=Provenance.RULE))


@pytest.fixture(scope="module", params=pipeline_names())
def phantom(request, tmp_path_factory):
    pipeline = load_pipeline(request.param)
    assert pipeline.name == request.param
    return testing.PhantomPatient(pipeline, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("check", testing.PIPELINE_CHECKS)
def test_every_pipeline_keeps_the_contract(phantom, check):
    check(phantom)


def test_the_node_gets_the_same_findings_and_writes_valid_results(phantom, tmp_path):
    settings, out = Settings(data_dir=tmp_path / "data"), tmp_path / "out"
    (entry,) = analyse_studies(settings, phantom.studies, out, pipeline=phantom.pipeline.name)
    assert entry["status"] == "done", entry["reason"]
    assert entry | phantom.findings.as_json() == entry
    results = sorted(out.glob("*.dcm"))
    assert {"SR", "OT"} <= {dcmread(path).Modality for path in results}
    sources = [instance.path for instance in phantom.studies[-1].instances]
    assert validators.result_errors(results, sources[:3]) == []


def test_the_example_of_the_last_manual_keeps_the_contract(tmp_path):
    testing.check_pipeline(Volumetry(), tmp_path)


def changing(change, shipped=None):
    """Volumetry, with the fields of its findings that `change(request, findings)` gives."""

    class Changed(Volumetry):
        def run(self, request, inputs):
            findings = super().run(request, inputs)
            return replace(findings, **change(request, findings))

        def shipped_model(self):
            return shipped

    return Changed()


def by_own_model(request, findings):
    return {"conclusion": "large", "model": PHANTOM_MODEL.evidence()}


def with_probability(request, findings):
    large = Probability("large", codes.MASS, 0.9)
    return {"regions": (replace(findings.regions[0], probabilities=(large,)),)}


def by_barred_model(request, findings):
    return {"model": (request.barred_model or request.model).evidence()}


@pytest.mark.parametrize(
    ("check", "pipeline", "complaint"),
    [
        ("phantom", changing(lambda r, _: {"summary": r.study.patient.id}), "name the patient"),
        ("evidence", changing(with_probability), "names no evidence"),
        ("file_order", changing(lambda r, _: {"summary": str(id(r.study))}), "other findings"),
        ("phantom_model", changing(by_own_model), "scored a patient"),
        ("phantom_model", changing(by_barred_model, RULE_MODEL), "scored a patient"),
        ("phantom_model", changing(by_own_model, RULE_MODEL), "did not apply"),
        ("phantom_model", changing(with_probability), "with no model"),
        ("unasked", changing(by_own_model), "nobody asked"),
    ],
)
def test_the_suite_finds_a_broken_rule(check, pipeline, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        getattr(testing, f"check_{check}")(testing.PhantomPatient(pipeline, tmp_path))


@pytest.fixture
def ball(tmp_path):
    return testing.PhantomPatient(Volumetry(), tmp_path / "ball").studies[0]


def as_patient(study):
    return replace(study, is_phantom=False, holds_phantom=False)


def entry_of(pipeline, study, **fields):
    request = Request(study, PipelineSettings(), **fields)
    return run.analyse(Settings(), pipeline, request, run.select(pipeline, request)).entry


def test_the_node_declines_what_a_pipeline_scored_with_its_own_phantom_model(ball):
    pipeline = changing(by_own_model)
    assert entry_of(pipeline, ball)["conclusion"] == "large"
    for entry in (
        entry_of(pipeline, as_patient(ball)),
        entry_of(pipeline, ball, prior=Prior(as_patient(ball))),
    ):
        assert (entry["status"], entry["conclusion"], entry["regions"]) == ("declined", None, [])
        assert "never scores a patient" in entry["reason"]


@pytest.mark.parametrize(
    ("active", "shipped", "for_phantom", "for_patient"),
    [
        (PHANTOM_MODEL, RULE_MODEL, PHANTOM_MODEL, RULE_MODEL),
        (RULE_MODEL, PHANTOM_MODEL, RULE_MODEL, RULE_MODEL),
        (None, PHANTOM_MODEL, PHANTOM_MODEL, None),
        (PHANTOM_MODEL, None, PHANTOM_MODEL, None),
    ],
)
def test_the_node_hands_run_the_fitting_model(ball, active, shipped, for_phantom, for_patient):
    given = []
    pipeline = changing(lambda request, _: given.append(request.model) or {}, shipped)
    entry_of(pipeline, ball, model=active)
    entry_of(pipeline, as_patient(ball), model=active)
    assert given == [for_phantom, for_patient]
    with_real_prior = Request(ball, PipelineSettings(), model=active, prior=Prior(as_patient(ball)))
    assert with_fitting_model(pipeline, with_real_prior).model is for_patient


def test_a_study_of_mixed_patients_never_reaches_a_pipeline(ball, tmp_path):
    class Reached(Volumetry):
        def select(self, request):
            return Declined("Reached")

    assert entry_of(Reached(), ball)["reason"] == "Reached"
    path = ball.stacks[0].instances[0].path
    image = dcmread(path)
    image.PatientID, image.PatientName = "SOMEONE-ELSE", "Else^Someone"
    image.save_as(path)
    (mixed,) = read_studies([tmp_path / "ball"])
    entry = entry_of(Reached(), mixed)
    assert entry["status"] == "declined" and "patient" in entry["reason"].lower()
    assert "SOMEONE" not in entry["reason"].upper()
