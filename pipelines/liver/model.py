"""A liver bundle as the service applies it, with NumPy alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from scipy.spatial.distance import cdist

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.learning import Bundle, load_bundle
from pipelines.liver.classes import CLASSES
from pipelines.liver.ensemble.committee import Committee, Scaling
from pipelines.texture import PlanarSettings

SHIPPED_PATH = Path(__file__).with_name("phantom_ensemble.bundle")

FAR = "Its features lie far from those of every region the model was trained on."
TOO_SMALL = "The region is too small for a third of the texture features."

_REACH = 2.0
"""How many times further than an unusual training region a region may lie from its neighbour."""
_BEYOND_HU = 10


def preprocessing_of(texture: PlanarSettings) -> dict[str, Any]:
    """How the features are made, as a card states it."""
    return {"region": "largest slice less a 2 mm rim", **texture.model_dump(mode="json")}


def family_columns(texture: PlanarSettings) -> dict[str, list[int]]:
    """The columns of each feature family."""
    column = {name: at for at, name in enumerate(texture.names)}
    return {key: [column[name] for name in names] for key, names in texture.families.items()}


def is_too_small(values: Floats) -> bool:
    """Whether a region lacks over a third of its features."""
    return bool(np.isnan(values).mean() > 1 / 3)


@cache
def shipped_model() -> Bundle:
    """The shipped ensemble, which was fitted on phantoms."""
    return load_bundle(SHIPPED_PATH)


@dataclass(frozen=True)
class EnsemblePrediction:
    """The ensemble's answer for one region."""

    name: str
    probabilities: dict[str, float]
    votes: dict[str, str]
    """Each member's class."""


@dataclass(frozen=True, eq=False)
class LiverModel:
    """A voting ensemble, with the training examples that bound its scope."""

    texture: PlanarSettings
    classes: tuple[str, ...]
    committee: Committee
    examples: Floats
    """The training regions' features."""
    reaches: Floats
    """For each feature family, how far from the nearest example is too far."""

    @classmethod
    def of(cls, bundle: Bundle) -> LiverModel:
        given = {k: v for k, v in bundle.card.preprocessing.items() if k != "region"}
        try:
            model = cls(
                PlanarSettings.model_validate(given),
                tuple(sorted(bundle.card.class_counts, key=CLASSES.index)),
                Committee.of(bundle.array),
                bundle.array("examples"),
                bundle.array("reaches"),
            )
            model.why_no_class(model.committee.scaling.centre)
            model.verdict(model.committee.scaling.centre)
        except (ValidationError, LookupError, ValueError, TypeError):
            raise InputError(f"{bundle.card.name} is not a sound liver ensemble") from None
        return model

    def why_no_class(self, values: Floats) -> str | None:
        if is_too_small(values):
            return TOO_SMALL
        scaling, families = Scaling.of(self.examples), family_columns(self.texture).values()
        examples = scaling(self.examples) * ~np.isnan(values)
        gaps = _gaps(scaling(values[None]), examples, families).min(axis=-1)
        # The first feature is the mean, whose spread among cysts and liver hides a fatty lesion.
        beyond_hu = max(
            self.examples[:, 0].min() - values[0], values[0] - self.examples[:, 0].max()
        )
        return FAR if (gaps[:, 0] > self.reaches).any() or beyond_hu > _BEYOND_HU else None

    def verdict(self, values: Floats) -> EnsemblePrediction:
        probabilities = self.committee.probabilities(values[None])[0]
        votes = self.committee.opinions(values[None])[:, 0].argmax(axis=1)
        return EnsemblePrediction(
            self.classes[probabilities.argmax()],
            dict(zip(self.classes, probabilities.tolist(), strict=True)),
            {s.name: self.classes[v] for s, v in zip(self.committee.seats, votes, strict=True)},
        )


def model_arrays(
    committee: Committee,
    values: Floats,
    patients: NDArray[np.intp],
    families: Mapping[str, Sequence[int]],
) -> dict[str, NDArray[Any]]:
    """The arrays of a bundle: the ensemble, its examples and how far they reach."""
    examples = Scaling.of(values)(values)
    nearest = np.concatenate(
        [
            _gaps(examples[patients == one], examples[patients != one], families.values()).min(-1)
            for one in np.unique(patients)
        ],
        axis=1,
    )
    reaches = _REACH * np.quantile(nearest, 0.99, axis=1)
    return committee.arrays() | {"examples": values, "reaches": reaches}


def _gaps(rows: Floats, others: Floats, families: Iterable[Sequence[int]]) -> Floats:
    """(families, rows, others)"""
    return np.array([cdist(rows[:, part], others[:, part]) for part in families])
