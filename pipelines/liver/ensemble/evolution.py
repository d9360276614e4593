"""A genetic search, with one bit for each feature, for the set that best parts the classes."""

import math

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.compiled import kernel

_SHRINKAGE = 0.05
"""Texture features are all but collinear, and their covariance needs steadying."""
_COST = 0.005
_COST_BEYOND_LIMIT = 0.2


def class_statistics(rows: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """The pooled correlation within classes, and (features, classes) means in pooled SDs."""
    means = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
    within = rows - means[labels]
    scale = np.maximum(within.std(axis=0), 1e-3 * rows.std(axis=0))
    scale[scale < 1e-12] = 1
    within /= scale
    correlation = (1 - _SHRINKAGE) * (within.T @ within) / len(rows)
    np.fill_diagonal(correlation, 1)
    return correlation, np.ascontiguousarray(((means - means.mean(axis=0)) / scale).T)


@kernel
def fitness(
    bits: Flags,
    correlation: Floats,
    means: Floats,
    limit: int,
    chosen: Indices,
    work: Floats,
) -> float:
    """Scores how well a set of features parts the classes.

    The mean of log(1 + D²/4) over pairs of classes, where D is their Mahalanobis distance,
    less a cost for each feature. The logarithm stops an easy pair from drowning out a hard one.

    `chosen` (features) and `work` (features + classes, features) are scratch space.
    """
    count, classes = 0, means.shape[1]
    for feature in range(len(bits)):
        chosen[count] = feature
        count += bits[feature]
    if not count:
        return -np.inf
    # Cholesky's factor, with the class means as further rows, which whitens them on the way.
    for column in range(count):
        feature, pivot = chosen[column], 1.0
        for at in range(column):
            pivot -= work[column, at] * work[column, at]
        inverse = 1 / math.sqrt(pivot)
        for row in range(column + 1, count + classes):
            value = (
                correlation[feature, chosen[row]] if row < count else means[feature, row - count]
            )
            for at in range(column):
                value -= work[row, at] * work[column, at]
            work[row, column] = value * inverse
    product = 1.0
    for first in range(count, count + classes):
        for second in range(count, first):
            distance = 0.0
            for at in range(count):
                distance += (work[first, at] - work[second, at]) ** 2
            product *= 1 + distance / 4
    separation = math.log(product) / max(classes * (classes - 1) // 2, 1)
    return separation - _COST * count - _COST_BEYOND_LIMIT * max(count - limit, 0)


@kernel
def evolve(
    people: Flags,
    correlation: Floats,
    means: Floats,
    limit: int,
    generations: int,
    patience: int,
    crossover: float,
    mutation: float,
    seed: int,
) -> Flags:
    """The fittest descendant of `people`, by tournament, two-point crossover and elitism."""
    np.random.seed(seed)  # Numba has a generator of its own for each thread.
    size, features = people.shape
    chosen, work = np.empty(features, np.intp), np.empty((features + means.shape[1], features))
    scores, next_scores, children = np.empty(size), np.empty(size), np.empty_like(people)
    for one in range(size):
        scores[one] = fitness(people[one], correlation, means, limit, chosen, work)
    stalled = 0
    for _ in range(generations):
        best = scores.argmax()
        children[0], next_scores[0] = people[best], scores[best]
        for one in range(1, size):
            mother, father = _winner(scores), _winner(scores)
            if _breed(people[mother], people[father], children[one], crossover, mutation):
                next_scores[one] = fitness(children[one], correlation, means, limit, chosen, work)
            else:
                next_scores[one] = scores[mother]
        stalled = 0 if next_scores.max() > scores[best] + 1e-12 else stalled + 1
        people, children, scores, next_scores = children, people, next_scores, scores
        if stalled >= patience:
            break
    fittest: Flags = people[scores.argmax()].copy()
    return fittest


@kernel
def _chance() -> float:
    return np.random.random()


@kernel
def _winner(scores: Floats) -> int:
    first, second = int(_chance() * len(scores)), int(_chance() * len(scores))
    return first if scores[first] >= scores[second] else second


@kernel
def _breed(mother: Flags, father: Flags, child: Flags, crossover: float, mutation: float) -> bool:
    """Whether the child differs from its mother."""
    features, start, stop = len(child), 0, 0
    if _chance() < crossover:
        first, second = int(_chance() * (features + 1)), int(_chance() * (features + 1))
        start, stop = min(first, second), max(first, second)
    differs = False
    for at in range(features):
        child[at] = father[at] if start <= at < stop else mother[at]
        differs |= child[at] != mother[at]
    # The gaps between mutations are geometric, which spares a draw for every bit.
    place, log_unchanged = -1.0, math.log1p(-mutation)
    while mutation > 0:
        place += 1 + math.floor(math.log1p(-_chance()) / log_unchanged)
        if place >= features:
            break
        child[int(place)] ^= True
        differs = True
    return differs
