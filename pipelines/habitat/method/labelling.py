"""Naive Bayes for each voxel, then a Potts Markov random field by iterated conditional modes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.arrays import Flags, Indices, Values
from pipelines.compiled import kernel
from pipelines.habitat.habitats import NOVEL, OUTSIDE
from pipelines.habitat.model import NaiveBayes

HabitatMap = NDArray[np.uint8]

_MAX_SWEEPS = 100


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The neighbours that the Markov random field weighs."""

    steps: Indices
    """(neighbours, 3), in voxels."""
    weights: Values

    @classmethod
    def of(cls, spacing_mm: ArrayLike, blur_mm: ArrayLike) -> Neighbourhood:
        """Eight neighbours in the slice, and the two across it, which count less if farther.

        Noise is alike over `blur_mm`, the coarsest scan's voxel. On a finer grid, half of the
        weight therefore goes to the voxels that far away.
        """
        strides = np.maximum(np.rint(np.divide(blur_mm, spacing_mm)), 1).astype(np.int64)
        reach_mm = strides * np.asarray(spacing_mm)
        weights: dict[tuple[int, ...], float] = {}
        for row, column in set(product((-1, 0, 1), repeat=2)) - {(0, 0)}:
            for step in ((0, row, column), (0, row * strides[1], column * strides[2])):
                weights[step] = weights.get(step, 0) + 0.5
        for side in (-1, 1):
            weights[side * strides[0], 0, 0] = min(1.0, reach_mm[1:].mean() / reach_mm[0])
        steps = sorted(weights)
        return cls(np.array(steps), np.array([weights[step] for step in steps], np.float32))


def log_likelihoods(model: NaiveBayes, features: Values) -> Values:
    """Scores (features, voxels) as (classes, voxels). A feature that is NaN has no say."""
    scores = np.zeros((OUTSIDE, features.shape[1]), np.float32)
    features = np.require(features, np.float32, ["C", "W"])
    _score(features, model.means.astype(np.float32), model.sds.astype(np.float32), scores)
    return scores


def label_voxels(
    model: NaiveBayes,
    features: Values,
    inside: Flags,
    neighbours: Neighbourhood,
    *,
    weight: float,
) -> HabitatMap:
    """A habitat for each voxel of `inside`, from `features` in C order; `OUTSIDE` elsewhere."""
    margins = np.abs(neighbours.steps).max(axis=0)
    padded = np.pad(inside, [(margin, margin) for margin in margins])
    labels = np.full(padded.shape, OUTSIDE, np.uint8)
    offsets = neighbours.steps @ np.array(labels.strides)
    weights = neighbours.weights * np.float32(weight)
    scores = log_likelihoods(model, features)
    _iterate(scores, np.flatnonzero(padded), offsets, weights, labels.ravel())
    return np.ascontiguousarray(labels[tuple(slice(margin, -margin) for margin in margins)])


@kernel
def _score(features: Values, means: Values, sds: Values, scores: Values) -> None:
    for tissue in range(NOVEL):
        for feature in range(len(features)):
            mean, sd = means[tissue, feature], sds[tissue, feature]
            peak = np.float32(-np.log(sd * np.sqrt(2 * np.pi)))
            curve = np.float32(0.5) / (sd * sd)
            for voxel in range(features.shape[1]):
                value = features[feature, voxel]
                term = peak - curve * (value - mean) * (value - mean)
                scores[tissue, voxel] += term if value == value else np.float32(0)


@kernel
def _iterate(
    scores: Values, places: Indices, offsets: Indices, weights: Values, labels: HabitatMap
) -> None:
    """Each change raises the posterior, so sweeps end. Only its neighbours are looked at again."""
    for voxel in range(len(places)):
        best = NOVEL
        for label in range(NOVEL):
            if scores[label, voxel] > scores[best, voxel]:
                best = label
        labels[places[voxel]] = best
    stale = np.ones(len(labels), np.bool_)
    votes = np.empty(OUTSIDE + 1, np.float32)
    for _ in range(_MAX_SWEEPS):
        changed = False
        for voxel in range(len(places)):
            place = places[voxel]
            if not stale[np.uint64(place)]:
                continue
            stale[place] = False
            best = own = labels[place]
            rivals = 0
            for offset in offsets:
                rivals |= labels[np.uint64(place + offset)] ^ own
            if not rivals and scores[own, voxel] >= scores[:, voxel].max():
                continue
            for label in range(OUTSIDE):
                votes[label] = scores[label, voxel]
            for neighbour in range(len(offsets)):
                votes[labels[np.uint64(place + offsets[neighbour])]] += weights[neighbour]
            for label in range(OUTSIDE):
                if votes[label] > votes[best]:
                    best = label
            if best != own:
                labels[place], changed = best, True
                for offset in offsets:
                    stale[np.uint64(place + offset)] = True
        if not changed:
            return
