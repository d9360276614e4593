"""The first threshold by size, and what it found in held-out lesions."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import logit

from pipelines.arrays import Flags, Floats
from pipelines.skin.method.ranker import Arrays, Lookup, ScoreScale
from pipelines.skin.vocabulary import SMALLEST_MM

SMALL_MM = 6.0
BANDS = ("under 4 mm", "of 4 to 6 mm", "over 6 mm")


def in_bands(diameter_mm: Floats) -> Flags:
    """A row for each of `BANDS`."""
    middle = (diameter_mm >= 4) & (diameter_mm <= SMALL_MM)
    return np.array([diameter_mm < 4, middle, diameter_mm > SMALL_MM])


def smallness(diameter_mm: Floats) -> Floats:
    """From 0 at 6 mm, or for an unknown size, to 1 at 2.5 mm. Being tinier earns nothing more."""
    shrinkage = np.log(SMALL_MM / diameter_mm.clip(SMALLEST_MM, SMALL_MM))
    return np.asarray(np.nan_to_num(shrinkage) / np.log(SMALL_MM / SMALLEST_MM))


def shortfalls(scale: ScoreScale, logits: Floats) -> Floats:
    """How far under the 80% threshold each lies, in the score's logit, which all variants share."""
    ranks = logit(scale.scores(np.append(logits, scale.threshold_logits[0])))
    return np.asarray(ranks[-1] - ranks[:-1])


@dataclass(frozen=True, kw_only=True, eq=False)
class SizeRule:
    """Lowers a variant's first threshold for small lesions."""

    allowance: float
    """The shortfall that a lesion of 2.5 mm may have."""
    added_share: float
    """The share of benign lesions that only the allowance flags."""
    correlation: float
    """Between the flags of one patient's benign lesions."""
    cancers: Floats
    found: Floats
    """For each of `BANDS`, the held-out cancers and how many were flagged."""

    def flags(self, scale: ScoreScale, logits: Floats, diameter_mm: Floats) -> Flags:
        return shortfalls(scale, logits) <= self.allowance * smallness(diameter_mm)

    def arrays(self) -> Arrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def load(cls, array: Lookup) -> SizeRule:
        return cls(
            allowance=float(array("allowance")),
            added_share=float(array("added_share")),
            correlation=float(array("correlation")),
            cancers=array("cancers"),
            found=array("found"),
        )
