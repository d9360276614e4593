"""What `run` needs of one study: its series and what marks its tumours."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pipelines.contract import Declined, Request, Waiting
from pipelines.habitat.habitats import tissue_named
from pipelines.habitat.series import Choices, HabitatSeries, choose_series
from pipelines.habitat.settings import NAME, HabitatSettings
from pipelines.imaging.study import Instance, Study
from pipelines.regions.annotation import Outline
from pipelines.regions.lesions import LesionSources, find_lesions


@dataclass(frozen=True)
class StudyInputs:
    series: HabitatSeries
    sources: LesionSources
    choices: Choices

    @property
    def instances(self) -> tuple[Instance, ...]:
        return (*self.series.instances, *self.sources.instances)


def select_visit(study: Study, settings: HabitatSettings) -> StudyInputs | Waiting | Declined:
    if study.stacks and not any(stack.modality == "MR" for stack in study.stacks):
        return Declined("Habitats are mapped on MR, and the study has no MR series")
    unmarked = choose_series(study, None, settings)
    if isinstance(unmarked, Waiting):
        return unmarked
    sources = find_lesions(Request(study, settings), NAME, names=settings.lesion_names)
    if not isinstance(sources, LesionSources):
        return replace(sources, choices=unmarked[1])
    sources = _without_training_regions(sources)
    chosen = choose_series(study, sources, settings)
    if isinstance(chosen, Waiting):
        return chosen
    series, choices = chosen
    return StudyInputs(series, sources.on(series.reference), choices)


def _without_training_regions(sources: LesionSources) -> LesionSources:
    """A small region named "enhancing tumour" inside a tumour's outline must not replace it."""
    wholes = [one.extent_mm for one in sources.outlines if tissue_named(one.label) is None]

    def is_part(outline: Outline) -> bool:
        centre = outline.extent_mm.mean(axis=0)
        return tissue_named(outline.label) is not None and any(
            ((whole.min(axis=0) <= centre) & (centre <= whole.max(axis=0))).all()
            for whole in wholes
        )

    return replace(sources, outlines=tuple(one for one in sources.outlines if not is_part(one)))
