"""Matches lesions with the last capture's, though the patient stands differently.

Lesions whose neighbours lie alike in both captures are the first anchors. Each lesion's earlier
position is then predicted from the anchors near it, and the clear matches become the next anchors.
The scanner's names for places are not used, since it gives some the wrong side.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from pipelines.arrays import Flags, Floats, Indices
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.context import MIN_LESIONS
from pipelines.skin.method.features import known_medians

UNMATCHED = -1

_NEIGHBOURS = 8
_LOOK_SPREADS = np.array([0.12, 0.02, 0.012, 0.012])
_MOST_SEEDS = 800
_SEED_CANDIDATES = 24
_FARTHEST_MOVE_MM = 250
_ROUNDS = 5
_ODDS = 20
_GATE = 4.0
"""Standard errors of a predicted position."""
_SUREST_MM, _VAGUEST_MM = 2.0, 12.0
_LEAST_MATCHED = 0.4
_LEAST_GROWTH, _LEAST_GROWTH_MM = 1.25, 1.0
_FALSE_GROWN = 0.2
"""How many a capture may list by chance, whatever its number of lesions."""


@dataclass(frozen=True, eq=False)
class Changes:
    """What became of each lesion since the last capture. A doubtful one is none of these."""

    earlier_rows: Indices
    is_new: Flags
    is_grown: Flags
    vanished: int
    """How many of the last capture's lesions are absent from this one."""


def compare(now: Lesions, before: Lesions) -> Changes | None:
    """None if the two captures cannot be aligned, as when they are not of one body."""
    rows, old_rows = np.flatnonzero(now.is_comparable), np.flatnonzero(before.is_comparable)
    if min(len(rows), len(old_rows)) < MIN_LESIONS:
        return None
    new, old = now.take(rows), before.take(old_rows)
    looks, old_looks = _looks(new), _looks(old)
    here = new.positions_mm - np.median(new.positions_mm, axis=0)
    there = old.positions_mm - np.median(old.positions_mm, axis=0)
    # The patient may have faced the other way.
    here, matches = max(
        ((p, _seeds(p, there, looks, old_looks)) for p in (here, here * (-1, 1, -1))),
        key=lambda tried: int((tried[1] != UNMATCHED).sum()),
    )
    for _ in range(_ROUNDS):
        if (matches != UNMATCHED).sum() <= _NEIGHBOURS:
            return None
        matches, is_alone = _rematched(here, there, looks, old_looks, matches)
    matched = matches != UNMATCHED
    if matched.sum() < _LEAST_MATCHED * min(len(new), len(old)):
        return None

    back = np.full(len(old), UNMATCHED)
    back[matches[matched]] = np.flatnonzero(matched)
    is_gone = _rematched(there, here, old_looks, looks, back)[1] & (back == UNMATCHED)
    is_gone &= _is_listable(old, new)
    is_new = is_alone & _is_listable(new, old)

    count = len(now)
    changes = Changes(
        earlier_rows=np.full(count, UNMATCHED),
        is_new=np.isin(range(count), rows[is_new]),
        is_grown=np.zeros(count, bool),
        vanished=int(is_gone.sum()),
    )
    changes.earlier_rows[rows[matched]] = old_rows[matches[matched]]
    changes.is_grown[rows[matched]] = _grown(new.take(matched), old.take(matches[matched]))
    return changes


def _is_listable(lesions: Lesions, other: Lesions) -> Flags:
    """One near the smallest size that the other capture lists may only have crossed that limit."""
    return np.asarray(lesions.diameter_mm >= _LEAST_GROWTH * other.diameter_mm.min())


def _looks(lesions: Lesions) -> Floats:
    """Size, and contrasts that exposure does not change, against the capture's usual ones."""
    contrasts = (lesions.measure(f"delta{c}") / (lesions.measure("Lext") + 16) for c in "LAB")
    looks = np.column_stack([np.log(lesions.diameter_mm), *contrasts])
    return np.asarray(np.nan_to_num(looks - known_medians(looks)) / _LOOK_SPREADS)


def _unlikeness(differences: Floats) -> Floats:
    """Heavy-tailed, so that a lesion which has changed can still be matched."""
    return np.asarray(2 * np.log1p(differences**2 / 3).sum(axis=-1))


def _seeds(here: Floats, there: Floats, looks: Floats, old_looks: Floats) -> Indices:
    around = KDTree(here).query(here, _NEIGHBOURS + 1)[1][:, 1:]
    old_around = KDTree(there).query(there, min(len(there), _NEIGHBOURS + 5))[1][:, 1:]
    matches = np.full(len(here), UNMATCHED)
    for row in np.argsort(-looks[:, 0], kind="stable")[:_MOST_SEEDS]:
        near = np.flatnonzero(np.linalg.norm(there - here[row], axis=1) < _FARTHEST_MOVE_MM)
        unlike = _unlikeness(old_looks[near] - looks[row])
        if len(best := np.argsort(unlike, kind="stable")[:_SEED_CANDIDATES]) < 2:
            continue
        candidates = near[best]
        # Candidate, own neighbour, the candidate's neighbour.
        steps = (here[around[row]] - here[row])[None, :, None]
        old_steps = (there[old_around[candidates]] - there[candidates, None])[:, None]
        lengths = np.linalg.norm(steps, axis=3)
        stretch = (np.linalg.norm(old_steps, axis=3) - lengths) / (2 + 0.04 * lengths)
        turn = np.linalg.norm(old_steps - steps, axis=3) / (3 + 0.2 * lengths)
        others = _unlikeness(old_looks[old_around[candidates]][:, None] - looks[around[row], None])
        fits = (6 - (stretch**2 + turn**2) / 2 - others / 2).max(axis=2).clip(0)
        support = fits.sum(axis=1) - unlike[best] / 2
        second, first = np.sort(support)[-2:]
        if first > 12 and first - second > 5:
            matches[row] = candidates[support.argmax()]
    return matches


def _predicted(here: Floats, anchors: Indices, targets: Floats) -> tuple[Floats, Floats]:
    """Each earlier position and its standard error, from the nearest anchors but itself."""
    apart, near = KDTree(here[anchors]).query(here, _NEIGHBOURS + 1)
    nearness = (anchors[near] != np.arange(len(here))[:, None]) / (apart + 25) ** 2
    steps, moves = here[anchors[near]] - here[:, None], targets[near] - here[anchors[near]]
    design = np.concatenate([np.ones_like(apart)[..., None], steps / 100], axis=2)
    misses = np.linalg.norm(moves - np.median(moves, axis=1, keepdims=True), axis=2) / 3
    for _ in range(3):
        # Anchors on another limb, and wrong ones, lose their weight.
        weights = nearness / (1 + (misses / 5) ** 2) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        weighted = (design * weights[..., None]).transpose(0, 2, 1)
        fit = np.linalg.solve(weighted @ design + np.diag([0, 1, 1, 1]) / 200, weighted @ moves)
        misses = np.linalg.norm(moves - design @ fit, axis=2)
    scatter = (nearness * misses.clip(max=30) ** 2).sum(axis=1) / nearness.sum(axis=1) / 3
    reach_mm = (weights * apart).sum(axis=1)
    return here + fit[:, 0], np.sqrt(_SUREST_MM**2 + scatter + (0.04 * reach_mm) ** 2)


def _rematched(
    here: Floats, there: Floats, looks: Floats, old_looks: Floats, matches: Indices
) -> tuple[Indices, Flags]:
    """The clear matches, and the lesions where the last capture had none that could be them."""
    anchors = np.flatnonzero(matches != UNMATCHED)
    expected, error_mm = _predicted(here, anchors, there[matches[anchors]])
    apart, near = KDTree(there).query(expected, _NEIGHBOURS)
    errors = apart / error_mm[:, None]
    unlike = _unlikeness(old_looks[near] - looks[:, None])
    odds = np.exp(-(errors**2) / 2 - unlike) / error_mm[:, None] ** 3
    is_sure, is_clear = error_mm < _VAGUEST_MM, np.zeros(len(here), dtype=bool)
    for _ in range(2):
        claims = np.bincount(near.ravel(), odds.ravel(), len(there))
        best = np.arange(len(here)), odds.argmax(axis=1)
        rivals = odds.sum(axis=1) + claims[near[best]] - 2 * odds[best]
        # A lesion that looks different must be just where it is expected.
        is_near = (errors[best] < _GATE) & (apart[best] < np.where(unlike[best] < 6, 30, 12))
        is_clear = is_sure & is_near & (odds[best] > _ODDS * rivals)
        is_free = ~np.isin(near, near[best][is_clear])
        # Those that are clearly matched are no longer anyone's rivals.
        odds *= np.where(is_clear[:, None], near == near[best][:, None], is_free)
    is_alone = is_sure & ~is_clear & ~(is_free & (errors < 2 * _GATE)).any(axis=1)
    return np.where(is_clear, near[best], UNMATCHED), is_alone


def _grown(now: Lesions, before: Lesions) -> Flags:
    """Beyond what this pair's scatter gives among so many lesions, and in area too if known."""
    growth = np.log(now.diameter_mm / before.diameter_mm)
    usual = np.median(growth)
    scatter = 1.48 * np.median(np.abs(growth - usual))
    least = max(np.log(_LEAST_GROWTH), usual - ndtri(_FALSE_GROWN / len(growth)) * scatter)
    keeps_area = now.measure("areaMM2") < _LEAST_GROWTH * before.measure("areaMM2")
    is_longer = now.diameter_mm - before.diameter_mm >= _LEAST_GROWTH_MM
    return np.asarray((growth >= least) & is_longer & ~keeps_area)
