"""The liver pipeline."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pipelines.contract import Declined, Need, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.imaging import Study
from pipelines.learning import Bundle, Trainer
from pipelines.liver.classes import LABELS
from pipelines.liver.selection import NAME, LiverInputs, select_marked, select_unmarked
from pipelines.measuring import select_with_prior, why_not_followed
from pipelines.regions import LesionNames
from pipelines.texture import PlanarSettings


class LiverSettings(PipelineSettings):
    """The `[pipelines.liver]` table."""

    lesion_names: LesionNames = LesionNames()
    texture: PlanarSettings = PlanarSettings()


class Liver(Pipeline[LiverSettings, LiverInputs]):
    """Measures the liver and its focal lesions on CT, and classifies their texture."""

    name = NAME
    title = "Liver CT"
    version = "2"
    settings_type = LiverSettings
    measures_unasked = frozenset({"CT"})
    outcomes = LABELS
    answers_unmarked = True

    def select(self, request: Request[LiverSettings]) -> Ready[LiverInputs] | Waiting | Declined:
        answer = select_with_prior(request, _select_marked)
        if isinstance(answer, Waiting) and answer.need is Need.MARK:
            return select_unmarked(request, answer)
        return answer

    def why_not_comparable(self, request: Request[LiverSettings], earlier: Study) -> str | None:
        return why_not_followed(request, earlier, _select_marked)

    def run(self, request: Request[LiverSettings], inputs: LiverInputs) -> Findings:
        from pipelines.liver.analysis import measure, sizes_only
        from pipelines.liver.report import findings_of, in_liver_only, region_of

        measured = measure(inputs, candidates=request.asked)
        if not request.asked:
            measured = in_liver_only(measured)
        numbered = enumerate(measured.regions)
        regions = [region_of(item, index, asked=request.asked) for index, item in numbered]
        if not request.asked:
            return findings_of(measured, regions, asked=False)
        from pipelines.liver.classifier import classified_findings
        from pipelines.liver.pictures import window_of
        from pipelines.measuring import followed

        findings = classified_findings(measured, regions, request.model, request.settings.texture)
        if not (marked := [item.sized for item in measured.regions if not item.is_candidate]):
            return findings
        window = window_of(measured)
        return followed(findings, marked, request, _select_marked, sizes_only, window=window)

    def shipped_model(self) -> Bundle:
        from pipelines.liver.model import shipped_model

        return shipped_model()

    def trainer(self, settings: LiverSettings) -> Trainer[Any]:
        from pipelines.liver.training.cohort import RegionMeasurer
        from pipelines.liver.training.trainer import LiverTrainer

        return LiverTrainer(RegionMeasurer(settings.lesion_names, settings.texture, self.version))

    def warm(self) -> None:
        from pipelines.imaging.processing import resampling
        from pipelines.liver.anatomy import candidates, network
        from pipelines.regions import outlining
        from pipelines.texture.planar import features

        import_module("pipelines.liver.classifier")
        self.shipped_model()
        for weights in (network.WEIGHTS, candidates.WEIGHTS):
            network.session_of(weights)
        resampling.warm()
        outlining.warm()
        features.warm()

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.liver.phantom import write_phantom

        return write_phantom(folder, seed)


def _select_marked(request: Request[LiverSettings]) -> Ready[LiverInputs] | Waiting | Declined:
    return select_marked(request, request.settings.lesion_names)
