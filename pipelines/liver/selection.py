"""Chooses a CT series for each phase, and what marks the lesions, from headers alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pipelines.contract import Declined, Ready, Request, Waiting
from pipelines.imaging import (
    AS_ACQUIRED,
    COMPLETE,
    THINNEST,
    Choice,
    Kind,
    Require,
    Stack,
    choose,
    in_plane,
    of_kind,
)
from pipelines.imaging.selection import choice_of
from pipelines.liver.method.organs import is_other_body_part, organ_named
from pipelines.regions import LesionNames, LesionSources, WantedSeries
from pipelines.regions.annotation import Outline
from pipelines.regions.lesions import all_outlines, why_not_in_frame
from pipelines.wording import sentence

NAME = "liver"

_MOST_SERIES = 5
_SAME_SCAN_S = 8
_WANTED = WantedSeries(
    name="CT",
    criteria=(
        of_kind(Kind.CT),
        Require(
            lambda stack: not is_other_body_part(stack),
            lambda stack: f"its body part is {stack.body_part}",
        ),
    ),
    tie_breakers=(COMPLETE, AS_ACQUIRED, in_plane("axial"), THINNEST),
    advice="Mark the lesion on a CT series that covers the liver.",
)


@dataclass(frozen=True)
class LiverInputs:
    """The CT series, and what the study outlines or marks."""

    stacks: tuple[Stack, ...]
    """One of each scan. With `sources`, they are measured on the first."""
    sources: LesionSources | None
    organs: tuple[Outline, ...] = ()
    notes: tuple[str, ...] = ()

    def organs_on(self, stack: Stack) -> Iterator[Outline]:
        """The organs' outlines, the oldest first. Another phase's would be a breath away."""
        images = {instance.sop_uid for instance in stack.instances}
        for outline in sorted(self.organs, key=lambda one: (one.created, one.instance.sop_uid)):
            named = {image.sop_uid for image in outline.images}
            is_own = named & images if named else len(self.stacks) == 1
            if is_own and not why_not_in_frame(outline, stack):
                yield outline


def select_marked(
    request: Request[Any], names: LesionNames
) -> Ready[LiverInputs] | Waiting | Declined:
    """Choose the CT series that shows the lesions, and the other phases."""
    best = _WANTED.select(request, NAME, absent=_without_series(request), names=names)
    if not isinstance(best, Ready):
        return best
    return _with_phases(request, best.inputs.stack, best.inputs.sources, best.choices)


def select_unmarked(request: Request[Any], unmarked: Waiting) -> Ready[LiverInputs]:
    """Choose the CT series of a study for which `select_marked` awaits a mark."""
    best, choices = choose(request.study.stacks, *_WANTED.criteria, *_WANTED.tie_breakers)
    assert best is not None
    ready = _with_phases(request, best, None, choices)
    notes = (f"{sentence(unmarked.reason)} {unmarked.advice}",)
    return replace(ready, inputs=replace(ready.inputs, notes=notes))


def _with_phases(
    request: Request[Any], first: Stack, sources: LesionSources | None, choices: tuple[Choice, ...]
) -> Ready[LiverInputs]:
    stacks, criteria = [first], (*_WANTED.criteria, *_WANTED.tie_breakers)
    while len(stacks) < _MOST_SERIES:
        others = (one for one in request.study.stacks if not _repeats(one, stacks))
        if not (following := choose(others, *criteria)[0]):
            break
        stacks.append(following)
    organs = tuple(
        one for one in all_outlines(request.study) if organ_named(one.label, one.meaning)
    )
    inputs = LiverInputs(tuple(stacks), sources, organs)
    read = [instance for stack in stacks for instance in stack.instances]
    read += [outline.instance for stack in stacks for outline in inputs.organs_on(stack)]
    read += sources.instances if sources else ()
    choices = tuple(
        choice_of(stack, True, "it may be another phase") if stack in stacks[1:] else choice
        for stack, choice in zip(request.study.stacks, choices, strict=True)
    )
    return Ready(inputs, tuple(dict.fromkeys(read)), choices)


def _repeats(stack: Stack, chosen: list[Stack]) -> bool:
    """Whether it is one of them, or only another reconstruction of one."""
    own = stack.acquisition.acquired
    if stack in chosen:
        return True
    if stack.reformatted or stack.grid.plane != "axial":
        return any(one.grid.plane == "axial" or one.contrast is stack.contrast for one in chosen)
    return any(
        own
        and (other := one.acquisition.acquired)
        and abs((own - other).total_seconds()) < _SAME_SCAN_S
        and one.contrast is stack.contrast
        and one.series_uid != stack.series_uid
        # An anonymiser may give every phase one time.
        and abs(one.grid.spacing_mm[0] - stack.grid.spacing_mm[0]) > 0.1
        and one.grid.thicknesses_mm.sum() > 0.9 * stack.grid.thicknesses_mm.sum()
        for one in chosen
    )


def _without_series(request: Request[Any]) -> Waiting | Declined:
    scans = [stack for stack in request.study.stacks if stack.kind is Kind.CT]
    advice = "Send a CT series that covers the liver."
    if scans:
        return Declined(f"The CT is of another body part ({scans[0].body_part})", advice)
    return request.without_series("CT", "The study has no CT series", advice)
