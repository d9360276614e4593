"""Which of a study's stacks are analysed, from headers alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.contract import Declined, Need, PipelineSettings, Ready, Request, Waiting
from pipelines.imaging import Choice, Contrast, Instance, Kind, Stack, Study
from pipelines.imaging.selection import choice_of, name_of
from pipelines.regions import LesionNames, LesionSources, find_lesions

_MIN_SLICES = 4
_THICKEST_MM = 12.0
_PARALLEL_DEGREES = 35
_REPEAT_SHARE = 0.8
_T1_SHARE = 0.3


@dataclass(frozen=True, kw_only=True)
class CnoInputs:
    """The stations and any marks of a study and of its prior."""

    stacks: tuple[Stack, ...]
    marks: LesionSources | None = None
    prior_stacks: tuple[Stack, ...] = ()
    prior_marks: LesionSources | None = None
    t1_stacks: tuple[Stack, ...] = ()
    """They tell fluid from oedema."""
    prior_t1_stacks: tuple[Stack, ...] = ()

    @property
    def instances(self) -> tuple[Instance, ...]:
        stacks = (*self.stacks, *self.t1_stacks, *self.prior_stacks, *self.prior_t1_stacks)
        parts = (*stacks, self.marks, self.prior_marks)
        return tuple(dict.fromkeys(one for part in parts if part for one in part.instances))


def select_inputs(
    request: Request[Any], names: LesionNames
) -> Ready[CnoInputs] | Waiting | Declined:
    """Choose the stations and any marks of the study and of its prior."""
    if not request.asked:
        return Declined("Treatment response is assessed only when asked for")
    stacks, choices = choose_stations(request.study)
    if not stacks:
        reason = "The study has no STIR or other fat-suppressed fluid-sensitive series"
        advice = "Send the STIR, or fat-suppressed T2 or PD, series."
        if any(one.modality == "MR" for one in request.study.instances) or not choices:
            return Waiting(Need.SERIES, reason, advice, choices)
        return Declined(reason, advice, choices)
    if isinstance(prior := request.select_prior(lambda study: study, choices), Waiting):
        return prior
    inputs = choose_inputs(request.study, request.prior_study, names)
    return Ready(inputs, inputs.instances, choices) if isinstance(inputs, CnoInputs) else inputs


def choose_inputs(study: Study, prior: Study | None, names: LesionNames) -> CnoInputs | Waiting:
    """Gather the stations and marks of two studies.

    Marks are optional, so the only wait is for an image that one was drawn on.
    """
    marks, prior_marks = (
        one and find_lesions(Request(one, PipelineSettings()), "cno", names=names)
        for one in (study, prior)
    )
    if isinstance(marks, Waiting) and marks.need is Need.IMAGES:
        return marks
    if isinstance(marks, Declined):
        marks = LesionSources(notes=(f"{marks.reason}.",))
    stacks, prior_stacks = choose_stations(study)[0], choose_stations(prior)[0] if prior else ()
    return CnoInputs(
        stacks=stacks,
        marks=marks if isinstance(marks, LesionSources) else None,
        t1_stacks=_t1_beside(stacks, study),
        prior_stacks=prior_stacks,
        prior_t1_stacks=_t1_beside(prior_stacks, prior) if prior else (),
        prior_marks=prior_marks if isinstance(prior_marks, LesionSources) else None,
    )


def choose_stations(study: Study) -> tuple[tuple[Stack, ...], tuple[Choice, ...]]:
    """Every fluid-sensitive, fat-suppressed stack that no better one repeats, from head to foot."""
    reasons = {stack: _why_unfit(stack) for stack in study.stacks}
    chosen: list[Stack] = []
    for stack in sorted((s for s in study.stacks if not reasons[s]), key=_preference):
        if earlier := _repeated_by(stack, chosen):
            reasons[stack] = f"{name_of(earlier)} shows the same anatomy in the same plane"
        else:
            chosen.append(stack)
    chosen.sort(key=lambda stack: (stack.grid.plane != "coronal", -_lattice(stack)[:, 2].mean()))
    uses = dict.fromkeys(_t1_beside(chosen, study), "it tells fluid from oedema")
    uses |= {stack: f"station {at} of {len(chosen)}" for at, stack in enumerate(chosen, start=1)}
    return tuple(chosen), tuple(
        choice_of(stack, stack in uses, uses.get(stack, why)) for stack, why in reasons.items()
    )


def t1_stacks_of(station: Stack, stacks: Sequence[Stack]) -> tuple[Stack, ...]:
    """Those that show part of a station in plain T1 weighting, as Dixon in-phase images do."""
    return tuple(
        stack
        for stack in stacks
        if stack.kind is Kind.T1
        and not stack.fat_suppressed
        and stack.contrast is not Contrast.YES
        and len(stack.frames) >= _MIN_SLICES
        and station.frame_of_reference_uid
        and stack.frame_of_reference_uid == station.frame_of_reference_uid
        and covers(stack, _lattice(station)).mean() > _T1_SHARE
    )


def why_unlike(ours: Sequence[Stack], theirs: Sequence[Stack]) -> str | None:
    """Why no station of one study can be compared with any of the other's."""
    if not theirs:
        return "it has no STIR or other fat-suppressed fluid-sensitive series"
    parallel = [(one, other) for one in ours for other in theirs if are_parallel(one, other)]
    if not parallel:
        return "its STIR or fat-suppressed series lie in another plane or on the other side"
    return None


def are_parallel(one: Stack, other: Stack) -> bool:
    """Whether two stacks show the same side in much the same plane.

    Thick slices compare only with slices cut the same way, and a limb only with itself.
    """
    if {one.laterality, other.laterality} == {"L", "R"}:
        return False
    return bool(abs(one.grid.normal @ other.grid.normal) > np.cos(np.radians(_PARALLEL_DEGREES)))


def covers(stack: Stack, points_mm: Floats) -> NDArray[np.bool_]:
    """Which of the points lie within the stack."""
    at = stack.grid.to_index(points_mm) + 0.5
    return np.asarray(((at >= 0) & (at <= stack.grid.shape)).all(axis=-1))


def _t1_beside(stations: Sequence[Stack], study: Study) -> tuple[Stack, ...]:
    return tuple(dict.fromkeys(t1 for one in stations for t1 in t1_stacks_of(one, study.stacks)))


def _why_unfit(stack: Stack) -> str:
    fluid = (Kind.T2, Kind.PD)
    if not (
        stack.kind is Kind.STIR
        or (stack.kind in fluid and stack.fat_suppressed)
        or (stack.kind is Kind.WATER and stack.weighting in fluid)
    ):
        return f"it is {stack.label}, not STIR or fat-suppressed T2 or PD"
    if len(stack.frames) < _MIN_SLICES:
        return f"it has fewer than {_MIN_SLICES} slices"
    if stack.grid.spacing_mm[0] > _THICKEST_MM:
        return f"its slices are more than {_THICKEST_MM:g} mm apart"
    return ""


def _preference(stack: Stack) -> tuple[float, ...]:
    """A series composed from stations is far longer than any field of view, and has seams."""
    grid = stack.grid
    composed = max(grid.rows * grid.spacing_mm[1], grid.columns * grid.spacing_mm[2]) > 620
    return (
        stack.reformatted or composed,
        stack.kind is not Kind.STIR,
        bool(stack.gaps),
        -(stack.series_number or 0),
        -stack.phase,
    )


def _repeated_by(stack: Stack, chosen: Sequence[Stack]) -> Stack | None:
    alike = [
        other
        for other in chosen
        if other.frame_of_reference_uid == stack.frame_of_reference_uid
        and are_parallel(stack, other)
    ]
    covered = np.array([covers(other, _lattice(stack)) for other in alike])
    if not alike or covered.any(axis=0).mean() < _REPEAT_SHARE:
        return None
    return alike[int(covered.sum(axis=1).argmax())]


def _lattice(stack: Stack) -> Floats:
    shares = (np.indices((8, 8, 8)).reshape(3, -1).T + 0.5) / 8
    return stack.grid.to_patient(shares * stack.grid.shape - 0.5)
