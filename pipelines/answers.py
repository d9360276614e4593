"""The three answers that a pipeline's `select` can give."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from pipelines.imaging.study import Choice, Instance

InputsT = TypeVar("InputsT")


class Need(StrEnum):
    """What a job can wait for."""

    MARK = "mark"
    SERIES = "series"
    IMAGES = "images"
    PRIOR = "prior"


@dataclass(frozen=True)
class Ready(Generic[InputsT]):
    """The study can be analysed, and these are the inputs for `run`."""

    inputs: InputsT
    instances: tuple[Instance, ...]
    """Every object that `run` reads, a prior's too. Their content keys the job."""
    choices: tuple[Choice, ...] = ()
    wants_prior: bool = False
    """The node looks once for an earlier study with outlines or marks, and selects again."""


@dataclass(frozen=True)
class Waiting:
    """The study lacks something that may still arrive, or that the node can fetch."""

    need: Need
    reason: str
    """Also shown as the reason for declining when the wait runs out."""
    advice: str = ""
    choices: tuple[Choice, ...] = ()


@dataclass(frozen=True)
class Declined:
    """The study cannot be analysed, and waiting would not help."""

    reason: str
    advice: str = ""
    """What the person who asked can do about it."""
    choices: tuple[Choice, ...] = ()


def awaits_prior(answer: object) -> bool:
    """Whether this answer asks the node to look for a prior study."""
    if isinstance(answer, Ready):
        return answer.wants_prior
    return isinstance(answer, Waiting) and answer.need is Need.PRIOR
