"""From a study's CT series to the liver and its measured regions, for `run` and for training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipelines.arrays import Flags
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.identity import derived_uid
from pipelines.imaging import Mask, Volume, meets_gap, touches_end, touches_side
from pipelines.imaging.selection import name_of
from pipelines.liver.anatomy.candidates import find_candidates
from pipelines.liver.method.alignment import LiverAlignment
from pipelines.liver.method.organs import names_other_organ
from pipelines.liver.method.parenchyma import Parenchyma, lies_in_liver
from pipelines.liver.method.phase import DENSEST_PLAIN_LIVER_HU, Phase
from pipelines.liver.method.sampling import core_of, drawn_area, values_in
from pipelines.liver.selection import LiverInputs
from pipelines.liver.series import SurveyedSeries
from pipelines.measuring.sized import SizedLesion, sized_lesions
from pipelines.regions import Lesion, LesionSources, is_drawn_on, outline_lesions
from pipelines.regions.emptied import Source
from pipelines.regions.placing import PlacedMark

NOT_IN_LIVER = "The region could not be confirmed to lie in the liver."
MOST_CANDIDATES = 20

_FAT_HU = -40


@dataclass(frozen=True, kw_only=True)
class PhaseSample:
    """A region's pixels in one phase."""

    series: SurveyedSeries
    volume: Volume
    mask: Mask
    core: Mask
    mean_hu: float
    sd_hu: float
    liver_hu: float | None


@dataclass(frozen=True, kw_only=True)
class MeasuredRegion:
    """A lesion with its attenuation in each phase."""

    sized: SizedLesion
    area: Mask | None
    """An ellipse's or polygon's own pixels, which then give the attenuation."""
    in_liver: bool
    is_candidate: bool
    samples: tuple[PhaseSample, ...]
    """First on the series that it was outlined on. A caliper that was not grown has none."""

    @property
    def lesion(self) -> Lesion:
        return self.sized.lesion

    def sample_in(self, phase: Phase) -> PhaseSample | None:
        return next((one for one in self.samples if one.series.phase is phase), None)

    @property
    def why_not_judged(self) -> str | None:
        """Why it gets neither the cyst note nor a class, as a sentence."""
        if not self.in_liver:
            return NOT_IN_LIVER
        # A drawn area does not depend on how well the lesion was grown from it.
        return None if self.area else self.lesion.why_no_class

    @property
    def why_no_class(self) -> str | None:
        """Why the texture model does not apply, as a sentence."""
        if self.is_candidate:
            return "A candidate gets none until a reader marks it."
        if reason := self.why_not_judged:
            return reason
        if not (plain := self.sample_in(Phase.PLAIN)):
            return "The model is for non-enhanced CT, on which this region could not be measured."
        if plain.liver_hu is not None and plain.liver_hu > DENSEST_PLAIN_LIVER_HU:
            return (
                f"The liver measures {plain.liver_hu:.0f} HU, which suggests contrast, iron or "
                "amiodarone."
            )
        return None


@dataclass(frozen=True, kw_only=True)
class MeasuredCt:
    """A study's CT, with its measured regions."""

    series: SurveyedSeries
    """The one that everything is outlined on."""
    volume: Volume
    phases: tuple[tuple[SurveyedSeries, Parenchyma], ...]
    """One series of each phase that shows the liver, that one first. Empty if it does not."""
    regions: tuple[MeasuredRegion, ...]
    candidates_found: int | None
    """None if none were sought."""
    notes: tuple[str, ...]


def measure(inputs: LiverInputs, *, candidates: bool = False) -> MeasuredCt:
    """Find the liver in each phase, and measure what is outlined or marked, and any candidates."""
    first, *rest = inputs.stacks
    notes, others = list(inputs.notes), []
    for stack in rest:
        try:
            others.append(SurveyedSeries.of(stack, stack.open(), inputs))
        except InputError as error:
            notes.append(f"{name_of(stack).capitalize()} was left out: {str(error).rstrip('.')}.")
    volume = first.open()
    main = SurveyedSeries.of(first, volume, inputs)
    ranked = sorted((one for one in (main, *others) if one.parenchyma), key=_rank)
    lesions: list[Lesion] = []
    if inputs.sources:
        outlined = outline_lesions(inputs.sources, first, volume)
        lesions = list(outlined.lesions)
        notes += [*outlined.notes, *_drawn_elsewhere(inputs.sources, main)]
    elif not ranked:
        raise InputError(f"{main.survey.why_no_liver or 'No liver was found'} in {name_of(first)}")
    elif ranked[0] is not main:
        main, volume = ranked[0], ranked[0].stack.open()
    marked, found = len(lesions), None
    if candidates and main.parenchyma and main.phase.is_venous:
        masks = find_candidates(volume, main.survey, main.parenchyma.mean_hu)
        masks = [mask for mask in masks if not any(mask.meets(one.mask) for one in lesions)]
        lesions += [_candidate(main, mask, n) for n, mask in enumerate(masks[:MOST_CANDIDATES], 1)]
        found = len(masks)

    places = [main.survey.voxels_of(lesion.mask) for lesion in lesions]
    parenchyma = _without(main, places)
    regions = [
        _region(main, volume, lesion, place, parenchyma, is_candidate=at >= marked)
        for at, (lesion, place) in enumerate(zip(lesions, places, strict=True))
    ]
    phases = [(main, parenchyma)] if parenchyma else []
    for other in ranked if parenchyma else ():
        if all(other.phase is not taken.phase for taken, _ in phases):
            regions, own, problem = _in_other_phase(main, other, regions)
            phases += [(other, own)] if own else []
            notes += [problem] if problem else []
    notes += [note for series, _ in phases if (note := series.phase_note)]
    return MeasuredCt(
        series=main,
        volume=volume,
        phases=tuple(phases),
        regions=tuple(regions),
        candidates_found=found,
        notes=tuple(notes),
    )


def sizes_only(inputs: LiverInputs) -> list[SizedLesion]:
    """The outlined and marked lesions, as a comparison needs those of a prior."""
    assert inputs.sources is not None
    stack = inputs.stacks[0]
    return sized_lesions(inputs.sources, stack, stack.open())


def _rank(series: SurveyedSeries) -> tuple[bool, bool, int]:
    """The whole liver first, then the study's own outline, then the phase that shows it best."""
    return bool(series.why_no_volume), not series.given, [*Phase].index(series.phase)


def _without(series: SurveyedSeries, places: Sequence[Flags]) -> Parenchyma | None:
    if not (places and series.parenchyma):
        return series.parenchyma
    return Parenchyma.of(series.survey, np.logical_or.reduce(places)) or series.parenchyma


def _candidate(series: SurveyedSeries, mask: Mask, number: int) -> Lesion:
    return Lesion(
        label=f"Candidate {number}",
        mask=mask,
        origin=Origin.AUTOMATIC,
        tracking_uid=derived_uid(series.stack.series_uid, "liver candidate", *mask.corner),
        cut_off=touches_end(mask) or touches_side(mask) or meets_gap(mask, series.stack),
    )


def _drawn_elsewhere(sources: LesionSources, series: SurveyedSeries) -> Iterator[str]:
    def was(source: Source) -> bool:
        names_images = source.stack if isinstance(source, PlacedMark) else source.images
        return bool(names_images) and not is_drawn_on(source, series.stack)

    if any(map(was, sources.outlines)) or any(map(was, sources.marks)):
        yield (
            f"Regions drawn on another series were measured at the same position in "
            f"{name_of(series.stack)}. Breathing may have moved the liver: please check them."
        )


def _region(
    series: SurveyedSeries,
    volume: Volume,
    lesion: Lesion,
    place: Flags,
    parenchyma: Parenchyma | None,
    *,
    is_candidate: bool,
) -> MeasuredRegion:
    labels = (lesion.label, lesion.mark.label if lesion.mark else "")
    in_liver = (
        parenchyma is not None
        and not any(map(names_other_organ, labels))
        and (is_candidate or lies_in_liver(series.survey, place))
    )
    area = drawn_area(lesion)
    mask = area or (None if lesion.growth_problem else lesion.mask)
    liver_hu = parenchyma.nearby_hu(place) if parenchyma and in_liver else None
    return MeasuredRegion(
        sized=SizedLesion(lesion, series.stack, volume),
        area=area,
        in_liver=in_liver,
        is_candidate=is_candidate,
        samples=(_sample(series, volume, mask, liver_hu),) if mask else (),
    )


def _sample(
    series: SurveyedSeries, volume: Volume, mask: Mask, liver_hu: float | None
) -> PhaseSample:
    values = values_in(volume, mask)
    return PhaseSample(
        series=series,
        volume=volume,
        mask=mask,
        core=core_of(mask),
        mean_hu=float(values.mean()),
        sd_hu=float(values.std()),
        liver_hu=liver_hu,
    )


def _in_other_phase(
    main: SurveyedSeries, other: SurveyedSeries, regions: Sequence[MeasuredRegion]
) -> tuple[list[MeasuredRegion], Parenchyma | None, str | None]:
    """The regions with a sample in that phase, its parenchyma without them, and any problem."""
    wanted = [at for at, region in enumerate(regions) if region.in_liver and region.samples]
    regions = list(regions)
    problem: str | None = None
    if not wanted:
        return regions, other.parenchyma, None
    alignment = LiverAlignment.of(main.survey, other.survey)
    if not alignment.is_good:
        problem = f"The {other.phase} series could not be aligned, so no region is measured in it."
        return regions, other.parenchyma, problem
    volume = other.stack.open()
    places = [
        other.survey.voxels_of(alignment.moved(regions[at].lesion.mask, volume.grid))
        for at in wanted
    ]
    parenchyma = _without(other, places)
    for at, place in zip(wanted, places, strict=True):
        own = regions[at].samples[0]
        mask = alignment.moved(own.mask, volume.grid)
        is_there = place.any() and _is_same_tissue(own, volume, mask)
        if is_there and parenchyma and not meets_gap(mask, other.stack):
            sample = _sample(other, volume, mask, parenchyma.nearby_hu(place))
            regions[at] = replace(regions[at], samples=(*regions[at].samples, sample))
        else:
            problem = f"Regions that the {other.phase} series does not show clearly lack its value."
    return regions, parenchyma, problem


def _is_same_tissue(own: PhaseSample, volume: Volume, moved: Mask) -> bool:
    """Whether the other series covers the region, and it has not slipped into fat or lung."""
    masks = (own.mask, moved)
    depths = [one.grid.spacing_mm[0] if len(own.mask.voxels) == 1 else 1 for one in masks]
    if moved.volume_ml / depths[1] < 0.8 * own.mask.volume_ml / depths[0]:
        return False
    before, after = values_in(own.volume, own.mask), values_in(volume, moved)
    return bool(np.mean(after < _FAT_HU) - np.mean(before < _FAT_HU) < 0.1)
