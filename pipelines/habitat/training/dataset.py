"""The voxels of small labelled regions, from a sheet of study folders."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.contract import Waiting
from pipelines.errors import InputError
from pipelines.habitat.habitats import TISSUES, tissue_named
from pipelines.habitat.method.contrast import judge_contrast
from pipelines.habitat.method.maps import Values
from pipelines.habitat.method.scans import Scans, align
from pipelines.habitat.model import PREPROCESSING
from pipelines.habitat.series import HabitatSeries, choose_series
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging.coverage import require_no_gap
from pipelines.imaging.grid import Mask
from pipelines.imaging.study import Stack, Study
from pipelines.learning.cohort import Arrays, Case, cached, measure_cases, read_sheet
from pipelines.learning.splits import patient_groups
from pipelines.learning.trainer import Task, Unusable
from pipelines.regions.annotation import Outline
from pipelines.regions.lesions import LesionSources, all_outlines, is_drawn_on
from pipelines.regions.outlining import outline_masks

_MIN_VOXELS = 4
_MAX_VOXELS = 2000
"""Kept of one region."""


@dataclass(frozen=True)
class RegionVoxels:
    """One connected region."""

    tissue: int
    features: Values
    """(voxels, 3), on the unit cube."""


@dataclass(frozen=True)
class _Measured:
    samples: list[RegionVoxels]
    patient_id: str
    holds_phantom: bool
    problems: list[str]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    samples: Sequence[RegionVoxels]
    patients: NDArray[np.intp]
    """For each sample, its patient's number."""
    patient_ids: Sequence[str]
    holds_phantom: bool

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(sample.tissue for sample in self.samples)
        return {tissue: found[code] for code, tissue in enumerate(TISSUES)}

    def require_every_tissue(self) -> None:
        for code, tissue in enumerate(TISSUES):
            have = {
                p for p, one in zip(self.patients, self.samples, strict=True) if one.tissue == code
            }
            if len(have) < 2:
                raise InputError(
                    f"Regions labelled '{tissue}' are needed from at least two patients, and the "
                    f"usable cases have them from {len(have)}"
                )


def read_dataset(task: Task[Any], settings: HabitatSettings) -> Dataset:
    measure = partial(_measure_case, settings, task.cache)
    measured = measure_cases(measure, read_sheet(task).cases(), task, threads=True)
    for case, one in measured:
        for problem in one.problems:
            task.left_out(Unusable(case.line, problem))
    rows = [(case, one, sample) for case, one in measured for sample in one.samples]
    patients = patient_groups(
        [case.id for case, _, _ in rows],
        [one.patient_id for _, one, _ in rows],
        [str(case.row) for case, _, _ in rows],
    )
    return Dataset(
        samples=[sample for _, _, sample in rows],
        patients=patients,
        patient_ids=[one.patient_id for _, one in measured],
        holds_phantom=any(one.holds_phantom for _, one in measured),
    )


def _measure_case(settings: HabitatSettings, cache: Path | None, case: Case) -> _Measured:
    """A folder may hold several visits of its patient, with regions in any of them."""
    studies, samples, problems = case.studies(), [], []
    if len({study.patient.id for study in studies}) > 1:
        raise InputError("its folder holds more than one patient")
    for study in studies:
        for outlines in _labelled_outlines(study):
            try:
                samples += _samples(study, outlines, settings, cache)
            except InputError as error:
                problems.append(str(error))
    if not samples:
        names = f"{', '.join(TISSUES[:-1])} or {TISSUES[-1]}"
        raise InputError(problems[0] if problems else f"it has no region labelled {names}")
    problems = [f"some of its regions: {problem}" for problem in problems]
    holds_phantom = any(study.holds_phantom for study in studies)
    return _Measured(samples, studies[0].patient.id, holds_phantom, problems)


def _labelled_outlines(study: Study) -> list[list[Outline]]:
    """Grouped by the series that they were drawn on: a one-slice region lies true only there."""
    groups: defaultdict[Stack | None, list[Outline]] = defaultdict(list)
    for outline in sorted(all_outlines(study), key=lambda one: (one.instance.sop_uid, one.number)):
        if tissue_named(outline.label) is not None:
            groups[next((s for s in study.stacks if is_drawn_on(outline, s)), None)].append(outline)
    return list(groups.values())


def _samples(
    study: Study, outlines: list[Outline], settings: HabitatSettings, cache: Path | None
) -> list[RegionVoxels]:
    sources = LesionSources(outlines=tuple(outlines))
    chosen = choose_series(study, sources, settings)
    if isinstance(chosen, Waiting):
        raise InputError(chosen.reason)
    series = chosen[0]
    recipe = [PREPROCESSING, settings.correct_motion, [s.label for s in series.measured]]
    recipe.append([(one.instance.sop_uid, one.number) for one in outlines])
    instances = (*series.instances, *sources.instances)
    arrays = cached(cache, instances, recipe, lambda: _measure(series, outlines, settings))
    parts = np.split(arrays["features"], np.cumsum(arrays["sizes"])[:-1])
    return list(map(RegionVoxels, arrays["tissues"].tolist(), parts))


def _measure(series: HabitatSeries, outlines: list[Outline], settings: HabitatSettings) -> Arrays:
    scans, grid = Scans.load(series), series.reference.grid
    masks = list(outline_masks(outlines, series.reference))
    together = Mask.of(np.any([mask.full() for _, mask in masks], axis=0), grid)
    if together.is_empty:
        raise InputError("its regions cover no voxel of the series")
    aligned = align(scans, together, correct_motion=settings.correct_motion)
    if problem := judge_contrast(series, *aligned.volumes[-2:])[0] or aligned.why_failed:
        raise InputError(problem)
    tissues, parts = [], []
    for outline, mask in masks:
        for stack in series.measured:
            require_no_gap(mask, stack, "A region")
        if mask.is_empty:
            raise InputError("a region covers no voxel of the series")
        features = scans.maps_of(aligned.signals_on(grid.cropped(mask.box))).features()
        for voxels in _pieces(mask):
            rows = features[:, voxels & np.isfinite(features).all(axis=0)].T
            if len(rows) >= _MIN_VOXELS:
                tissues.append(tissue_named(outline.label))
                parts.append(rows[:: -(-len(rows) // _MAX_VOXELS)])
    if not parts:
        raise InputError("its regions are too small, or lie outside one of the series")
    sizes = np.array(list(map(len, parts)))
    return {"tissues": np.array(tissues), "sizes": sizes, "features": np.concatenate(parts)}


def _pieces(mask: Mask) -> Iterator[NDArray[np.bool_]]:
    """One segment often holds all of a tissue's regions."""
    from scipy.ndimage import label

    numbered, count = label(mask.voxels, np.ones((3, 3, 3)))
    return (numbered == number for number in range(1, count + 1))
