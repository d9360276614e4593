"""A trained BART model as the service applies it: one lesion at a time, from plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, ValidationError

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.learning import Bundle
from pipelines.learning.bart.forest import Forest
from pipelines.learning.combat import Combat
from pipelines.tables import normal_word
from pipelines.texture import names as texture

if TYPE_CHECKING:
    from pipelines.imaging.study import Acquisition

PREPROCESSING: dict[str, Any] = {
    "image": "T1 without fat suppression or contrast",
    "bias_correction": "N4",
    **texture.PREPROCESSING,
}

FAR = "The lesion's features lie far from those of every lesion the model was trained on."

_FARTHEST_SDS = 10
_DISTANCE_MARGIN = 1.5


class Parameters(BaseModel):
    """The card's `parameters`."""

    threshold: float
    trees: int
    k: float
    burn_in: int
    draws: int
    sampler: str
    harmonised: bool
    sites: list[str]
    scanners: dict[str, str]
    """The site of each `scanner_of` that training saw at only one."""
    distance_limit: float
    classifies_grown_outlines: bool


@dataclass(frozen=True)
class Prediction:
    """The model's answer for one lesion."""

    probability: float
    interval: tuple[float, float]
    """The central 95% of the posterior draws."""
    is_alt: bool
    is_far: bool
    """Whether the features are unlike those of the training cases."""


@dataclass(frozen=True, eq=False)
class RadiomicModel:
    """A BART forest with the harmonisation that its features need."""

    names: tuple[str, ...]
    parameters: Parameters
    combat: Combat
    forest: Forest
    deciles: Floats
    """(9, features) of the harmonised training cases."""

    @classmethod
    def of(cls, bundle: Bundle) -> RadiomicModel:
        try:
            given = Parameters.model_validate(bundle.card.parameters)
        except ValidationError:
            raise InputError(f"{bundle.card.name} is not a model from coread train alt") from None
        array = bundle.array
        return cls(
            tuple(array("names").tolist()),
            given,
            Combat(array("mean"), array("sd"), tuple(given.sites), array("shift"), array("spread")),
            Forest(
                array("feature"), array("value"), given.draws, given.trees, float(array("offset"))
            ),
            array("deciles"),
        )

    def arrays(self) -> dict[str, Any]:
        return {
            "names": np.array(self.names),
            **{key: getattr(self.combat, key) for key in ("mean", "sd", "shift", "spread")},
            **{
                key: np.asarray(getattr(self.forest, key)) for key in ("feature", "value", "offset")
            },
            "deciles": self.deciles,
        }

    def site_named(self, name: str) -> str | None:
        word = normal_word(name)
        return next((site for site in self.combat.sites if normal_word(site) == word), None)

    def site_of(self, acquisition: Acquisition) -> str | None:
        """By the scanner, else by the institution's name. None for one that training never saw."""
        scanners = self.parameters.scanners
        # Pseudonymised training studies keep their scanner but may have lost their institution.
        keys = scanner_of(acquisition), scanner_of(acquisition, institution=False)
        known = next((scanners[key] for key in keys if key in scanners), acquisition.institution)
        return self.site_named(known)

    def harmonised(self, values: Floats, site: str | None) -> Floats:
        return self.combat.apply(values[None], [site or ""]).ravel()

    def draws(self, harmonised: Floats) -> Floats:
        """(rows, draws) of the probability of ALT."""
        from scipy.special import ndtr

        return np.asarray(ndtr(self.forest.latent(harmonised)))

    def predict(self, harmonised: Floats) -> Prediction:
        draws = self.draws(harmonised[None])[0]
        probability, (low, high) = float(draws.mean()), np.quantile(draws, [0.025, 0.975]).tolist()
        is_far = bool(distances(harmonised[None], self.deciles)[0] > self.parameters.distance_limit)
        return Prediction(
            probability, (low, high), probability >= self.parameters.threshold, is_far
        )


def scanner_of(acquisition: Acquisition, *, institution: bool = True) -> str:
    """The key by which a scanner is matched to a training site."""
    parts = (
        acquisition.institution * institution,
        acquisition.manufacturer,
        acquisition.model,
        f"{acquisition.field_strength_t:.1f} T" if acquisition.field_strength_t else "",
    )
    return " / ".join(part.strip().casefold() for part in parts)


def distances(values: Floats, deciles: Floats) -> Floats:
    """Each row's mean distance from the median, in robust SDs, capped so no one feature rules."""
    sd = (deciles[-1] - deciles[0]) / 2.563
    if not (varies := sd > 0).any():
        return np.zeros(len(values))
    deviations = np.abs(values - deciles[4])[:, varies] / sd[varies]
    return np.asarray(np.minimum(deviations, _FARTHEST_SDS).mean(axis=1))


def distance_limit(values: Floats, deciles: Floats) -> float:
    """The distance beyond which a lesion is unlike all but the oddest training cases."""
    return _DISTANCE_MARGIN * float(np.quantile(distances(values, deciles), 0.975))
