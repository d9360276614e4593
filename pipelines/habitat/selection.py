"""Chooses the series and tumours of a study and of its prior, from headers alone."""

from dataclasses import dataclass, replace
from functools import partial

from pipelines.contract import Declined, Need, NoPrior, Ready, Request, Waiting
from pipelines.habitat.comparing import why_other_maps, why_other_site
from pipelines.habitat.habitats import tissue_named
from pipelines.habitat.series import StudyInputs, choose_series
from pipelines.habitat.settings import NAME, HabitatSettings
from pipelines.imaging import Study
from pipelines.regions import LesionSources, Outline, find_lesions


@dataclass(frozen=True)
class HabitatInputs:
    """What `run` needs of this study and of its prior."""

    now: StudyInputs
    before: StudyInputs | NoPrior


def select_inputs(request: Request[HabitatSettings]) -> Ready[HabitatInputs] | Waiting | Declined:
    """Choose the series and tumours of the study, and then those of its prior."""
    if not request.asked:
        return Declined("Habitats are mapped only when asked for")
    now = select_visit(request.study, request.settings)
    if not isinstance(now, StudyInputs):
        return now
    before = request.select_prior(partial(_earlier_visit, request, now), now.choices)
    if isinstance(before, Waiting):
        return before
    instances = now.instances + (before.instances if isinstance(before, StudyInputs) else ())
    return Ready(HabitatInputs(now, before), tuple(dict.fromkeys(instances)), now.choices)


def why_not_comparable(request: Request[HabitatSettings], earlier: Study) -> str | None:
    """Why `earlier` cannot be the prior; None if it can."""
    now = select_visit(request.study, request.settings)
    before = _earlier_visit(request, now, earlier) if isinstance(now, StudyInputs) else now.reason
    return before if isinstance(before, str) else None


def select_visit(study: Study, settings: HabitatSettings) -> StudyInputs | Waiting | Declined:
    """Choose one study's series and find what marks its tumours."""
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


def _earlier_visit(
    request: Request[HabitatSettings], now: StudyInputs, earlier: Study
) -> StudyInputs | str:
    """Or why there is none. Of its contrast phases, the one most like the present is taken."""
    settings = request.settings
    delay = {"contrast_delay_s": now.series.delay_s or settings.contrast_delay_s}
    before = select_visit(earlier, settings.model_copy(update=delay))
    if isinstance(before, StudyInputs):
        other_site = why_other_site(request.study, now, earlier, before)
        return other_site or why_other_maps(now.series, before.series) or before
    if isinstance(before, Waiting) and before.need is Need.MARK:
        return "its tumour is not outlined or marked"
    reason = before.reason.replace("The study has", "it has")
    return reason[0].lower() + reason[1:]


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
