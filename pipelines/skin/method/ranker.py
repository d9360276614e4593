"""A fitted table model and a score's scale, as plain arrays. `fitting` makes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from pipelines.arrays import Floats
from pipelines.learning.bart.forest import Forest
from pipelines.skin.method.features import Columns

Arrays = dict[str, NDArray[Any]]
Lookup = Callable[[str], NDArray[Any]]

SENSITIVITIES = (0.8, 0.9)
MAX_DEVIATIONS = 4
_SUREST_VOTE = 1e-3
_BLOCK_ROWS = 2048


@dataclass(frozen=True, kw_only=True, eq=False)
class Standardiser:
    """Centres, scales and bounds the named features."""

    names: NDArray[Any]
    centre: Floats
    """The median, which also stands in for a missing value."""
    spread: Floats

    def deviations(self, columns: Columns) -> Floats:
        values = np.column_stack([columns[name] for name in self.names])
        return np.nan_to_num((values - self.centre) / self.spread)

    def __call__(self, columns: Columns) -> Floats:
        # Rounded as scikit-learn's trees round their input.
        bounded = self.deviations(columns).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return bounded.astype(np.float32).astype(float)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranker:
    """The weighted sum of up to four logits: boosted trees, a vote of trees, a kernel, a line."""

    standardise: Standardiser
    boosted: Forest
    voting: Forest | None
    vote_weight: float
    landmarks: Floats
    landmark_weights: Floats
    gamma: float
    slopes: Floats

    def logits(self, columns: Columns) -> Floats:
        points = self.standardise(columns)
        blocks = np.array_split(points, 1 + len(points) // _BLOCK_ROWS)
        return np.concatenate([self._logits(block) for block in blocks])

    def _logits(self, points: Floats) -> Floats:
        apart = (points**2).sum(axis=1)[:, None] + (self.landmarks**2).sum(axis=1)
        likeness = np.exp(-self.gamma * (apart - 2 * points @ self.landmarks.T))
        total = self.boosted.latent(points)[:, 0] + likeness @ self.landmark_weights
        if self.voting:
            vote = self.voting.latent(points)[:, 0].clip(_SUREST_VOTE, 1 - _SUREST_VOTE)
            total += self.vote_weight * logit(vote)
        return np.asarray(total + points @ self.slopes)

    def arrays(self) -> Arrays:
        arrays = {
            field.name: getattr(self.standardise, field.name) for field in fields(Standardiser)
        }
        for name, forest in (("boosted", self.boosted), ("voting", self.voting)):
            if forest:
                arrays[f"{name}_feature"] = forest.feature.astype(np.int16)
                arrays[f"{name}_value"] = forest.value
                arrays[f"{name}_trees"] = np.array([forest.trees, forest.offset])
        return arrays | {
            "constants": np.array([self.vote_weight, self.gamma]),
            "landmarks": self.landmarks.astype(np.float32),
            "landmark_weights": self.landmark_weights,
            "slopes": self.slopes,
        }

    @classmethod
    def load(cls, array: Lookup) -> Ranker:
        def forest(name: str) -> Forest:
            trees, offset = array(f"{name}_trees")
            return Forest(array(f"{name}_feature"), array(f"{name}_value"), 1, int(trees), offset)

        vote_weight, gamma = array("constants")
        return cls(
            standardise=Standardiser(**{f.name: array(f.name) for f in fields(Standardiser)}),
            boosted=forest("boosted"),
            voting=forest("voting") if vote_weight else None,
            vote_weight=vote_weight,
            landmarks=array("landmarks").astype(float),
            landmark_weights=array("landmark_weights"),
            gamma=gamma,
            slopes=array("slopes"),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoreScale:
    """Turns a logit into a rank among stored benign lesions, never among the batch."""

    knots: Floats
    """Rising logits of held-out benign lesions."""
    ranks: Floats
    """The logit of the share of them below each knot."""
    threshold_logits: Floats
    """Reached by each of `SENSITIVITIES` of the held-out cancers."""
    calibration: Floats
    """The slope and intercept that give a probability's logit; empty if there is none."""

    def scores(self, logits: Floats) -> Floats:
        """From 0 to 1. It keeps rising past the last knot, so that no two cancers tie."""
        beyond = logits - logits.clip(self.knots[0], self.knots[-1])
        slope = np.ptp(self.ranks) / np.ptp(self.knots)
        return np.asarray(expit(np.interp(logits, self.knots, self.ranks) + slope * beyond))

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def load(cls, array: Lookup) -> ScoreScale:
        return cls(**{field.name: array(field.name) for field in fields(cls)})
