"""Chooses the prior of a study whose lesions are followed, from headers alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pipelines.contract import Declined, Need, NoPrior, Ready, Request, Waiting
from pipelines.imaging.study import Stack, Study
from pipelines.measuring.sites import why_other_site

InputsT = TypeVar("InputsT")
Select = Callable[[Request[Any]], Ready[InputsT] | Waiting | Declined]
"""A pipeline's choice of inputs in one study, with no regard to any prior."""


def select_with_prior(
    request: Request[Any], select: Select[InputsT]
) -> Ready[InputsT] | Waiting | Declined:
    """The answer of a `select` that, when asked for, compares with a prior if there is one."""
    answer = select(request)
    if not (isinstance(answer, Ready) and request.asked):
        return answer
    if request.prior is None:
        return replace(answer, wants_prior=True)
    before = prior_inputs(request, select)
    read = before.instances if isinstance(before, Ready) else ()
    return replace(answer, instances=(*answer.instances, *read))


def prior_inputs(request: Request[Any], select: Select[InputsT]) -> Ready[InputsT] | NoPrior | None:
    """What `select` chooses in the request's prior. None if the node has not looked for one."""
    chosen = request.select_prior(lambda earlier: _choose(request, earlier, select))
    return None if isinstance(chosen, Waiting) else chosen


def why_not_followed(request: Request[Any], earlier: Study, select: Select[Any]) -> str | None:
    """For `Pipeline.why_not_comparable`."""
    chosen = _choose(request, earlier, select)
    return chosen if isinstance(chosen, str) else None


def _choose(request: Request[Any], earlier: Study, select: Select[InputsT]) -> Ready[InputsT] | str:
    now, before = select(request), select(Request(earlier, request.settings))
    if isinstance(before, Waiting) and before.need is Need.MARK:
        return "no lesion is outlined or marked on it"
    if not isinstance(before, Ready):
        reason = before.reason.replace("The study has", "it has").rstrip(".")
        return reason[0].lower() + reason[1:]
    if not isinstance(now, Ready):
        return before
    study = request.study
    return why_other_site(study, _read(study, now), earlier, _read(earlier, before)) or before


def _read(study: Study, ready: Ready[Any]) -> list[Stack]:
    read = set(ready.instances)
    return [stack for stack in study.stacks if stack.frames[0].instance in read]
