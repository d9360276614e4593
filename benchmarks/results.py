"""Findings to saved DICOM files."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Row, peak_memory, seconds
from node.results.context import ResultContext
from node.results.encode import encode_findings
from node.results.kinds import DEFAULT_KINDS, ResultKind
from pipelines import codes
from pipelines.findings import Findings, KeyImage, Overlay, Region, SlicePanel
from pipelines.identity import derived_uid
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind, Stack, Study
from pipelines.measuring import diameters_of
from pipelines.phantoms.encoding import Image, PhantomStudy
from pipelines.regions.lesions import all_outlines
from pipelines.regions.outlining import outline_masks
from testbed import DATA


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        study = read_study([DATA / "sarcoma-thigh"])
        stack = next(stack for stack in study.stacks if stack.kind is Kind.T1)
        masks = outline_masks(all_outlines(study), stack)
        mask = next(mask for outline, mask in masks if outline.label == "GTV_Mass")
        yield _default_objects(study, stack, mask, folder)
        yield from (_report(study, stack, count, folder) for count in (40, 400))
        yield from (_segmentation(slices, folder) for slices in (50, 500))


def _default_objects(study: Study, stack: Stack, mask: Mask, folder: Path) -> Row:
    region, volume = _region(stack, mask), stack.load()
    indices = [mask.corner[0] + len(mask.voxels) * quarter // 4 for quarter in (1, 2, 3)]
    overlays = (Overlay(mask, region.colour),)
    panels = tuple(SlicePanel(volume=volume, index=i, overlays=overlays) for i in indices)
    findings = Findings(summary="A mass.", regions=(region,), key_images=(KeyImage(panels=panels),))
    ours, peak_mb = _ours(findings, study, DEFAULT_KINDS, folder)
    return Row(
        what="SEG, SR and key image of sarcoma-thigh",
        interface="Python",
        ours=ours,
        target="≤ 0.3 s",
        peak_mb=peak_mb,
    )


def _report(study: Study, stack: Stack, count: int, folder: Path) -> Row:
    random = np.random.default_rng(count)
    corners = random.integers(0, np.array(stack.grid.shape) - 9, (count, 3)).tolist()
    masks = (Mask.of(np.ones((2, 9, 9)), stack.grid, corner) for corner in corners)
    regions = tuple(_region(stack, mask, number) for number, mask in enumerate(masks, 1))
    findings = Findings(summary="Lesions.", regions=regions)
    ours, peak_mb = _ours(findings, study, {ResultKind.SR}, folder)
    return Row(
        what=f"SR of {count} lesions",
        interface="Python",
        ours=ours,
        target="< 1 s",
        peak_mb=peak_mb,
    )


def _segmentation(slices: int, folder: Path) -> Row:
    grid = Grid.axial((slices, 512, 512), (1, 0.7, 0.7))
    blank = Volume(np.broadcast_to(np.float32(0), grid.shape), grid)
    study = PhantomStudy(f"PHANTOM-{slices}").write(folder / str(slices), [Image(blank, Kind.CT)])
    (stack,) = study.stacks
    rows, columns = np.ogrid[:512, :512]
    disc = np.hypot(rows - 240, columns - 200) < 130
    mask = Mask.of(np.broadcast_to(disc, grid.shape), stack.grid)
    findings = Findings(summary="An organ.", regions=(_region(stack, mask),))
    ours, peak_mb = _ours(findings, study, {ResultKind.SEG}, folder)
    return Row(
        what=f"SEG of a phantom, {slices} slices of 512 × 512",
        interface="Python",
        ours=ours,
        peak_mb=peak_mb,
    )


def _region(stack: Stack, mask: Mask, number: int = 1) -> Region:
    return Region(
        label=f"Lesion {number}",
        tracking_uid=derived_uid(number),
        finding=codes.MASS,
        stack=stack,
        mask=mask,
        measurements=(codes.volume(mask), codes.long_axis(diameters_of(mask).lengths_mm[0])),
    )


def _ours(findings: Findings, study: Study, kinds, folder: Path) -> tuple[float, float]:
    context = ResultContext(study, "benchmark", "Benchmark", "1", "seed", datetime.now())

    def work() -> None:
        for result in encode_findings(findings, context, kinds):
            result.dataset.save_as(folder / f"{result.kind}.dcm")

    with peak_memory() as peak:
        taken = seconds(work, repeats=5)
    return taken, peak.mb
