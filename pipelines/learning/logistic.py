"""The logistic function and its inverse, without the cost of importing SciPy."""

import numpy as np

from pipelines.learning.bart.forest import Floats


def logit(shares: Floats) -> Floats:
    return np.asarray(np.log(shares / (1 - shares)))


def expit(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
