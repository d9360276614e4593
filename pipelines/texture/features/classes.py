"""The features of one image's values within a region, class by class."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.texture.features import glcm
from pipelines.texture.features.discretisation import Levels, PaddedRegion, offsets_at
from pipelines.texture.features.first_order import first_order_features
from pipelines.texture.features.glrlm_glszm_gldm import (
    dependence_matrix,
    size_features,
    size_matrices,
)
from pipelines.texture.features.ngtdm import ngtdm_features
from pipelines.texture.names import COOCCURRENCE, GLRLM_GLSZM_GLDM
from pipelines.texture.settings import ImageSettings, Norm

_NO_TEXTURE = "no two voxels of the region are neighbours, so it has no texture"
_ORDERS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}


def intensity_features(
    region: PaddedRegion,
    values: NDArray[Any],
    spacing_mm: tuple[float, ...],
    settings: ImageSettings,
    classes: Mapping[str, Collection[str]],
) -> dict[str, dict[str, float]]:
    """At least the features that `classes` names, but for shape, by class and name.

    `region` must reach the settings' distances, and have their flat axis.
    """
    precise = values.astype(float, copy=False)
    if settings.bin_count:
        levels = Levels.divided(region, values, settings.bin_count)
    else:
        levels = Levels.binned(region, precise, settings.bin_width)
    offsets = offsets_at(settings.distances, settings.flat_axis)
    found = {}
    if "firstorder" in classes:
        voxel_mm3, shift = math.prod(spacing_mm), settings.voxel_array_shift
        found["firstorder"] = first_order_features(
            precise, levels.counts, voxel_mm3=voxel_mm3, shift=shift
        )
    if "glcm" in classes:
        with_mcc = "MCC" in classes["glcm"]
        found["glcm"] = _glcm(levels, offsets, spacing_mm, settings.weighting_norm, with_mcc)
    if not classes.keys().isdisjoint(GLRLM_GLSZM_GLDM):
        matrices = size_matrices(levels)
        if "glrlm" in classes:
            found["glrlm"] = _glrlm(levels, matrices.runs, spacing_mm, settings.weighting_norm)
        dependence = matrices.dependence
        if "gldm" in classes and (settings.gldm_a or settings.distances != (1,)):
            dependence = dependence_matrix(levels, offsets, settings.gldm_a)
        found["glszm"] = size_features(
            "glszm", matrices.zones[None], levels.greys, matrices.zone_sizes
        )
        found["gldm"] = size_features("gldm", dependence[None], levels.greys)
    if "ngtdm" in classes:
        found["ngtdm"] = ngtdm_features(levels, offsets)
    return found


def _glcm(
    levels: Levels,
    offsets: NDArray[np.int64],
    spacing_mm: tuple[float, ...],
    norm: Norm | None,
    with_mcc: bool,
) -> dict[str, float]:
    """The mean over the offsets that have pairs, or with a `norm` those of the merged matrix."""
    if norm:
        weights = np.exp(-(_lengths(offsets, spacing_mm, norm) ** 2))
        merged = glcm.merged_matrix(levels, offsets, weights)
        table = glcm.matrix_features(merged, levels.greys)[None]
    else:
        table = glcm.cooccurrence_features(levels, offsets)
    has_pairs = ~np.isnan(table[:, 0])
    if not (count := np.count_nonzero(has_pairs)):
        raise InputError(_NO_TEXTURE)
    features = dict(zip(COOCCURRENCE, (table[has_pairs].sum(axis=0) / count).tolist(), strict=True))
    features["SumAverage"] = 2 * features["JointAverage"]
    if with_mcc and norm:
        features["MCC"] = glcm.maximal_correlation(merged)
    elif with_mcc:
        matrices = (glcm.cooccurrence_matrix(levels, offset) for offset in offsets[has_pairs])
        features["MCC"] = sum(map(glcm.maximal_correlation, matrices)) / int(count)
    return features


def _glrlm(
    levels: Levels, runs: NDArray[Any], spacing_mm: tuple[float, ...], norm: Norm | None
) -> dict[str, float]:
    if not len(runs):
        raise InputError(_NO_TEXTURE)
    if norm:
        weights = _lengths(levels.region.directions, spacing_mm, norm)
        runs = (runs * weights[:, None, None]).sum(axis=0, keepdims=True)
    return size_features("glrlm", runs, levels.greys)


def _lengths(offsets: NDArray[np.int64], spacing_mm: tuple[float, ...], norm: Norm) -> Floats:
    if norm == "no_weighting":
        return np.ones(len(offsets))
    return np.asarray(np.linalg.norm(offsets * spacing_mm, _ORDERS[norm], axis=1))
