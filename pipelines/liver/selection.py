"""Chooses the non-enhanced CT series and the regions on it, from headers alone."""

from dataclasses import dataclass
from typing import Any

from pipelines.contract import Declined, Ready, Request, Waiting
from pipelines.imaging import (
    AS_ACQUIRED,
    COMPLETE,
    SURELY_PLAIN,
    THINNEST,
    Contrast,
    Kind,
    Prefer,
    Require,
    Stack,
    choose,
    in_plane,
    of_kind,
)
from pipelines.liver.method.organs import is_other_body_part
from pipelines.regions import LesionNames, LesionSources, WantedSeries

NAME = "liver"

_MAX_CANDIDATES = 5
_PLAIN_CT = (
    of_kind(Kind.CT),
    Require(
        lambda stack: stack.contrast is not Contrast.YES,
        lambda stack: f"it is contrast-enhanced ({stack.contrast_reason})",
    ),
    Require(
        lambda stack: not is_other_body_part(stack),
        lambda stack: f"its body part is {stack.body_part}",
    ),
)
_EARLIEST = Prefer(
    lambda stack: (
        -((stack.series_number or 0) + stack.phase / stack.phases)
        * (stack.contrast is Contrast.UNKNOWN)
    ),
    "it is later, and so likelier to follow contrast",
)
_WANTED = WantedSeries(
    name="non-enhanced CT",
    criteria=(*_PLAIN_CT, SURELY_PLAIN),
    tie_breakers=(COMPLETE, AS_ACQUIRED, in_plane("axial"), _EARLIEST, THINNEST),
    advice="Mark the lesion on the non-enhanced series.",
)


@dataclass(frozen=True)
class LiverInputs:
    """The candidate CT series, and what marks the lesions."""

    stacks: tuple[Stack, ...]
    """The best first. The others stand by in case its image shows contrast."""
    sources: LesionSources


def select_inputs(
    request: Request[Any], names: LesionNames
) -> Ready[LiverInputs] | Waiting | Declined:
    """Choose the non-enhanced CT series that shows the lesions, and its stand-ins."""
    best = _WANTED.select(request, NAME, absent=_without_series(request), names=names)
    if not isinstance(best, Ready):
        return best
    stacks, ranked, sources = request.study.stacks, [best.inputs.stack], best.inputs.found
    criteria = _WANTED.criteria_with(sources)
    while ranked[-1].contrast is Contrast.UNKNOWN and len(ranked) < _MAX_CANDIDATES:
        if not (following := choose((s for s in stacks if s not in ranked), *criteria)[0]):
            break
        ranked.append(following)
    read = (item for one in ranked for item in (*one.instances, *sources.on(one).instances))
    return Ready(LiverInputs(tuple(ranked), sources), tuple(dict.fromkeys(read)), best.choices)


def _without_series(request: Request[Any]) -> Waiting | Declined:
    stacks = request.study.stacks
    scans = [stack for stack in stacks if stack.kind is Kind.CT]
    advice = "Send the non-enhanced CT series that covers the liver."
    if scans and all(map(is_other_body_part, scans)):
        return Declined(f"The CT is of another body part ({scans[0].body_part})", advice)
    reason = "The study has no non-enhanced CT series"
    if enhanced := [stack for stack in scans if stack.contrast is Contrast.YES]:
        reason += f": its CT is contrast-enhanced ({enhanced[0].contrast_reason})"
    return request.without_series("CT", reason, advice)
