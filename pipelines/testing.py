"""The rules that every pipeline and trainer keeps, as checks to call from your own tests.

`check_pipeline` and `check_trainer` run them all, on the pipeline's own phantoms, and raise
`AssertionError` at the first that is broken. They need neither pytest nor a running service.
"""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pipelines.answers import Declined, Ready, Waiting, awaits_prior
from pipelines.contract import NoPrior, Prior, Request, with_fitting_model
from pipelines.errors import InputError
from pipelines.findings import Findings, Provenance
from pipelines.imaging import Study
from pipelines.imaging.reading import find_files, read_studies
from pipelines.learning import (
    Assessment,
    Bundle,
    Card,
    CohortTrainer,
    Task,
    load_bundle,
    save_bundle,
)
from pipelines.learning.report import metrics_json
from pipelines.phantoms.cohort import write_cohort
from pipelines.registry import AnyPipeline

_HEAVY = {"matplotlib", "node", "numba", "SimpleITK", "sklearn", "torch"}


class PhantomPatient:
    """One synthetic patient of a pipeline, written to `folder`, for the checks to analyse."""

    def __init__(self, pipeline: AnyPipeline, folder: Path, seed: int = 5) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.pipeline, self.folder = pipeline, folder
        self.truth = pipeline.write_phantom(folder, seed)
        self.studies = read_studies([folder])

    @cached_property
    def findings(self) -> Findings:
        return self.analyse(self.studies)

    def analyse(self, studies: Sequence[Study], **fields: Any) -> Findings:
        outcome = self.outcome(studies, **fields)
        assert isinstance(outcome, Findings), f"It gave no findings: {outcome.reason}"
        return outcome

    def outcome(self, studies: Sequence[Study], **fields: Any) -> Findings | Waiting | Declined:
        """What the node would get for the latest study. `fields` are those of `Request`."""
        pipeline = self.pipeline
        *earlier, study = sorted(studies, key=lambda one: one.started or datetime.min)
        request = Request(study, pipeline.settings_type(), **fields)
        try:
            if awaits_prior(answer := pipeline.select(request)):
                priors = [one for one in earlier if not pipeline.why_not_comparable(request, one)]
                none = NoPrior("No earlier study of this patient was found.")
                request = replace(request, prior=Prior(priors[-1]) if priors else none)
                answer = pipeline.select(request)
            if not isinstance(answer, Ready):
                return answer
            return pipeline.run(with_fitting_model(pipeline, request), answer.inputs)
        except InputError as error:
            return Declined(str(error))

    def names_patient(self, text: str) -> bool:
        patient = self.studies[0].patient
        return any(word in text for word in (patient.id, patient.name) if word)


def check_name(phantom: PhantomPatient) -> None:
    """The name fits in an AE title after `COREAD_`, and on a model's card."""
    name = phantom.pipeline.name
    assert re.fullmatch(r"[a-z][a-z0-9_-]{0,8}", name), f"{name!r} is too long, or not lower case"


def check_light_import(phantom: PhantomPatient) -> None:
    """The router loads every pipeline, so its module imports nothing heavy."""
    module = type(phantom.pipeline).__module__
    script = f"import sys; sys.path = {sys.path!r}; import {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not (heavy := _HEAVY.intersection(loaded)), f"{module} imports {sorted(heavy)}"


def check_phantom(phantom: PhantomPatient) -> None:
    """The phantom is marked as one, and its truth and findings are JSON that names no patient."""
    assert all(study.is_phantom for study in phantom.studies), "The phantom lacks its marker"
    json.dumps(dict(phantom.truth), allow_nan=False)
    text = json.dumps(phantom.findings.as_json(), allow_nan=False)
    assert not phantom.names_patient(text), "The findings name the patient"


def check_evidence(phantom: PhantomPatient) -> None:
    """A classification says what its model rests on."""
    model = phantom.findings.model
    assert not _classifies(phantom.findings) or (model and model.sentence), "It names no evidence"


def check_file_order(phantom: PhantomPatient) -> None:
    """The same files give the same findings, in whatever order they are read."""
    again = phantom.analyse(read_studies(list(find_files([phantom.folder]))[::-1]))
    assert again.as_json() == phantom.findings.as_json(), "A second run gave other findings"


def check_phantom_model(phantom: PhantomPatient, bundle: Bundle | None = None) -> None:
    """An active phantom model scores the phantom, and not the same images as a patient's.

    Without `bundle` the shipped model, renamed, stands for one. Failing that an empty one does.
    """
    works = bundle or phantom.pipeline.shipped_model()
    changes = {"name": "active-phantom-model", "provenance": Provenance.PHANTOM}
    card = Card.model_validate({"pipeline": phantom.pipeline.name, **changes})
    model = replace(works, card=works.card.model_copy(update=changes)) if works else Bundle(card)
    if works:
        applied = phantom.analyse(phantom.studies, model=model).model
        assert applied == model.evidence(), "It did not apply request.model to its phantom"
    patient = [replace(one, is_phantom=False, holds_phantom=False) for one in phantom.studies]
    findings = phantom.analyse(patient, model=model)
    assert not _classifies(findings) or findings.model, "It classified a patient with no model"
    provenance = findings.model and findings.model.provenance
    assert provenance is not Provenance.PHANTOM, "A phantom model scored a patient"


def check_unasked(phantom: PhantomPatient) -> None:
    """Without an ask there is no class, probability or conclusion."""
    outcome = phantom.outcome(phantom.studies, asked=False)
    if isinstance(outcome, Findings):
        assert not _classifies(outcome), "It classified though nobody asked"
    else:
        assert not phantom.pipeline.measures_unasked, f"It did not measure: {outcome.reason}"


def check_empty_study(phantom: PhantomPatient) -> None:
    """A study with nothing to analyse gets a reason, which names no patient."""
    empty = replace(phantom.studies[-1], stacks=(), annotations=(), photographs=())
    outcome = phantom.outcome([empty])
    assert not isinstance(outcome, Findings) and outcome.reason, "It gave no reason"
    assert not phantom.names_patient(outcome.reason + outcome.advice), "It names the patient"


PIPELINE_CHECKS = (
    check_name,
    check_light_import,
    check_phantom,
    check_evidence,
    check_file_order,
    check_phantom_model,
    check_unasked,
    check_empty_study,
)


def check_pipeline(pipeline: AnyPipeline, folder: Path) -> None:
    """Run every one of `PIPELINE_CHECKS` on a phantom that is written to `folder`."""
    phantom = PhantomPatient(pipeline, folder)
    for check in PIPELINE_CHECKS:
        check(phantom)


def check_trainer(pipeline: AnyPipeline, folder: Path, *, cases: int = 24, **options: Any) -> None:
    """Train and evaluate on `cases` phantoms, written to `folder`, and serve the model.

    `options` are the trainer's own. The sheet gains a last row whose folder does not exist.
    """
    write_cohort(pipeline, folder, range(100, 100 + cases))
    sheet = folder / "cases.csv"
    rows = sheet.read_text(encoding="utf-8").splitlines()
    last = f"{pipeline.name}-{99 + cases:04}"
    sheet.write_text("\n".join([*rows, rows[-1].replace(last, "absent")]), encoding="utf-8")
    trainer = pipeline.trainer(pipeline.settings_type())
    task = Task(data=sheet, options=trainer.options_type(**options), cache=folder / "cache")

    dry_run, left_out = task.recording()
    assert len(trainer.check(dry_run)) > 1, "The dry run counts fewer than two classes"
    assert len(rows) + 1 in {case.line for case in left_out}, "A case was dropped silently"

    bundle = trainer.train(task)
    assert bundle.digest == trainer.train(task).digest, "The same seed gave another model"
    save_bundle(bundle, folder / "model.bundle")
    bundle = load_bundle(folder / "model.bundle", pipeline=pipeline.name)
    card, preprocessing = bundle.card, json.loads(json.dumps(dict(trainer.preprocessing())))
    assert card.provenance is Provenance.PHANTOM, "A model of phantoms is not marked as one"
    assert card.preprocessing == preprocessing, "The card's preprocessing is not the service's"
    assert card.performance, "The card has no held-out performance"
    trainer.require_servable(bundle)

    assessment = trainer.evaluate(task)
    assert {"auc", "accuracy"} & {*assessment.metrics}, "The metrics have no headline figure"
    assert assessment.report.phantom, "The report does not say that its cases are phantoms"
    if isinstance(trainer, CohortTrainer):
        _check_validation(trainer, task, bundle, assessment)
    trained_on = PhantomPatient(pipeline, folder / "served", seed=99 + cases)
    published = card.model_dump_json() + metrics_json(assessment.metrics) + assessment.report.html()
    assert not trained_on.names_patient(published), "The card or the report names a patient"
    assert last not in published, "The card or the report holds an id from the sheet"
    check_phantom_model(trained_on, bundle)


def _check_validation(
    trainer: CohortTrainer[Any, Any], task: Task[Any], bundle: Bundle, held_out: Assessment
) -> None:
    frozen = trainer.evaluate(task, bundle)
    lines = list(held_out.predictions["line"])
    assert lines == list(frozen.predictions["line"]), "The two evaluations list other cases"
    assert frozen.metrics["overlap"]["lines"] == sorted(set(lines)), (
        "A training case went unnoticed"
    )
    assert frozen.metrics["on_training_patients"], "Training patients passed for a validation"
    metrics_json(frozen.metrics)


def _classifies(findings: Findings) -> bool:
    return bool(findings.conclusion) or any(region.probabilities for region in findings.regions)
