"""Naive Bayes and the Markov random field as a researcher would script them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.naive_bayes import GaussianNB

from pipelines.habitat.habitats import NOVEL, OUTSIDE
from pipelines.habitat.method.labelling import Neighbourhood
from pipelines.habitat.model import NaiveBayes

Array = NDArray[Any]


def log_likelihoods(model: NaiveBayes, features: Array) -> Array:
    """(voxels, classes); the last class is uniform."""
    bayes = GaussianNB()
    bayes.classes_, bayes.class_prior_ = np.arange(NOVEL), np.ones(NOVEL)
    bayes.theta_, bayes.var_ = model.means, model.sds**2
    return np.pad(bayes.predict_joint_log_proba(features.T), ((0, 0), (0, 1)))


def support(labels: Array, neighbours: Neighbourhood) -> Array:
    """(voxels, classes): the weight of each labelled voxel's neighbours in each class."""
    reach = np.abs(neighbours.steps).max(axis=0)
    stencil = np.zeros(2 * reach + 1, np.float32)
    stencil[tuple((neighbours.steps + reach).T)] = neighbours.weights
    inside = labels != OUTSIDE
    planes = ((labels == code).astype(np.float32) for code in range(OUTSIDE))
    return np.stack([ndimage.correlate(p, stencil, mode="constant")[inside] for p in planes], 1)
