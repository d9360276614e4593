"""The rules that every installed pipeline keeps, checked on its own phantom."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from pydicom import dcmread

from node.analysis import run
from node.analysis.offline import analyse_studies
from node.config import Settings
from pipelines.contract import NoPrior, Ready, Request
from pipelines.imaging.reading import find_files, read_studies
from pipelines.registry import load_pipeline, pipeline_names
from tests.support import validators


class Phantom:
    def __init__(self, name, folder):
        self.name, self.folder, self.pipeline = name, folder / "phantom", load_pipeline(name)
        self.folder.mkdir()
        self.truth = self.pipeline.write_phantom(self.folder, 5)
        self.settings = Settings(data_dir=folder / "data")
        self.studies = read_studies([self.folder])
        self.out = folder / "out"
        self.entry = self.analysed(self.studies, self.out)

    def analysed(self, studies, out):
        (entry,) = analyse_studies(self.settings, studies, out, pipeline=self.name)
        return entry

    def request(self, study, **options):
        settings = self.settings.for_pipeline(self.name)
        return Request(study, settings, prior=NoPrior("None was found."), **options)


@pytest.fixture(scope="module", params=pipeline_names())
def phantom(request, tmp_path_factory):
    return Phantom(request.param, tmp_path_factory.mktemp(request.param))


def test_its_phantom_is_marked_and_gives_valid_results(phantom):
    assert phantom.pipeline.name == phantom.name
    assert len(phantom.settings.ae_title_of(phantom.name)) <= 16
    assert all(study.is_phantom for study in phantom.studies)
    assert phantom.entry["status"] == "done", phantom.entry["reason"]
    json.dumps([phantom.entry, phantom.truth], allow_nan=False)
    results = sorted(phantom.out.glob("*.dcm"))
    assert {"SR", "OT"} <= {dcmread(path).Modality for path in results}
    sources = [instance.path for instance in phantom.studies[-1].instances]
    assert validators.result_errors(results, sources[:3]) == []


def test_a_classification_names_its_evidence(phantom):
    entry = phantom.entry
    classified = entry["conclusion"] or any(one["probabilities"] for one in entry["regions"])
    assert not classified or entry["model"]["sentence"]
    assert phantom.studies[-1].patient.id not in json.dumps(entry)


def test_the_order_of_the_files_does_not_matter(phantom, tmp_path):
    backwards = read_studies(list(find_files([phantom.folder]))[::-1])
    assert phantom.analysed(backwards, tmp_path) == phantom.entry


def test_a_phantom_model_never_scores_a_patient(phantom, tmp_path):
    patients = [replace(one, is_phantom=False, holds_phantom=False) for one in phantom.studies]
    entry = phantom.analysed(patients, tmp_path)
    assert entry["status"] == "done"
    assert entry["model"] is None or entry["model"]["provenance"] != "phantom"
    if entry["model"] is None:
        assert not any(region["probabilities"] for region in entry["regions"])


def test_without_an_ask_there_is_no_class(phantom):
    request = phantom.request(phantom.studies[-1], asked=False)
    selection = run.select(phantom.pipeline, request)
    entry = run.analyse(phantom.settings, phantom.pipeline, request, selection).entry
    assert entry["conclusion"] is None
    assert not any(region["probabilities"] for region in entry["regions"])
    assert entry["status"] == "done" or not phantom.pipeline.measures_unasked


def test_a_study_with_nothing_for_it_gets_a_reason(phantom):
    study = replace(phantom.studies[-1], stacks=(), annotations=(), photographs=())
    selection = run.select(phantom.pipeline, phantom.request(study))
    assert not isinstance(selection, Ready)
    assert selection.reason
    assert study.patient.id not in selection.reason


def test_mixed_patients_are_declined(phantom):
    study = replace(phantom.studies[-1], conflict="The study mixes patients")
    assert run.select(phantom.pipeline, phantom.request(study)).reason == study.conflict


def test_loading_them_imports_nothing_heavy():
    script = (
        "import sys; from pipelines.registry import *\n"
        "[load_pipeline(name) for name in pipeline_names()]\n"
        "print(*{'numba', 'SimpleITK', 'sklearn', 'torch', 'matplotlib', 'node'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
