"""Trains a small network by batch back-propagation, with momentum and an adaptive rate."""

import math

import numpy as np

from pipelines.arrays import Floats, Indices, Values
from pipelines.compiled import kernel


def train(
    rows: Floats,
    classes: Floats,
    *,
    hidden_units: int,
    epochs: int,
    decay: float,
    momentum: float,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Fits a perceptron with one hidden layer.

    The two layers that minimise cross-entropy plus `decay / 2` times the squared weights,
    both summed and then divided by the number of rows, as scikit-learn's `alpha` is.
    """
    inputs = np.ascontiguousarray(np.vstack([rows.T, np.ones(len(rows))]), np.float32)
    shapes = (hidden_units, len(inputs)), (classes.shape[1], hidden_units + 1)
    hidden, output = (
        random.standard_normal(shape, np.float32) / np.float32(shape[1] ** 0.5) for shape in shapes
    )
    _descend(inputs, classes.argmax(axis=1), hidden, output, epochs, decay / len(rows), momentum)
    return hidden.astype(float), output.astype(float)


@kernel
def _descend(
    inputs: Values,
    labels: Indices,
    hidden: Values,
    output: Values,
    epochs: int,
    decay: float,
    momentum: float,
) -> None:
    """Samples run along the last axis, so that every inner loop is long and vectorises."""
    units, samples = len(hidden), inputs.shape[1]
    activity = np.ones((units + 1, samples), np.float32)
    blame, errors = (
        np.empty((units, samples), np.float32),
        np.empty((len(output), samples), np.float32),
    )
    hidden_step, output_step = np.zeros_like(hidden), np.zeros_like(output)
    rate, last_loss, one = 0.2, np.inf, np.float32(1)
    for _ in range(epochs):
        _multiply(hidden, inputs, activity)
        for unit in range(units):
            for at in range(samples):
                activity[unit, at] /= one + abs(activity[unit, at])
        _multiply(output, activity, errors)
        loss = _to_errors(errors, labels) + decay / 2 * (_squares(hidden) + _squares(output))
        kept = momentum
        if loss > last_loss:
            rate, kept = 0.7 * rate, 0.0
        else:
            rate = min(1.05 * rate, 5.0)
        last_loss = loss
        _multiply(output.T[:units], errors, blame)
        for unit in range(units):
            for at in range(samples):
                slope = one - abs(activity[unit, at])
                blame[unit, at] *= slope * slope
        _update(output, output_step, errors, activity, rate, kept, decay)
        _update(hidden, hidden_step, blame, inputs, rate, kept, decay)


@kernel
def _multiply(weights: Values, sources: Values, targets: Values) -> None:
    for row in range(weights.shape[0]):
        for at in range(sources.shape[1]):
            targets[row, at] = 0
        for column in range(weights.shape[1]):
            weight = weights[row, column]
            for at in range(sources.shape[1]):
                targets[row, at] += weight * sources[column, at]


@kernel
def _to_errors(scores: Values, labels: Indices) -> float:
    """Turns scores into the gradient of the mean cross-entropy, which it returns."""
    classes, samples = scores.shape
    loss = 0.0
    for at in range(samples):
        top, total = scores[0, at], np.float32(0)
        for label in range(1, classes):
            top = max(top, scores[label, at])
        loss += top - scores[labels[at], at]
        for label in range(classes):
            scores[label, at] = np.exp(max(scores[label, at] - top, np.float32(-30)))
            total += scores[label, at]
        loss += math.log(total)
        for label in range(classes):
            scores[label, at] = (scores[label, at] / total - (label == labels[at])) / samples
    return float(loss / samples)


@kernel
def _squares(weights: Values) -> float:
    total = 0.0
    for row in range(weights.shape[0]):
        for column in range(weights.shape[1] - 1):
            total += weights[row, column] ** 2
    return total


@kernel
def _update(
    weights: Values,
    steps: Values,
    errors: Values,
    sources: Values,
    rate: float,
    momentum: float,
    decay: float,
) -> None:
    bias = weights.shape[1] - 1
    for row in range(weights.shape[0]):
        for column in range(bias + 1):
            gradient = np.float32(decay * weights[row, column] * (column < bias))
            for at in range(sources.shape[1]):
                gradient += errors[row, at] * sources[column, at]
            steps[row, column] = momentum * steps[row, column] - rate * gradient
            weights[row, column] += steps[row, column]
