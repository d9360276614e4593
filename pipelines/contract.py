"""What the node asks of a pipeline: `select` from headers, then `run` to `Findings`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from pipelines.answers import Declined, Need, Ready, Waiting
from pipelines.errors import InputError
from pipelines.findings import Findings

if TYPE_CHECKING:
    from pipelines.arrays import Floats
    from pipelines.imaging.grid import Mask, Volume
    from pipelines.imaging.study import Choice, Study
    from pipelines.learning.bundle import Bundle
    from pipelines.learning.trainer import Trainer

__all__ = [
    "Declined",
    "Findings",
    "Need",
    "NoPrior",
    "Pipeline",
    "PipelineSettings",
    "Prior",
    "Ready",
    "Request",
    "Waiting",
    "with_fitting_model",
]


class PipelineSettings(BaseModel):
    """A pipeline's table in the configuration, `[pipelines.<name>]`. Every field has a default."""

    model_config = ConfigDict(frozen=True, extra="forbid")


SettingsT = TypeVar("SettingsT", bound=PipelineSettings)
InputsT = TypeVar("InputsT")


@dataclass(frozen=True)
class Prior:
    """The same patient's earlier study, with its `findings.json` entry if it was analysed."""

    study: Study
    findings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class NoPrior:
    """A search that found no prior. `failed` tells "could not look" from "none exists"."""

    reason: str
    failed: bool = False

    @property
    def summary(self) -> str:
        if self.failed:
            return "The search for a prior study failed, so one may exist."
        return "There is no prior study to compare with."


@dataclass(frozen=True)
class Request(Generic[SettingsT]):
    """One study to analyse, with all that the node knows about the job."""

    study: Study
    settings: SettingsT
    asked: bool = True
    """Without an ask, viewer marks do not count and only measurements are reported."""
    model: Bundle | None = None
    """In `select`, the site's active bundle. In `run`, the one to apply, if any may be."""
    prior: Prior | NoPrior | None = None
    """None until the node has looked, which it does on `Waiting(Need.PRIOR)`."""
    barred_model: Bundle | None = None
    """In `run`, the site's active bundle if it is a phantom model and this is a patient."""

    @property
    def prior_study(self) -> Study | None:
        return self.prior.study if isinstance(self.prior, Prior) else None

    @property
    def is_phantom(self) -> bool:
        """Whether the study is a phantom's, and so is any prior."""
        return all(study.is_phantom for study in (self.study, self.prior_study) if study)

    def select_prior(
        self, choose: Callable[[Study], InputsT | str], choices: tuple[Choice, ...] = ()
    ) -> InputsT | NoPrior | Waiting:
        """Wait until the node has looked for a prior, then choose the inputs in what it found.

        `choose` gives them, or says why that study is not comparable.
        """
        if self.prior is None:
            return Waiting(Need.PRIOR, "Looking for a prior study", choices=choices)
        chosen = choose(self.prior.study) if isinstance(self.prior, Prior) else self.prior
        if isinstance(chosen, str):
            return NoPrior(f"The earlier study is not comparable: {chosen}.")
        return chosen

    def without_series(self, modality: str, reason: str, advice: str = "") -> Waiting | Declined:
        """Waits for the series if someone asked and the study could still get one of `modality`."""
        stacks = self.study.stacks
        if self.asked and (not stacks or any(stack.modality == modality for stack in stacks)):
            return Waiting(Need.SERIES, reason, advice)
        return Declined(reason, advice)


class Pipeline(ABC, Generic[SettingsT, InputsT]):
    """One analysis, registered under the `coread.pipelines` entry point.

    The router imports every pipeline's module and calls `select` often, so the module imports
    Numba, SimpleITK, scikit-learn and the like only inside `run`, `warm` and `trainer`.
    Reasons never hold a patient's name or id. An `InputError` from either step declines the job.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """A few words for a radiologist, such as "Liver CT". It must not read as a diagnosis."""
    version: ClassVar[str]
    """Changes whenever the same input would give other findings."""
    settings_type: type[SettingsT]
    measures_unasked: ClassVar[frozenset[str]] = frozenset()
    """Modalities whose outlined studies the default rules offer to it without an ask."""
    answers_unmarked: ClassVar[bool] = False
    """Whether an ask gets a result with no mark. The node then goes on looking for one."""
    outcomes: ClassVar[Mapping[str, str]] = {}
    """Each way to write what a case turned out to be, and its class as a model's card names it."""

    @abstractmethod
    def select(self, request: Request[SettingsT]) -> Ready[InputsT] | Waiting | Declined:
        """Choose the inputs from headers alone."""

    @abstractmethod
    def run(self, request: Request[SettingsT], inputs: InputsT) -> Findings:
        """Analyse what `select` chose."""

    @abstractmethod
    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        """Write one synthetic patient's DICOM files, ready to analyse, and return the truth.

        The truth is JSON. Its `label` and `site`, if any, become columns of the cohort's sheet.
        """

    def why_not_comparable(self, request: Request[SettingsT], earlier: Study) -> str | None:
        """Why `earlier`, the same patient's, cannot be the prior; None if it can."""
        return f"{self.title} does not compare studies"

    def outline_caliper(self, ends_mm: Floats, volume: Volume) -> Mask | None:
        """What `run` grows from a caliper, for the monitor to show; None for the usual growing."""
        return None

    def shipped_model(self) -> Bundle | None:
        """The bundle used when the site has activated none."""
        return None

    def trainer(self, settings: SettingsT) -> Trainer[Any]:
        """What `train`, `evaluate` and `score` call."""
        raise InputError(f"The {self.name} pipeline has no model to train")

    def warm(self) -> None:
        """Import and compile what `run` needs, so that a worker's first job is not slow."""


def with_fitting_model(pipeline: Pipeline[Any, Any], request: Request[Any]) -> Request[Any]:
    """The request as `run` gets it: with the site's model or else the shipped one.

    A phantom model scores only phantoms, so for a patient it is passed over.
    """

    def fitting(bundle: Bundle | None) -> Bundle | None:
        return bundle if bundle and bundle.may_score(is_phantom=request.is_phantom) else None

    if fitting(request.model):
        return request
    return replace(request, model=fitting(pipeline.shipped_model()), barred_model=request.model)
