"""The example pipeline of the 0.1.1 manual, as users copied it. It must never need an edit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipelines import codes
from pipelines.contract import Declined, Need, Pipeline, PipelineSettings, Ready, Request, Waiting
from pipelines.findings import Findings, KeyImage, Overlay, Region, SlicePanel
from pipelines.imaging.coverage import require_no_gap
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.selection import THINNEST, choose, of_kind
from pipelines.imaging.study import Kind, Stack
from pipelines.regions.lesions import LesionSources, find_lesions
from pipelines.wording import counted

Inputs = tuple[Stack, LesionSources]


class Volumetry(Pipeline[PipelineSettings, Inputs]):
    name = "volume"
    title = "Lesion volume"
    version = "1"
    settings_type = PipelineSettings

    def select(self, request: Request[PipelineSettings]) -> Ready[Inputs] | Waiting | Declined:
        stack, choices = choose(request.study.stacks, of_kind(Kind.CT), THINNEST)
        if stack is None:
            return Waiting(Need.SERIES, "The study has no CT series.", choices=choices)
        sources = find_lesions(request, self.name)
        if not isinstance(sources, LesionSources):
            return sources
        return Ready((stack, sources), stack.instances + sources.instances, choices)

    def run(self, request: Request[PipelineSettings], inputs: Inputs) -> Findings:
        from pipelines.regions.outlining import outline_lesions

        stack, sources = inputs
        volume, regions, panels = stack.load(), [], []
        for lesion in outline_lesions(sources, stack, volume).lesions:
            require_no_gap(lesion.mask, stack, "The lesion")
            region = Region(
                label=lesion.label,
                tracking_uid=lesion.tracking_uid,
                finding=codes.LESION,
                origin=lesion.origin,
                stack=stack,
                mask=lesion.mask,
                measurements=(codes.volume(lesion.mask),),
                notes=lesion.warnings,
            )
            index, outline = lesion.mask.largest_slice, Overlay(lesion.mask, region.colour)
            regions.append(region)
            panels.append(SlicePanel(volume=volume, index=index, overlays=(outline,)))
        return Findings(
            summary=f"Measured {counted(len(regions), 'lesion')}.",
            regions=tuple(regions),
            key_images=(KeyImage(panels=tuple(panels)),),
        )

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.phantoms.anatomy import ellipsoid
        from pipelines.phantoms.annotations import write_rtstruct
        from pipelines.phantoms.encoding import Image, PhantomStudy

        grid = Grid.axial((8, 32, 32), (4, 2, 2))
        ball = ellipsoid(grid, (32, 32, 14), 8 + seed % 3)
        image = Image(Volume(40 + 60 * ball, grid), Kind.CT)
        (stack,) = PhantomStudy(f"PHANTOM-VOLUME-{seed}").write(folder, [image]).stacks
        mask = Mask.of(ball > 0.5, stack.grid)
        write_rtstruct(folder / "outline.dcm", stack, {"lesion": mask})
        return {"volume_ml": mask.volume_ml}
