"""The liver pipeline."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pipelines.contract import Declined, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.learning import Bundle, Trainer
from pipelines.liver.classes import LABELS
from pipelines.liver.selection import NAME, LiverInputs, select_inputs
from pipelines.regions import LesionNames
from pipelines.texture import PlanarSettings


class LiverSettings(PipelineSettings):
    """The `[pipelines.liver]` table."""

    lesion_names: LesionNames = LesionNames()
    texture: PlanarSettings = PlanarSettings()


class Liver(Pipeline[LiverSettings, LiverInputs]):
    """Measures focal liver lesions on non-enhanced CT, and classifies their texture."""

    name = NAME
    title = "Liver CT"
    version = "1"
    settings_type = LiverSettings
    measures_unasked = frozenset({"CT"})
    outcomes = LABELS

    def select(self, request: Request[LiverSettings]) -> Ready[LiverInputs] | Waiting | Declined:
        return select_inputs(request, request.settings.lesion_names)

    def run(self, request: Request[LiverSettings], inputs: LiverInputs) -> Findings:
        from pipelines.liver.analysis import measure
        from pipelines.liver.report import findings_of, in_liver_only, region_of

        measured = measure(inputs, asked=request.asked)
        if not request.asked:
            measured = in_liver_only(measured)
        indices = range(len(measured.regions))
        regions = [region_of(measured, index, asked=request.asked) for index in indices]
        if not request.asked:
            return findings_of(measured, regions)
        from pipelines.liver.classifier import classified_findings

        return classified_findings(measured, regions, request.model, request.settings.texture)

    def shipped_model(self) -> Bundle:
        from pipelines.liver.model import shipped_model

        return shipped_model()

    def trainer(self, settings: LiverSettings) -> Trainer[Any]:
        from pipelines.liver.training.cohort import RegionMeasurer
        from pipelines.liver.training.trainer import LiverTrainer

        return LiverTrainer(RegionMeasurer(settings.lesion_names, settings.texture, self.version))

    def warm(self) -> None:
        from pipelines.regions import outlining
        from pipelines.texture.planar import features

        import_module("pipelines.liver.classifier")
        self.shipped_model()
        outlining.warm()
        features.warm()

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.liver.phantom import write_phantom

        return write_phantom(folder, seed)
