"""From a CT and its outlines or marks to measured regions, for `run` and for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipelines.arrays import Flags
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.imaging import Contrast, Mask, Stack, Volume
from pipelines.imaging.selection import name_of
from pipelines.liver.method.enhancement import DENSEST_PLAIN_LIVER_HU, enhanced_aorta_hu
from pipelines.liver.method.organs import names_liver, names_other_organ
from pipelines.liver.method.parenchyma import UniformTissue, find_liver, tissue_around
from pipelines.liver.method.sampling import core_of, drawn_area, values_in
from pipelines.liver.method.survey import BONE_HU, Survey
from pipelines.liver.selection import LiverInputs
from pipelines.regions import Lesion, LesionSources, is_drawn_on, outline_lesions
from pipelines.regions.emptied import Source
from pipelines.regions.placing import PlacedMark

NOT_IN_LIVER = "The region could not be confirmed to lie in the liver."

_LEAST_SHARE_AROUND = 0.4


@dataclass(frozen=True, kw_only=True)
class MeasuredRegion:
    """A lesion with its attenuation and that of the liver around it."""

    lesion: Lesion
    area: Mask | None
    """An ellipse's or polygon's own pixels, which then give the attenuation."""
    core: Mask
    mean_hu: float
    sd_hu: float
    in_liver: bool
    liver_hu: float | None

    @property
    def why_out_of_scope(self) -> str | None:
        """Why it gets neither the cyst note nor a class, as a sentence."""
        if not self.in_liver:
            return NOT_IN_LIVER
        if self.liver_hu is not None and self.liver_hu > DENSEST_PLAIN_LIVER_HU:
            return (
                f"The liver measures {self.liver_hu:.0f} HU, which suggests contrast, iron or "
                "amiodarone."
            )
        # A drawn area does not depend on how well the lesion was grown from it.
        return None if self.area else self.lesion.why_no_class


@dataclass(frozen=True, kw_only=True)
class MeasuredCt:
    """A CT series with its measured regions."""

    stack: Stack
    volume: Volume
    regions: tuple[MeasuredRegion, ...]
    notes: tuple[str, ...]


class EnhancedError(InputError):
    """The image shows contrast that the headers did not."""


def measure(inputs: LiverInputs, *, asked: bool) -> MeasuredCt:
    """Measure the regions on the first of the candidate series whose image shows no contrast."""
    passed_over: list[str] = []
    for stack in inputs.stacks:
        try:
            return _measure_on(stack, inputs.sources.on(stack), asked, passed_over)
        except EnhancedError as error:
            passed_over.append(f"In {name_of(stack)} {error}, so it is contrast-enhanced.")
    raise InputError(f"The study has no non-enhanced CT series. {passed_over[0]}")


def _measure_on(
    stack: Stack, sources: LesionSources, asked: bool, notes: Sequence[str]
) -> MeasuredCt:
    drawn: list[Source] = [*sources.outlines, *sources.marks]
    volume = stack.load()
    survey = Survey.of(volume, np.concatenate([source.extent_mm for source in drawn]))
    if aorta_hu := enhanced_aorta_hu(survey):
        raise EnhancedError(f"the aorta measures {aorta_hu:.0f} HU")
    outlined = outline_lesions(sources, stack, volume)
    lesions = [_as_drawn_if_ungrown(lesion) for lesion in outlined.lesions]
    places = [survey.voxels_of(lesion.mask) for lesion in lesions]
    every = np.logical_or.reduce(places)
    liver = find_liver(survey, every)
    if liver and liver.level_hu > DENSEST_PLAIN_LIVER_HU and stack.contrast is not Contrast.NO:
        raise EnhancedError(f"the liver measures {liver.level_hu:.0f} HU")

    def host_of(lesion: Lesion, place: Flags) -> UniformTissue | None:
        if names_other_organ(lesion.label) or (
            lesion.mark and names_other_organ(lesion.mark.label)
        ):
            return None
        host = liver
        if not liver and _is_vouched_for(lesion, stack, survey, asked=asked):
            host = tissue_around(survey, place, every)
        return host if host and host.share_around(place) >= _LEAST_SHARE_AROUND else None

    regions = [
        _region(lesion, volume, host_of(lesion, place), place)
        for lesion, place in zip(lesions, places, strict=True)
    ]
    notes = [*notes, *outlined.notes]
    if stack.contrast is Contrast.UNKNOWN:
        notes.append("The headers do not say whether contrast was given; the image shows none.")
    if any(_was_drawn_elsewhere(source, stack) for source in drawn):
        notes.append(
            f"Regions drawn on another series were measured at the same position in "
            f"{name_of(stack)}. Breathing may have moved the liver: please check the outlines."
        )
    return MeasuredCt(stack=stack, volume=volume, regions=tuple(regions), notes=tuple(notes))


def _as_drawn_if_ungrown(lesion: Lesion) -> Lesion:
    """An area that samples even tissue has no border to grow to, and stands as it was drawn."""
    area = drawn_area(lesion) if lesion.growth_problem else None
    return replace(lesion, mask=area, origin=Origin.MANUAL, cut_off=False) if area else lesion


def _was_drawn_elsewhere(source: Source, stack: Stack) -> bool:
    names_images = source.stack if isinstance(source, PlacedMark) else source.images
    return bool(names_images) and not is_drawn_on(source, stack)


def _is_vouched_for(lesion: Lesion, stack: Stack, survey: Survey, *, asked: bool) -> bool:
    """Whether to take someone's word for the organ. A view with no bone is too narrow to tell."""
    if names_liver(lesion.label, lesion.mark.label if lesion.mark else ""):
        return True
    has_landmarks = (survey.hu > BONE_HU).any()
    in_headers = names_liver(stack.body_part, stack.description)
    return (asked and in_headers) or (not has_landmarks and (asked or in_headers))


def _region(
    lesion: Lesion, volume: Volume, host: UniformTissue | None, place: Flags
) -> MeasuredRegion:
    area = drawn_area(lesion)
    values = values_in(volume, area or lesion.mask)
    return MeasuredRegion(
        lesion=lesion,
        area=area,
        core=core_of(area or lesion.mask),
        mean_hu=float(values.mean()),
        sd_hu=float(values.std()),
        in_liver=host is not None,
        liver_hu=host.nearby_hu(place) if host else None,
    )
