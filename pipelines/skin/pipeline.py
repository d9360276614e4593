"""Ranks the lesions of a total-body photography capture for review."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipelines.contract import (
    Declined,
    Findings,
    Pipeline,
    PipelineSettings,
    Ready,
    Request,
    Waiting,
)
from pipelines.imaging import Study
from pipelines.learning import Bundle, Trainer
from pipelines.skin.selection import SkinInputs, comparable_capture, select_inputs


class Skin(Pipeline[PipelineSettings, SkinInputs]):
    """Ranks the lesions of a capture for review."""

    name = "skin"
    title = "Skin lesion triage"
    version = "2"
    settings_type = PipelineSettings

    def select(self, request: Request[PipelineSettings]) -> Ready[SkinInputs] | Waiting | Declined:
        return select_inputs(request)

    def run(self, request: Request[PipelineSettings], inputs: SkinInputs) -> Findings:
        from pipelines.skin.report.findings import findings_of

        return findings_of(inputs, request.model or self.shipped_model())

    def why_not_comparable(self, request: Request[PipelineSettings], earlier: Study) -> str | None:
        return found if isinstance(found := comparable_capture(earlier), str) else None

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.skin.phantom import write_phantom

        return write_phantom(folder, seed)

    def shipped_model(self) -> Bundle:
        from pipelines.skin.model import shipped_model

        return shipped_model()

    def trainer(self, settings: PipelineSettings) -> Trainer[Any]:
        from pipelines.skin.training.trainer import SkinTrainer

        return SkinTrainer()

    def warm(self) -> None:
        import onnxruntime  # noqa: F401

        import pipelines.dicom.decoding
        import pipelines.skin.report.findings  # noqa: F401

        self.shipped_model()
