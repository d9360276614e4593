"""The lipomatous-tumour pipeline."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pipelines.alt.outcomes import OUTCOMES
from pipelines.alt.selection import NAME, fat_suppressed_stack, select_inputs
from pipelines.contract import Declined, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.imaging import Study
from pipelines.learning import Bundle, Trainer
from pipelines.measuring import select_with_prior, stated_side, why_not_followed
from pipelines.regions import LesionNames, MarkedStack


class AltSettings(PipelineSettings):
    """The `[pipelines.alt]` table."""

    lesion_names: LesionNames = LesionNames()
    site: str | None = None
    """This hospital's name in the model's training sheet; None goes by each study's scanner."""


class Alt(Pipeline[AltSettings, MarkedStack]):
    """Measures fatty tumours on T1, and estimates whether each is an ALT."""

    name = NAME
    title = "Soft-tissue mass on T1"
    version = "3"
    settings_type = AltSettings
    measures_unasked = frozenset({"MR"})
    outcomes = OUTCOMES

    def select(self, request: Request[AltSettings]) -> Ready[MarkedStack] | Waiting | Declined:
        answer = select_with_prior(request, _select)
        if not (isinstance(answer, Ready) and request.asked):
            return answer
        second = fat_suppressed_stack(request.study, answer.inputs)
        read = (*answer.instances, *(second.instances if second else ()))
        return replace(answer, instances=tuple(dict.fromkeys(read)))

    def why_not_comparable(self, request: Request[AltSettings], earlier: Study) -> str | None:
        return why_not_followed(request, earlier, _select)

    def run(self, request: Request[AltSettings], inputs: MarkedStack) -> Findings:
        from pipelines.alt.analysis import measure, sizes_only
        from pipelines.alt.classifier import classified_findings
        from pipelines.alt.place import Place
        from pipelines.alt.report import findings_of, readings_of
        from pipelines.measuring import followed

        measured = measure(inputs)
        readings = readings_of(measured, Place(stated_side(request.study, [inputs.stack])))
        if not request.asked:
            return findings_of(measured, readings)
        findings = classified_findings(
            measured,
            readings,
            request,
            suppressed=fat_suppressed_stack(request.study, inputs),
            site=request.settings.site,
        )
        return followed(findings, measured.sized, request, _select, sizes_only)

    def shipped_model(self) -> Bundle:
        from pipelines.alt.size_model import shipped_model

        return shipped_model()

    def trainer(self, settings: AltSettings) -> Trainer[Any]:
        from pipelines.alt.training.trainer import AltTrainer

        return AltTrainer(settings.lesion_names, self.version)

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.alt.phantom import write_phantom

        return write_phantom(folder, seed)

    def warm(self) -> None:
        from pipelines.regions import outlining
        from pipelines.texture import radiomics

        import_module("pipelines.alt.classifier")
        outlining.warm()
        radiomics.warm()


def _select(request: Request[AltSettings]) -> Ready[MarkedStack] | Waiting | Declined:
    return select_inputs(request, request.settings.lesion_names)
