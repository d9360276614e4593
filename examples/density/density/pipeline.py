"""The class that ties the modules together. The router loads it, so it imports heavy ones late."""

from pathlib import Path
from typing import Any

from density.selection import NAME, select_inputs
from pipelines.contract import Declined, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.learning import Trainer
from pipelines.regions import MarkedStack


class Density(Pipeline[PipelineSettings, MarkedStack]):
    name = NAME
    title = "Lesion density"
    version = "1"
    settings_type = PipelineSettings

    def select(self, request: Request[PipelineSettings]) -> Ready[MarkedStack] | Waiting | Declined:
        return select_inputs(request)

    def run(self, request: Request[PipelineSettings], inputs: MarkedStack) -> Findings:
        from density.analysis import measure
        from density.report import findings_of

        return findings_of(measure(inputs), request.model if request.asked else None)

    def trainer(self, settings: PipelineSettings) -> Trainer[Any]:
        from density.training import DensityTrainer

        return DensityTrainer()

    def write_phantom(self, folder: Path, seed: int) -> dict[str, Any]:
        from density.phantom import write_phantom

        return write_phantom(folder, seed)
