"""A model's card: what it was made from, how well it did, and what it expects."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from pipelines.findings import Provenance

if TYPE_CHECKING:
    from pipelines.learning.metrics import Estimate

_IDS_PER_FALSE_MATCH = 10_000


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Performance(_Part):
    """One figure from cases that the model, or its like in a fold, had not seen."""

    metric: str
    """As a reader knows it: "AUC", "balanced accuracy"."""
    value: float
    interval: tuple[float, float] | None = None
    """The 95% interval."""
    chance: float | None = None
    """What guessing scores."""
    scheme: str = ""
    """How the cases were held out: "10-fold cross-validation by patient"."""

    @classmethod
    def of(cls, metric: str, figure: Estimate, *, chance: float | None, scheme: str) -> Performance:
        return cls(
            metric=metric,
            value=figure.value,
            interval=figure.interval,
            chance=chance,
            scheme=scheme,
        )

    @property
    def beats_chance(self) -> bool:
        lowest = self.interval[0] if self.interval else self.value
        return self.chance is not None and lowest > self.chance

    def __str__(self) -> str:
        ends = " (95% CI {:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return f"{self.metric} {self.value:.2f}{ends}"


class CitedSource(_Part):
    """Where a value or data in a model came from."""

    what: str
    """The value or data taken from it."""
    citation: str


class Spread(_Part):
    """One feature among the training cases, to compare later cases with."""

    mean: float
    sd: float
    deciles: tuple[float, ...]
    """The 10th to the 90th percentile."""


def summarise_features(names: Sequence[str], values: ArrayLike) -> dict[str, Spread]:
    """`Card.reference` from a (cases, features) matrix. Missing values are left out."""
    summary = {}
    for name, column in zip(names, np.asarray(values, dtype=float).T, strict=True):
        if len(known := column[np.isfinite(column)]):
            deciles = tuple(np.quantile(known, np.arange(1, 10) / 10).tolist())
            summary[name] = Spread(mean=known.mean(), sd=known.std(), deciles=deciles)
    return summary


class TrainingPatients(_Part):
    """Answers `patient_id in card.training_patients` without holding an id.

    The salted hashes are cut short, so that one id in 10,000 matches by chance and trying every
    possible id turns up strangers among the patients.
    """

    salt: str = ""
    modulus: int = Field(1, ge=1)
    hashes: tuple[int, ...] = ()

    @classmethod
    def of(cls, patient_ids: Iterable[str]) -> TrainingPatients:
        ids = sorted({patient.strip() for patient in patient_ids} - {""})
        # Salted by the whole cohort, so the same training run gives the same bundle.
        salt = hashlib.sha256("\0".join(ids).encode()).hexdigest()[:32]
        empty = cls(salt=salt, modulus=max(len(ids), 1) * _IDS_PER_FALSE_MATCH)
        return empty.model_copy(update={"hashes": tuple(sorted(set(map(empty._hash, ids))))})

    def __contains__(self, patient_id: str) -> bool:
        return self._hash(patient_id.strip()) in self.hashes

    def _hash(self, patient_id: str) -> int:
        digest = hashlib.sha256(f"{self.salt}\0{patient_id}".encode()).digest()
        return int.from_bytes(digest) % self.modulus


class Card(_Part):
    """What a model was made from, how well it did, and what it expects."""

    pipeline: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,31}$")
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    version: str = Field(
        default_factory=lambda: f"{datetime.now(UTC):%Y.%m.%d}",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,31}$",
    )
    provenance: Provenance
    method: str = ""
    """The kind of model: "Probit BART on 1132 radiomic features"."""
    data: str = ""
    """What it was fitted on."""
    terms: str = ""
    """The data's licence and credit."""
    cases: int = Field(0, ge=0)
    patients: int = Field(0, ge=0)
    class_counts: dict[str, int] = {}
    prevalence: float | None = None
    """The share of the positive class, where there are two."""
    performance: tuple[Performance, ...] = ()
    """The first is the headline: results quote it and activation tests it against chance."""
    preprocessing: dict[str, JsonValue] = {}
    """Must equal `Trainer.preprocessing()` for the model to be activated."""
    parameters: dict[str, JsonValue] = {}
    """Whatever else the pipeline needs to apply the model, such as thresholds."""
    sources: tuple[CitedSource, ...] = ()
    limits: tuple[str, ...] = ()
    reference: dict[str, Spread] = {}
    """Keyed as in a region's `measurements`, or in its `details["features"]`."""
    training_patients: TrainingPatients = TrainingPatients()
    basis: str = ""
    """What the model rests on, for a radiologist, where the standard sentence will not do."""

    def sentence(self) -> str:
        if self.provenance is Provenance.PHANTOM:
            return (
                f"Fitted on {self.cases} cases that include synthetic phantoms. It shows that the "
                "software works, not that the method does, and it never scores a patient."
            )
        if self.basis:
            return self.basis
        if self.provenance is Provenance.RULE:
            return "Fixed thresholds, each with its source on the model card; not fitted to cases."
        whose = "public" if self.provenance is Provenance.PUBLIC_DATA else "locally collected"
        counts = ", ".join(f"{count} {name}" for name, count in self.class_counts.items())
        fitted = f"Fitted on {self.cases} {whose} cases" + (f" ({counts})" if counts else "")
        return f"{fitted}; held-out {self.performance[0]}." if self.performance else f"{fitted}."
