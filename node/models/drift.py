"""Whether recent cases still look like the ones that a model was trained on.

Each value is ranked among the training deciles, so nothing is assumed about its distribution. With
no drift the mean rank is 50%, and a fifth of the values lie outside the 10th to 90th percentiles.

A feature has shifted when either figure is off by both 15 points and 3 standard errors. On 100
simulated sites with 30 skewed, correlated features, 80 training cases and 50 recent ones, that
alerted at none with no drift, at 67 with every feature doubled, and at all with every feature
quadrupled or cubed (the generator in `tests/monitor/test_models.py`, seeds 1000 to 1099).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from node.wording import subjects
from pipelines.learning.card import Card

RECENT_CASES = 100
MIN_CASES = 20
SHIFTED_SHARE_FOR_ALERT = 0.2
_LEAST_SHIFT = 0.15
_STANDARD_ERRORS = 3
_RANK_SD, _OUTSIDE, _OUTSIDE_SD = 12**-0.5, 0.2, 0.4
_SHOWN = 12


def feature_values(card: Card, findings: Mapping[str, Any]) -> NDArray[np.float64]:
    """Give a case's features as (regions, the card's features), NaN where a region lacks one."""
    regions = [
        region["measurements"] | (region["details"].get("features") or {})
        for region in findings["regions"]
    ]
    rows = [[region.get(name) for name in card.reference] for region in regions]
    return np.array(rows, dtype=float).reshape(len(rows), len(card.reference))


def assess(card: Card, cases: Sequence[NDArray[np.float64]]) -> dict[str, Any]:
    """Report which features have shifted from the training data, with an alert if many have.

    `cases` has the `feature_values` of one study for each patient.
    """
    cases = [values for values in cases if np.isfinite(values).any()]
    report = {"cases": len(cases), "fewest": MIN_CASES, "compared": 0, "shifted": 0}
    if not cases:
        return report | {"features": [], "alert": ""}
    deciles = np.array([spread.deciles for spread in card.reference.values()])
    seen, ranks, outside = np.sum([_placed(values, deciles) for values in cases], axis=0)
    ranks, outside = ranks / np.maximum(seen, 1), outside / np.maximum(seen, 1)
    error = _STANDARD_ERRORS * np.sqrt(1 / np.maximum(seen, 1) + 1 / (card.cases or np.inf))
    excess = np.maximum(
        np.abs(ranks - 0.5) / np.maximum(_LEAST_SHIFT, _RANK_SD * error),
        (outside - _OUTSIDE) / np.maximum(_LEAST_SHIFT, _OUTSIDE_SD * error),
    )
    shifted = (excess > 1) & (seen >= MIN_CASES)
    names, compared, count = list(card.reference), int((seen > 0).sum()), int(shifted.sum())
    alert = (
        f"{count:,} of {compared:,} features have shifted from the training data, over the last "
        f"{len(cases)} {subjects(card.provenance)}. Has a scanner or a protocol changed?"
    )
    return report | {
        "compared": compared,
        "shifted": count,
        "features": [
            {
                "name": names[at],
                "mean_rank": float(ranks[at]),
                "outside": float(outside[at]),
                "shifted": bool(shifted[at]),
            }
            for at in np.argsort(np.where(seen > 0, -excess, np.inf))[: min(_SHOWN, compared)]
        ],
        "alert": alert if count >= SHIFTED_SHARE_FOR_ALERT * compared else "",
    }


def _placed(values: NDArray[np.float64], deciles: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each feature: 1 if the case has it, its regions' mean rank, and their share outside."""
    known = np.isfinite(values)
    below = (deciles < values[..., None]).sum(axis=2)
    up_to = (deciles <= values[..., None]).sum(axis=2)
    ranks = ((below + up_to) / 2 + 0.5) / (deciles.shape[1] + 1)
    outside = (up_to == 0) | (below == deciles.shape[1])
    regions = np.maximum(known.sum(axis=0), 1)
    means = [(part * known).sum(axis=0) / regions for part in (ranks, outside)]
    return np.array([known.any(axis=0), *means], dtype=float)
