"""Finds, from headers alone, what in a study marks a lesion: the `select` half of regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipelines.contract import Declined, Need, Request, Waiting
from pipelines.errors import InputError
from pipelines.identity import PRODUCT
from pipelines.imaging import Instance, Prefer, Require, Stack, Study
from pipelines.imaging.refiling import OUTLINE_MODALITIES
from pipelines.regions.annotation import Outline
from pipelines.regions.emptied import Source, taken_back
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames, is_subtraction, pipelines_named
from pipelines.regions.pairing import holds_any, paired
from pipelines.regions.placing import PlacedMark, join_tracings, place, sized
from pipelines.regions.readers.annotations import read_annotations

MAX_SOURCES = 100
TAKEN_BACK = "A lesion whose segment was emptied was left out."


@dataclass(frozen=True, kw_only=True)
class LesionSources:
    """The outlines and marks that stand for a study's lesions, not yet read into masks."""

    outlines: tuple[Outline, ...] = ()
    marks: tuple[PlacedMark, ...] = ()
    notes: tuple[str, ...] = ()
    """What was left out, for the reader."""
    emptied_in: tuple[Instance, ...] = ()
    """The segmentations that took other lesions back."""

    @property
    def instances(self) -> tuple[Instance, ...]:
        """What `outline_lesions` reads beside the analysed stack, for `Ready.instances`."""
        found = [*(outline.instance for outline in self.outlines), *self.emptied_in]
        for placed in self.marks:
            stacks = filter(None, (placed.stack, *placed.beside))
            found += [placed.drawing.instance, *(one for each in stacks for one in each.instances)]
        return tuple(dict.fromkeys(found))

    @property
    def _all(self) -> tuple[Source, ...]:
        return (*self.outlines, *self.marks)

    def drawn_on(self, stack: Stack) -> bool:
        """Whether any was drawn on this stack: a reason to prefer it."""
        return any(is_drawn_on(source, stack) for source in self._all)

    def coverage(self, stack: Stack) -> float:
        """Roughly what share of the lesions lies between the stack's first and last slice."""
        depths = (stack.grid.to_index(source.extent_mm)[:, 0] for source in self._all)
        shares = [
            np.mean(np.abs(np.clip(at, 0, stack.grid.shape[0] - 1) - at) < 0.5) for at in depths
        ]
        return round(float(np.mean(shares)), 1)

    def why_not_on(self, stack: Stack) -> str | None:
        """Why none of the lesions can be placed on this stack; None if any can."""
        reasons = [_why_not_on(source, stack) for source in self._all]
        return None if None in reasons else f"the lesion {reasons[0]}"

    @property
    def criteria(self) -> tuple[Require | Prefer, ...]:
        """For `choose`: a stack that the lesions fit, and at best the one they were drawn on."""
        why_not = self.why_not_on
        return (
            Require(lambda stack: why_not(stack) is None, lambda stack: str(why_not(stack))),
            Prefer(self.drawn_on, "the lesion was not drawn on it"),
            Prefer(self.coverage, "it covers less of the lesion"),
        )

    def on(self, stack: Stack) -> LesionSources:
        """Those that can be placed on this stack, with a note about the others."""
        if reason := self.why_not_on(stack):
            raise InputError(f"The series cannot be analysed: {reason}")
        reasons = {source: _why_not_on(source, stack) for source in self._all}
        notes = (f"An outline or mark was left out: it {why}." for why in reasons.values() if why)
        return replace(
            self,
            outlines=tuple(outline for outline in self.outlines if not reasons[outline]),
            marks=tuple(placed for placed in self.marks if not reasons[placed]),
            notes=tuple(dict.fromkeys((*self.notes, *notes))),
        )


def find_lesions(
    request: Request[Any], pipeline: str, *, names: LesionNames = DEFAULT_NAMES
) -> LesionSources | Waiting | Declined:
    """The outlines and marks that count for this pipeline, or else `select`'s answer."""
    annotations = read_annotations(request.study)
    problems = {instance: item.problem for instance, item in annotations.items() if item.problem}
    every = all_outlines(request.study)
    outlines = _lesion_outlines(every, pipeline, names, asked=request.asked)
    drawings = [drawing for item in annotations.values() for drawing in item.drawings]
    if not request.asked:
        drawings = []
        problems = {key: why for key, why in problems.items() if _holds_outlines(key)}
    drawings = [item for item in drawings if _is_for(pipeline, item.label) is not False]
    labelled = [item for item in drawings if _is_for(pipeline, item.label)]
    placed = place(drawings, request.study)
    if lost := [drawing for drawing in labelled or drawings if placed[drawing] is None]:
        arrived = {instance.sop_uid for instance in request.study.instances}
        awaited = any(item.image and item.image.sop_uid not in arrived for item in lost)
        if awaited and (labelled or not (outlines or any(placed.values()))):
            return Waiting(
                Need.IMAGES,
                "A mark was drawn on an image that has not arrived",
                "Send the series that the mark was drawn on.",
            )
        problems[lost[0].instance] = "A mark lies on an image that belongs to no usable series"
    traced, marks = join_tracings([mark for mark in placed.values() if mark])
    if labelled or any(_is_for(pipeline, outline.label) for outline in outlines):
        marks = [sized(item, marks) for item in marks if _is_for(pipeline, item.mark.label)]
        traced = [item for item in traced if _is_for(pipeline, item.label) or _holds(item, marks)]
    if len(outlines) + len(traced) + len(marks) > MAX_SOURCES:
        return Declined(
            f"The study has more than {MAX_SOURCES} lesion outlines and marks",
            f"Label the marks to analyse '{PRODUCT} {pipeline}'.",
        )
    if gone := taken_back(request.study, (*outlines, *traced, *marks)):
        every = tuple(item for item in every if item not in gone)
        outlines = [item for item in outlines if item not in gone]
        traced = [item for item in traced if item not in gone]
        marks = [item for item in marks if item not in gone]
    if outlines or traced or marks:
        notes = dict.fromkeys(f"{why}, and it was left out." for why in problems.values())
        notes |= dict.fromkeys(_named_after_lesions(every, outlines, names))
        return LesionSources(
            outlines=(*outlines, *traced),
            marks=tuple(marks),
            notes=(*notes, *[TAKEN_BACK] * bool(gone)),
            emptied_in=tuple(dict.fromkeys(gone.values())),
        )
    if gone:
        return Declined(
            "Every lesion was taken back by emptying its segment", "Mark or outline one anew."
        )
    return _without_lesions(request, pipeline, problems, other_outlines=len(every))


def all_outlines(study: Study) -> tuple[Outline, ...]:
    """Every segment and structure, lesion or not. `outlining.outline_masks` gives their voxels."""
    found = (outline for item in read_annotations(study).values() for outline in item.outlines)
    return tuple(paired(outline, study) for outline in found)


def is_drawn_on(source: Source, stack: Stack) -> bool:
    """Tells whether an outline or mark was drawn on this stack's images."""
    if isinstance(source, PlacedMark):
        return source.stack is not None and source.stack.frames == stack.frames
    return holds_any(stack, source.images)


def why_not_in_frame(source: Source, stack: Stack) -> str | None:
    """Says why a source is not in a stack's frame of reference (PS3.3 C.7.4.1), or gives None."""
    uids = (source.frame_of_reference_uid, stack.frame_of_reference_uid)
    if uids[0] == uids[1] if all(uids) else is_drawn_on(source, stack):
        return None
    return "was drawn in another frame of reference"


def _why_not_on(source: Source, stack: Stack) -> str | None:
    if reason := why_not_in_frame(source, stack):
        return reason
    indices = stack.grid.to_index(source.extent_mm)
    before, after = indices.max(axis=0) < -0.5, indices.min(axis=0) + 0.5 > stack.grid.shape
    return "lies outside the series" if before.any() or after.any() else None


def _is_for(pipeline: str, label: str) -> bool | None:
    """None if the label asks for no pipeline."""
    named = pipelines_named(label)
    return pipeline in named if named else None


def _holds_outlines(instance: Instance) -> bool:
    return instance.modality in OUTLINE_MODALITIES


def _lesion_outlines(
    outlines: tuple[Outline, ...], pipeline: str, names: LesionNames, *, asked: bool
) -> list[Outline]:
    ours = [outline for outline in outlines if _is_for(pipeline, outline.label) is not False]
    lesions = [item for item in ours if names.is_lesion(item.label, item.meaning)]
    named = [
        outline
        for outline in ours
        if _is_for(pipeline, outline.label)
        or (
            outline in lesions
            and not is_subtraction(outline.label, labels_beside(outline, lesions))
        )
    ]
    return named or [item for item in ours if asked and names.is_unnamed(item.label, item.meaning)]


def labels_beside(outline: Outline, outlines: Iterable[Outline]) -> Iterator[str]:
    """Yields the labels of the outlines that are in the same file as this one."""
    return (other.label for other in outlines if other.instance == outline.instance)


def _named_after_lesions(
    every: tuple[Outline, ...], taken: list[Outline], names: LesionNames
) -> Iterator[str]:
    """A note, since only its name kept such an outline from being measured."""
    labels = dict.fromkeys(
        f"'{outline.label}'"
        for outline in every
        if outline not in taken
        and not pipelines_named(outline.label)
        and names.mentions_lesion(outline.label, outline.meaning)
    )
    if labels:
        listed = ", ".join(list(labels)[:5]) + " and others" * (len(labels) > 5)
        yield f"Left out, because the name suggests tissue beside a lesion: {listed}."


def _holds(traced: Outline, marks: list[PlacedMark]) -> bool:
    """A tracing around a labelled mark is its correction, and needs no label of its own."""
    low, high = traced.extent_mm.min(axis=0), traced.extent_mm.max(axis=0)
    return any(
        ((low <= item.mark.centre_mm) & (item.mark.centre_mm <= high)).all() for item in marks
    )


def _without_lesions(
    request: Request[Any], pipeline: str, problems: dict[Instance, str], *, other_outlines: int
) -> Waiting | Declined:
    advice = (
        f"Measure the lesion's longest diameter, label the caliper '{PRODUCT} {pipeline}' "
        "and save it to the PACS, or send an outline named 'lesion'."
    )
    if damaged := [why for instance, why in problems.items() if _holds_outlines(instance)]:
        return Declined(damaged[0], "Export the outline again and send it.")
    if problems:
        reason = next(iter(problems.values()))
    elif other_outlines:
        reason = "None of the study's outlines is named as a lesion"
    else:
        reason = "No lesion is outlined or marked" if request.asked else "No lesion is outlined"
    readable = {instance.path for instance in request.study.instances}
    if unread := [item for item in request.study.skipped if readable.isdisjoint(item.paths)]:
        reason += f". A file could not be read: {unread[0].reason}"
    return Waiting(Need.MARK, reason, advice) if request.asked else Declined(reason, advice)
