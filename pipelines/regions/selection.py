"""The whole of `select` for a pipeline that analyses lesions on one series."""

from dataclasses import dataclass, replace
from typing import Any

from pipelines.contract import Declined, Ready, Request, Waiting
from pipelines.imaging import Prefer, Require, Stack, choose
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames
from pipelines.regions.lesions import LesionSources, find_lesions


@dataclass(frozen=True)
class MarkedStack:
    """A chosen stack, and the study's outlines and marks."""

    stack: Stack
    found: LesionSources
    """Those that cannot be placed on the stack too."""

    @property
    def sources(self) -> LesionSources:
        return self.found.on(self.stack)


@dataclass(frozen=True, kw_only=True)
class WantedSeries:
    """The series that a pipeline analyses, and how to choose among several."""

    name: str
    """As it reads before "series" in a reason: "non-enhanced CT"."""
    criteria: tuple[Require | Prefer, ...]
    """These outrank where the lesions were drawn."""
    tie_breakers: tuple[Prefer, ...] = ()
    advice: str = ""
    """What to do when the lesions were drawn where no such series lies."""

    def criteria_with(self, found: LesionSources) -> tuple[Require | Prefer, ...]:
        return (*self.criteria, *found.criteria, *self.tie_breakers)

    def select(
        self,
        request: Request[Any],
        pipeline: str,
        *,
        absent: Waiting | Declined,
        names: LesionNames = DEFAULT_NAMES,
    ) -> Ready[MarkedStack] | Waiting | Declined:
        """Choose a stack, find the lesions, then choose again among the stacks that show them.

        `absent` is the answer to a study with no such series.
        """
        stacks = request.study.stacks
        best, choices = choose(stacks, *self.criteria, *self.tie_breakers)
        if best is None:
            return replace(absent, choices=choices)
        found = find_lesions(request, pipeline, names=names)
        if not isinstance(found, LesionSources):
            return replace(found, choices=choices)
        stack, choices = choose(stacks, *self.criteria_with(found))
        if stack is None:
            reason = f"No {self.name} series can be used: {found.why_not_on(best)}"
            return Declined(reason, self.advice, choices)
        marked = MarkedStack(stack, found)
        instances = dict.fromkeys(stack.instances + marked.sources.instances)
        return Ready(marked, tuple(instances), choices)
