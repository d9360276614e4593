"""The CNO pipeline: compares a STIR study with the same patient's prior."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipelines.arrays import Floats
from pipelines.cno.outcomes import SPELLINGS
from pipelines.cno.selection import CnoInputs, choose_stations, select_inputs, why_unlike
from pipelines.contract import Declined, Pipeline, PipelineSettings, Prior, Ready, Request, Waiting
from pipelines.findings import Findings
from pipelines.imaging import Mask, Study, Volume
from pipelines.learning import Trainer
from pipelines.regions import DEFAULT_NAMES, LesionNames


class CnoSettings(PipelineSettings):
    """The `[pipelines.cno]` table."""

    lesion_names: LesionNames = DEFAULT_NAMES
    """Which of a study's outlines are lesions to follow."""


class Cno(Pipeline[CnoSettings, CnoInputs]):
    """Says whether marked oedema, or any bright signal, improved, stayed or worsened."""

    name = "cno"
    title = "CNO treatment response"
    version = "3"
    settings_type = CnoSettings
    outcomes = SPELLINGS

    def select(self, request: Request[CnoSettings]) -> Ready[CnoInputs] | Waiting | Declined:
        return select_inputs(request, request.settings.lesion_names)

    def why_not_comparable(self, request: Request[CnoSettings], earlier: Study) -> str | None:
        return why_unlike(choose_stations(request.study)[0], choose_stations(earlier)[0])

    def run(self, request: Request[CnoSettings], inputs: CnoInputs) -> Findings:
        from pipelines.cno.analysis import analyse
        from pipelines.cno.report import findings_of

        prior = request.prior
        assert prior is not None, "select waits until the node has looked for a prior"
        if not isinstance(prior, Prior):
            return findings_of(analyse(inputs), request.study, prior)
        if request.model:
            from pipelines.cno.classifier import classified_findings

            return classified_findings(request.model, inputs, request.study, prior)
        return findings_of(analyse(inputs, prior.findings), request.study, prior)

    def outline_caliper(self, ends_mm: Floats, volume: Volume) -> Mask:
        from pipelines.cno.method.marks import outline_mark
        from pipelines.regions.marks import Mark, Shape

        return outline_mark(Mark(Shape.LINE, ends_mm), volume)

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.cno.phantom import write_phantom

        return write_phantom(folder, seed)

    def trainer(self, settings: CnoSettings) -> Trainer[Any]:
        from pipelines.cno.training.trainer import CnoTrainer

        return CnoTrainer(settings.lesion_names)

    def warm(self) -> None:
        import numpy as np

        import pipelines.cno.report  # noqa: F401
        from pipelines.cno.method.difference import subtract
        from pipelines.cno.method.scan import prepare
        from pipelines.imaging import Grid

        values = np.random.default_rng(0).uniform(1, 2, (8, 32, 32)).astype(np.float32)
        if scan := prepare(Volume(values, Grid.axial(values.shape, (5, 1.7, 1.7)))):
            subtract(scan, scan)
