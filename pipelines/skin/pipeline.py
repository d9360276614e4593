"""Ranks the lesions of a total-body photography capture for review."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.contract import (
    Declined,
    Findings,
    Need,
    Pipeline,
    PipelineSettings,
    Ready,
    Request,
    Waiting,
)
from pipelines.skin.capture import Capture, read_capture

if TYPE_CHECKING:
    from pipelines.learning.bundle import Bundle
    from pipelines.learning.trainer import Trainer

_IMPORT_ADVICE = "Convert the scanner's export with `coread import skin`, and send that study."


class Skin(Pipeline[PipelineSettings, Capture]):
    name = "skin"
    title = "Skin lesion triage"
    version = "1"
    settings_type = PipelineSettings

    def select(self, request: Request[PipelineSettings]) -> Ready[Capture] | Waiting | Declined:
        if not request.asked:
            return Declined("Skin triage is a classification, so it runs only when asked for.")
        capture = read_capture(request.study)
        if capture.missing_tiles:
            # The top of a ranking means little while some of the lesions are absent.
            return Waiting(
                Need.IMAGES,
                f"{capture.missing_tiles} tiles that the capture's report lists are missing.",
                "Send the whole study again.",
            )
        if capture.entries:
            return Ready(capture, capture.instances)
        if capture.other_photographs:
            return Declined(
                "The study's photographs are not declared total-body tiles. Dermoscopy, wound and "
                "phone photographs are outside the model's scope.",
                _IMPORT_ADVICE,
            )
        reason = "The study has no total-body photography tiles or lesion measurements."
        return Waiting(Need.SERIES, reason, _IMPORT_ADVICE)

    def run(self, request: Request[PipelineSettings], inputs: Capture) -> Findings:
        from pipelines.learning.bundle import fitting_model
        from pipelines.skin.report import rank_capture

        bundle = fitting_model(request.model, is_phantom=request.study.is_phantom)
        return rank_capture(inputs, bundle or self.shipped_model())

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.skin.phantom import write_capture

        return write_capture(folder, seed)

    def shipped_model(self) -> Bundle:
        from pipelines.skin.model import shipped_bundle

        return shipped_bundle()

    def trainer(self, settings: PipelineSettings) -> Trainer[Any]:
        from pipelines.skin.training.trainer import SkinTrainer

        return SkinTrainer()

    def warm(self) -> None:
        import onnxruntime  # noqa: F401

        import pipelines.dicom.decoding
        import pipelines.skin.report  # noqa: F401

        self.shipped_model()
