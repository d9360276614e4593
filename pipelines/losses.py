"""Tells, in any pipeline's answer, of the images that could not be used."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from pipelines.answers import Declined, Ready, Waiting, awaits_prior
from pipelines.imaging.study import Choice, Skipped, Study
from pipelines.wording import sentence

_MAX_CAUSES = 3

AnswerT = TypeVar("AnswerT", bound=Ready[Any] | Waiting | Declined)


def with_losses(answer: AnswerT, study: Study) -> AnswerT:
    """Add the images that could not be used to an answer's choices and reason.

    A pipeline sees only stacks, so it reports a series absent that arrived and is unusable.
    """
    told: Ready[Any] | Waiting | Declined = answer
    if awaits_prior(told) and not isinstance(told, Ready):
        return answer
    lost = (Choice(item.series_uid, "Images left out", False, item.reason) for item in _lost(study))
    told = replace(told, choices=(*told.choices, *lost))
    if not isinstance(told, Ready):
        told = replace(told, reason=with_causes(told.reason, study))
    return cast(AnswerT, told)


def with_causes(reason: str, study: Study) -> str:
    """Add to a reason why files of the study were left out.

    It counts no files, since a refusal is sent again whenever its words change.
    """
    ranked = sorted({(not item.is_loss, item.reason) for item in _lost(study)})
    causes = [cause for _, cause in ranked if cause not in reason][:_MAX_CAUSES]
    listed = " ".join(map(sentence, causes))
    return f"{sentence(reason)} Files were left out: {listed}" if causes else reason


def _lost(study: Study) -> list[Skipped]:
    """Where nothing is usable, even a localiser or a screenshot is the cause."""
    is_empty = not (study.stacks or study.photographs)
    return [item for item in study.skipped if item.is_loss or (is_empty and item.series_uid)]
