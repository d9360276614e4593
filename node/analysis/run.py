"""One job from a study's files to its result objects. `analyze` and the workers both use it."""

import uuid
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from node.analysis.model_store import ModelStore
from node.config import Settings
from node.messages.content import ResultContent
from node.results.context import ResultContext, ResultObject, ResultReference
from node.results.kinds import DEFAULT_KINDS
from pipelines.contract import (
    Declined,
    Findings,
    Ready,
    Request,
    Waiting,
    with_fitting_model,
)
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.imaging.grid import Mask
from pipelines.imaging.study import Study
from pipelines.learning.bundle import Bundle
from pipelines.losses import with_losses
from pipelines.registry import AnyPipeline

Selection = Ready[Any] | Waiting | Declined


@dataclass(frozen=True)
class Analysis:
    """A finished job's findings and result objects."""

    entry: dict[str, Any]
    """The job's entry in `findings.json`."""
    objects: tuple[ResultObject, ...]
    content: ResultContent | None = None
    """For HL7 and FHIR messages. A refusal has none."""
    masks: tuple[Mask | None, ...] = ()
    """One for each of the entry's regions."""


def request_on(
    settings: Settings, study: Study, pipeline: str, *, asked: bool, model: Bundle | None = None
) -> Request[Any]:
    """Make the request for a study, with the pipeline's active model unless another is given."""
    model = model or ModelStore(settings.models_dir).active(pipeline)
    return Request(study, settings.for_pipeline(pipeline), asked, model)


def select(pipeline: AnyPipeline, request: Request[Any]) -> Selection:
    """Call a pipeline's `select`, unless the study is in conflict, and tell of lost images."""
    if request.study.conflict:
        return Declined(request.study.conflict, "Correct the study in the PACS and send it again.")
    try:
        return with_losses(pipeline.select(request), request.study)
    except InputError as error:
        return with_losses(Declined(str(error)), request.study)


def analyse(
    settings: Settings,
    pipeline: AnyPipeline,
    request: Request[Any],
    selection: Selection,
    *,
    replaces: tuple[ResultReference, ...] = (),
    replaced_created: datetime | None = None,
    edition: int = 1,
) -> Analysis:
    """Run what `select` chose. The time for waiting is over, so `Waiting` declines."""
    from node.messages.extract import content_of
    from node.results.encode import encode_findings, encode_refusal

    outcome = _run(pipeline, request, selection)
    kinds = DEFAULT_KINDS.union(*(destination.objects for destination in settings.destinations))
    context = ResultContext(
        study=request.study,
        pipeline_name=pipeline.name,
        pipeline_title=pipeline.title,
        pipeline_version=pipeline.version,
        # A second run differs at least in its time, and one UID never has two contents.
        uid_seed=uuid.uuid4().hex,
        created=datetime.now(),
        replaces=replaces,
        replaced_created=replaced_created,
        edition=edition,
    )
    entry = blank_entry(pipeline.name, request.study.uid) | {
        "asked": request.asked,
        "phantom": request.study.holds_phantom,
        "prior_study_uid": request.prior_study and request.prior_study.uid,
        "choices": [asdict(choice) for choice in selection.choices],
    }
    if isinstance(outcome, Findings):
        objects = encode_findings(outcome, context, kinds)
        entry |= {"status": "done"} | outcome.as_json()
        masks = tuple(region.mask for region in outcome.regions)
        return Analysis(entry, tuple(objects), content_of(outcome, context), masks)
    # An earlier result must not go on looking current, whether or not anyone asked.
    answered = request.asked or replaces
    objects = encode_refusal(outcome.reason, outcome.advice, context, kinds) if answered else []
    return Analysis(entry | {"reason": outcome.reason, "advice": outcome.advice}, tuple(objects))


def blank_entry(pipeline: str | None, study_uid: str | None) -> dict[str, Any]:
    """The keys that every entry has."""
    return {
        "pipeline": pipeline,
        "study_uid": study_uid,
        "status": "declined",
        "reason": None,
        "conclusion": None,
        "model": None,
        "regions": [],
    }


def _run(
    pipeline: AnyPipeline, request: Request[Any], selection: Selection
) -> Findings | Waiting | Declined:
    if not isinstance(selection, Ready):
        return selection
    try:
        findings = pipeline.run(with_fitting_model(pipeline, request), selection.inputs)
    except InputError as error:
        return with_losses(Declined(str(error)), request.study)
    # A pipeline that applies a model other than the one it was given must not get past the rule.
    phantom_model = findings.model and findings.model.provenance is Provenance.PHANTOM
    if phantom_model and not request.is_phantom:
        return Declined("The model was trained on phantoms, and never scores a patient.")
    return findings
