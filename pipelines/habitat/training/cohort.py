"""The voxels of small labelled regions, from a sheet of study folders."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Indices, Values
from pipelines.contract import Waiting
from pipelines.errors import InputError
from pipelines.habitat.habitats import ADC_SCALE_MM2_S, TISSUES, tissue_named
from pipelines.habitat.method.examining import examine
from pipelines.habitat.method.scans import Scans
from pipelines.habitat.model import PREPROCESSING
from pipelines.habitat.series import HabitatSeries, choose_series
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Mask, Stack, Study
from pipelines.learning import Cohort, Example, Task, Unusable
from pipelines.learning.sheet import Arrays, Case, cached, measure_cases, read_sheet
from pipelines.regions.annotation import Outline
from pipelines.regions.lesions import LesionSources, all_outlines, is_drawn_on
from pipelines.regions.outlining import outline_masks

_MIN_VOXELS = 4
_MAX_VOXELS = 2000
"""Kept of one region."""
_CHECKS_VERSION = 2
"""Raised when regions that are in the cache would be measured or refused differently."""

_Regions = list[tuple[int, Values]]
"""Each connected region's tissue and voxels."""


@dataclass(frozen=True, kw_only=True, eq=False)
class HabitatCohort(Cohort):
    """Small labelled regions, each of which counts as a case."""

    voxels: list[Values]
    """(voxels, 3), on the unit cube."""

    def features(self) -> tuple[Indices, dict[str, NDArray[Any]]]:
        """A row for each voxel, in the maps' own units."""
        adc, fat, enhancement = np.concatenate(self.voxels).T
        return np.repeat(np.arange(len(self)), list(map(len, self.voxels))), {
            "adc_mm2_s": adc * ADC_SCALE_MM2_S,
            "fat_fraction": fat,
            "enhancement_fraction": 2 * enhancement - 1,
        }

    def measurements(self) -> list[Values]:
        return self.voxels


def read_cohort(task: Task[Any], settings: HabitatSettings) -> HabitatCohort:
    """Measure the labelled regions. A folder may hold several visits of its patient."""

    def measure(case: Case) -> Example[_Regions]:
        studies, problems = case.studies(), []
        example = Example.of(case, _Regions(), *studies)
        for study in studies:
            for outlines in _labelled_outlines(study):
                try:
                    example.data.extend(_regions(study, outlines, settings, task.cache))
                except InputError as error:
                    problems.append(str(error))
        if not example.data:
            names = f"{', '.join(TISSUES[:-1])} or {TISSUES[-1]}"
            raise InputError(problems[0] if problems else f"it has no region labelled {names}")
        for problem in problems:
            task.left_out(Unusable(case.line, f"some of its regions: {problem}"))
        return example

    sheet = read_sheet(task)
    found = measure_cases(measure, sheet.cases(), task, threads=True)
    regions = [one.holding(voxels, TISSUES[code]) for one in found for code, voxels in one.data]
    return HabitatCohort.of(sheet, regions, TISSUES, voxels=[one.data for one in regions])


def _labelled_outlines(study: Study) -> list[list[Outline]]:
    """Grouped by the series that they were drawn on: a one-slice region lies true only there."""
    groups: defaultdict[Stack | None, list[Outline]] = defaultdict(list)
    for outline in sorted(all_outlines(study), key=lambda one: (one.instance.sop_uid, one.number)):
        if tissue_named(outline.label) is not None:
            groups[next((s for s in study.stacks if is_drawn_on(outline, s)), None)].append(outline)
    return list(groups.values())


def _regions(
    study: Study, outlines: list[Outline], settings: HabitatSettings, cache: Path | None
) -> _Regions:
    sources = LesionSources(outlines=tuple(outlines))
    chosen = choose_series(study, sources, settings)
    if isinstance(chosen, Waiting):
        raise InputError(chosen.reason)
    series = chosen[0]
    if series.missing:
        raise InputError(f"Training takes all three maps. {' '.join(series.missing.values())}")
    recipe = [
        PREPROCESSING,
        _CHECKS_VERSION,
        settings.correct_motion,
        [s.label for s in series.measured],
    ]
    recipe.append([(one.instance.sop_uid, one.number) for one in outlines])
    instances = (*series.instances, *sources.instances)
    arrays = cached(cache, instances, recipe, lambda: _measure(series, outlines, settings))
    parts = np.split(arrays["features"], np.cumsum(arrays["sizes"])[:-1])
    return list(zip(arrays["tissues"].tolist(), parts, strict=True))


def _measure(series: HabitatSeries, outlines: list[Outline], settings: HabitatSettings) -> Arrays:
    scans, grid = Scans.load(series), series.reference.grid
    masks = list(outline_masks(outlines, series.reference))
    together = Mask.of(np.any([mask.full() for _, mask in masks], axis=0), grid)
    if together.is_empty:
        raise InputError("its regions cover no voxel of the series")
    examined = examine(scans, together, correct_motion=settings.correct_motion)
    if examined.left_out:
        raise InputError(" ".join(examined.left_out.values()))
    tissues, parts = [], []
    for outline, mask in masks:
        if mask.is_empty:
            raise InputError("a region covers no voxel of the series")
        features = scans.maps_of(examined.aligned.signals_on(grid.cropped(mask.box))).features()
        for voxels in _pieces(mask):
            rows = features[:, voxels & np.isfinite(features).all(axis=0)].T
            if len(rows) >= _MIN_VOXELS:
                tissues.append(tissue_named(outline.label))
                parts.append(rows[:: -(-len(rows) // _MAX_VOXELS)])
    if not parts:
        raise InputError("its regions are too small, or lie outside one of the series")
    sizes = np.array(list(map(len, parts)))
    return {"tissues": np.array(tissues), "sizes": sizes, "features": np.concatenate(parts)}


def _pieces(mask: Mask) -> Iterator[Flags]:
    """One segment often holds all of a tissue's regions."""
    from scipy.ndimage import label

    numbered, count = label(mask.voxels, np.ones((3, 3, 3)))
    return (numbered == number for number in range(1, count + 1))
