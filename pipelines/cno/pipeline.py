"""The CNO pipeline: compares a STIR study with the same patient's prior."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.cno.selection import CnoInputs, choose_inputs, choose_stations, why_unlike
from pipelines.contract import (
    Declined,
    Need,
    Pipeline,
    PipelineSettings,
    Prior,
    Ready,
    Request,
    Waiting,
)
from pipelines.findings import Findings
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames

if TYPE_CHECKING:
    from pipelines.imaging.study import Study
    from pipelines.learning.trainer import Trainer

SPELLINGS = {
    **dict.fromkeys(("improved", "better", "i"), "improved"),
    **dict.fromkeys(("stable", "persistent", "unchanged", "s"), "stable"),
    **dict.fromkeys(("worse", "regressed", "r", "w"), "worse"),
}


class CnoSettings(PipelineSettings):
    lesion_names: LesionNames = DEFAULT_NAMES
    """Which of a study's outlines are lesions to follow."""


class Cno(Pipeline[CnoSettings, CnoInputs]):
    name = "cno"
    title = "CNO treatment response"
    version = "1"
    settings_type = CnoSettings
    outcomes = SPELLINGS

    def select(self, request: Request[CnoSettings]) -> Ready[CnoInputs] | Waiting | Declined:
        if not request.asked:
            return Declined("Treatment response is assessed only when asked for")
        stacks, choices = choose_stations(request.study)
        if not stacks:
            reason = "The study has no STIR or other fat-suppressed fluid-sensitive series"
            advice = "Send the STIR, or fat-suppressed T2 or PD, series."
            if any(one.modality == "MR" for one in request.study.instances) or not choices:
                return Waiting(Need.SERIES, reason, advice, choices)
            return Declined(reason, advice, choices)
        if request.prior is None:
            return Waiting(Need.PRIOR, "Looking for a prior study", choices=choices)
        prior = request.prior.study if isinstance(request.prior, Prior) else None
        inputs = choose_inputs(request.study, prior, request.settings.lesion_names)
        return Ready(inputs, inputs.instances, choices) if isinstance(inputs, CnoInputs) else inputs

    def why_not_comparable(self, request: Request[CnoSettings], earlier: Study) -> str | None:
        return why_unlike(choose_stations(request.study)[0], choose_stations(earlier)[0])

    def run(self, request: Request[CnoSettings], inputs: CnoInputs) -> Findings:
        from pipelines.cno.analysis import analyse
        from pipelines.cno.report import report
        from pipelines.learning.bundle import fitting_model

        prior = request.prior
        assert prior is not None, "select waits until the node has looked for a prior"
        if not isinstance(prior, Prior):
            return report(analyse(inputs), request.study, prior)
        is_phantom = request.study.is_phantom and prior.study.is_phantom
        if bundle := fitting_model(request.model, is_phantom=is_phantom):
            from pipelines.cno.ensemble.serving import report_with

            return report_with(bundle, inputs, request.study, prior)
        return report(analyse(inputs, prior.findings), request.study, prior)

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.cno.phantom import write_patient

        return write_patient(folder, seed)

    def trainer(self, settings: CnoSettings) -> Trainer[Any]:
        from pipelines.cno.training.trainer import CnoTrainer

        return CnoTrainer(settings.lesion_names)

    def warm(self) -> None:
        import numpy as np

        import pipelines.cno.report  # noqa: F401
        from pipelines.cno.method.difference import subtract
        from pipelines.cno.method.scan import prepare
        from pipelines.imaging.grid import Grid, Volume

        values = np.random.default_rng(0).uniform(1, 2, (8, 32, 32)).astype(np.float32)
        if scan := prepare(Volume(values, Grid.axial(values.shape, (5, 1.7, 1.7)))):
            subtract(scan, scan)
