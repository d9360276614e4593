"""Chooses among a study's stacks by stated criteria, and says why each other one lost."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pipelines.imaging.study import Choice, Contrast, Kind, Stack


@dataclass(frozen=True)
class Require:
    """A criterion that rules out each stack that fails `test`."""

    test: Callable[[Stack], bool]
    otherwise: str | Callable[[Stack], str]
    """What is wrong with it, such as "it is fat-suppressed"."""


@dataclass(frozen=True)
class Prefer:
    """A criterion that keeps, of the stacks still in, those with the highest score."""

    score: Callable[[Stack], float]
    otherwise: str
    """How a loser falls short, such as "it has thicker slices"."""


def of_kind(*kinds: Kind) -> Require:
    """Requires a stack to be of one of `kinds`."""
    wanted = " or ".join(kinds)
    return Require(
        lambda stack: stack.kind in kinds,
        lambda stack: f"it is {stack.kind} ({stack.kind_reason}), not {wanted}",
    )


def in_plane(plane: str) -> Prefer:
    """Prefers stacks in `plane`: axial, coronal or sagittal."""
    return Prefer(lambda stack: stack.grid.plane == plane, f"it is not {plane}")


COMPLETE = Prefer(lambda stack: not stack.gaps, "it has missing slices")
AS_ACQUIRED = Prefer(lambda stack: not stack.reformatted, "it is a reformat")
THINNEST = Prefer(lambda stack: -round(stack.grid.spacing_mm[0], 1), "it has thicker slices")
SURELY_PLAIN = Prefer(
    lambda stack: stack.contrast is Contrast.NO, "it may have been acquired after contrast"
)
LATEST = Prefer(lambda stack: stack.series_number or 0, "a later series repeats it")


def choose(
    stacks: Iterable[Stack], *criteria: Require | Prefer, purpose: str = ""
) -> tuple[Stack | None, tuple[Choice, ...]]:
    """Chooses one stack: by every `Require`, each `Prefer` in order, and then the latest series.

    `purpose`, such as "T1", begins each reason, for pipelines that choose several stacks.
    """
    stacks = list(stacks)
    reasons: dict[Stack, str] = {}
    for stack in stacks:
        failed = next((c for c in criteria if isinstance(c, Require) and not c.test(stack)), None)
        if failed:
            otherwise = failed.otherwise
            reasons[stack] = otherwise if isinstance(otherwise, str) else otherwise(stack)
    fitting = [stack for stack in stacks if stack not in reasons]
    if fitting:
        best, shortfalls = _best(fitting, [*(c for c in criteria if isinstance(c, Prefer)), LATEST])
        reasons |= {
            stack: f"{name_of(best)} is preferred: {why}" for stack, why in shortfalls.items()
        }
        reasons[best] = (
            f"the best of {len(fitting)} that fit" if shortfalls else "the only one that fits"
        )
    chosen = best if fitting else None
    prefix = f"{purpose}: " if purpose else ""
    return chosen, tuple(choice_of(s, s is chosen, prefix + reasons[s]) for s in stacks)


def choice_of(stack: Stack, chosen: bool, reason: str) -> Choice:
    """The record of why a stack was used or passed over."""
    return Choice(stack.series_uid, f"{stack.description} [{stack.label}]".strip(), chosen, reason)


def _best(stacks: list[Stack], preferences: Sequence[Prefer]) -> tuple[Stack, dict[Stack, str]]:
    shortfalls: dict[Stack, str] = {}
    for preference in preferences:
        scores = {stack: preference.score(stack) for stack in stacks}
        top = max(scores.values())
        shortfalls |= {stack: preference.otherwise for stack in stacks if scores[stack] < top}
        stacks = [stack for stack in stacks if stack not in shortfalls]
    return stacks[0], shortfalls | dict.fromkeys(stacks[1:], "it is no better, and comes later")


def name_of(stack: Stack) -> str:
    """How a reason refers to a stack: "series 5 (dwi b=800)"."""
    number = "without a number" if stack.series_number is None else stack.series_number
    return f"series {number} ({stack.label})"
