"""Chooses the T1 series and the lesions on it, from headers alone."""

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
    Study,
    choose,
    in_plane,
    of_kind,
)
from pipelines.regions import LesionNames, MarkedStack, WantedSeries

NAME = "alt"

_ALWAYS_SUPPRESSED = (Kind.STIR, Kind.WATER)
_PLAIN_T1 = (
    of_kind(Kind.T1),
    Require(lambda stack: not stack.fat_suppressed, "it is fat-suppressed"),
    Require(lambda stack: stack.contrast is not Contrast.YES, "it was acquired after contrast"),
    Require(lambda stack: stack.phase == 0, "it is a later phase of a dynamic series"),
)
_LIKELIEST_PLAIN = Prefer(
    lambda stack: -(stack.series_number or 0) * (stack.contrast is Contrast.UNKNOWN),
    "it is later, and so likelier to follow contrast",
)
_WANTED = WantedSeries(
    name="unenhanced T1-weighted",
    criteria=(*_PLAIN_T1, SURELY_PLAIN),
    tie_breakers=(COMPLETE, AS_ACQUIRED, in_plane("axial"), THINNEST, _LIKELIEST_PLAIN),
    advice="Mark the lesion on the T1-weighted series without fat suppression or contrast.",
)


def select_inputs(
    request: Request[Any], names: LesionNames
) -> Ready[MarkedStack] | Waiting | Declined:
    """Choose the plain T1 series that shows the lesions."""
    absent = request.without_series(
        "MR",
        "The study has no T1-weighted MR series without fat suppression or contrast",
        "Send the unenhanced T1-weighted series that covers the lesion.",
    )
    return _WANTED.select(request, NAME, absent=absent, names=names)


def fat_suppressed_stack(study: Study, inputs: MarkedStack) -> Stack | None:
    """The series that best confirms the lesions' fat, if the study has one."""
    sources, t1 = inputs.sources, inputs.stack
    return choose(
        study.stacks,
        Require(
            lambda stack: (
                stack.kind in _ALWAYS_SUPPRESSED
                or (stack.fat_suppressed and stack.kind in (Kind.T1, Kind.T2, Kind.PD))
            ),
            "it is not fat-suppressed",
        ),
        Require(
            lambda stack: (
                bool(t1.frame_of_reference_uid)
                and stack.frame_of_reference_uid == t1.frame_of_reference_uid
                and sources.why_not_on(stack) is None
            ),
            "it does not show the lesion",
        ),
        Prefer(sources.coverage, "it covers less of the lesion"),
        Prefer(lambda stack: stack.contrast is not Contrast.YES, "it was acquired after contrast"),
        in_plane(t1.grid.plane),
        THINNEST,
    )[0]
