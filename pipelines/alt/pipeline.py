"""The lipomatous-tumour pipeline."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pipelines.alt.outcomes import OUTCOMES
from pipelines.alt.report import findings_of, region_of
from pipelines.alt.selection import NAME, select_inputs
from pipelines.contract import Declined, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.learning import Bundle, Trainer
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
    version = "1"
    settings_type = AltSettings
    measures_unasked = frozenset({"MR"})
    outcomes = OUTCOMES

    def select(self, request: Request[AltSettings]) -> Ready[MarkedStack] | Waiting | Declined:
        return select_inputs(request, request.settings.lesion_names)

    def run(self, request: Request[AltSettings], inputs: MarkedStack) -> Findings:
        from pipelines.alt.analysis import measure
        from pipelines.alt.classifier import classified_findings

        measured = measure(inputs)
        regions = tuple(region_of(measured, index) for index in range(len(measured.lesions)))
        if not request.asked:
            return findings_of(measured, regions, {})
        return classified_findings(measured, regions, request, site=request.settings.site)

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
