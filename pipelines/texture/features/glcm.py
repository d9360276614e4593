"""The grey level co-occurrence matrix (GLCM) and its features."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.arrays import Floats
from pipelines.compiled import kernel
from pipelines.texture.features.discretisation import FlatIndices, Levels, Ranks
from pipelines.texture.names import COOCCURRENCE

Counts = NDArray[np.uint32]

# Most cells of a matrix hold small counts, and a logarithm for each would take most of the time.
_COUNT_LOG_COUNT = np.arange(1024) * np.log2(np.arange(1024).clip(min=1))


def cooccurrence_matrix(levels: Levels, offset: ArrayLike) -> Counts:
    """The symmetric counts of pairs `offset` apart; rows and columns follow `levels.greys`."""
    pairs = np.zeros((len(levels.greys) + 1,) * 2, dtype=np.uint32)
    _count_pairs(levels.ranks, levels.region.voxels, int(levels.region.steps(offset)), pairs)
    return (pairs + pairs.T)[1:, 1:]


def cooccurrence_features(levels: Levels, offsets: ArrayLike, *, min_pairs: int = 1) -> Floats:
    """Computes `COOCCURRENCE` for each (slice, row, column) offset; NaN with too few pairs."""
    steps = levels.region.steps(offsets)
    table = np.full((len(steps), len(COOCCURRENCE)), np.nan)
    greys = levels.greys.astype(np.uint32)
    voxels = levels.region.voxels
    _describe_each(levels.ranks, voxels, steps, greys, _COUNT_LOG_COUNT, min_pairs, table)
    return table


def merged_matrix(levels: Levels, offsets: NDArray[np.int64], weights: Floats) -> Floats:
    """The weighted sum of the offsets' matrices."""
    merged = np.zeros((len(levels.greys),) * 2)
    for offset, weight in zip(offsets, weights, strict=True):
        merged += weight * cooccurrence_matrix(levels, offset)
    return merged


def matrix_features(matrix: Floats, greys: Floats) -> Floats:
    """Computes `COOCCURRENCE` of one symmetric matrix; NaN if it is empty."""
    row = np.full(len(COOCCURRENCE), np.nan)
    if matrix.any():
        pairs, marginals = (
            np.pad(matrix / matrix.sum(), (1, 0)),
            np.zeros((3, 2 * int(greys[-1]) + 1)),
        )
        _describe(pairs, greys.astype(np.uint32), _COUNT_LOG_COUNT[:0], 0, marginals, row)
    return row


def maximal_correlation(matrix: NDArray[Any]) -> float:
    """The MCC of a symmetric matrix that is not empty; 1 for a single grey level.

    Haralick's Q is similar to the square of the matrix scaled by its margins, which is symmetric
    and so has eigenvalues that are quick to find.
    """
    if len(matrix) < 2:
        return 1.0
    margin = matrix.sum(axis=0, dtype=float)
    scale = 1 / np.sqrt(np.where(margin > 0, margin, np.inf))
    return float(np.sort(np.abs(np.linalg.eigvalsh(matrix * scale * scale[:, None])))[-2])


@kernel
def _describe_each(
    ranks: Ranks,
    voxels: FlatIndices,
    steps: NDArray[np.int64],
    greys: NDArray[np.uint32],
    count_log_count: Floats,
    min_pairs: int,
    table: Floats,
) -> None:
    for at in range(len(steps)):
        pairs = np.zeros((len(greys) + 1, len(greys) + 1), np.uint32)
        _count_pairs(ranks, voxels, steps[at], pairs)
        marginals = np.zeros((3, 2 * np.int64(greys[-1]) + 1))
        _describe(pairs, greys, count_log_count, min_pairs, marginals, table[at])


@kernel
def _count_pairs(ranks: Ranks, voxels: FlatIndices, step: int, pairs: Counts) -> None:
    """Column 0 takes the neighbours outside the region, which spares a branch."""
    for voxel in voxels:
        pairs[ranks[voxel], ranks[np.uint64(voxel + step)]] += 1


@kernel
def _describe(
    pairs: NDArray[Any],
    greys: NDArray[np.uint32],
    count_log_count: Floats,
    min_pairs: int,
    marginals: Floats,
    row: Floats,
) -> None:
    by_grey, by_sum, by_difference = marginals[0], marginals[1], marginals[2]
    total = squares = information = largest = 0.0
    for i in range(len(greys)):
        in_row = 0.0
        for j in range(i + 1):
            count = pairs[i + 1, j + 1] + pairs[j + 1, i + 1]
            cell = float(count)
            cells = 1.0 if i == j else 2.0
            by_sum[greys[i] + greys[j]] += cells * cell
            by_difference[greys[i] - greys[j]] += cells * cell
            by_grey[greys[j]] += (cells - 1) * cell
            in_row += cell
            total += cells * cell
            squares += cells * cell * cell
            largest = cell if cell > largest else largest
            if count < len(count_log_count):
                information += cells * count_log_count[np.uint64(count)]
            elif cell:
                information += cells * cell * math.log2(cell)
        by_grey[greys[i]] += in_row
    if total < 2 * min_pairs:
        return

    top = float(greys[-1])
    mean = mean_difference = 0.0
    for k in range(len(by_sum)):
        mean += k * by_grey[k]
        mean_difference += k * by_difference[k]
    mean /= total
    mean_difference /= total
    variance = tendency = shade = prominence = contrast = spread = 0.0
    idm = idmn = inverse = idn = inverse_variance = 0.0
    for k in range(len(by_sum)):
        variance += by_grey[k] * (k - mean) * (k - mean)
        away = k - 2 * mean
        tendency += by_sum[k] * away * away
        shade += by_sum[k] * away * away * away
        prominence += by_sum[k] * away * away * away * away
        apart = by_difference[k]
        if apart:
            contrast += apart * k * k
            spread += apart * (k - mean_difference) * (k - mean_difference)
            idm += apart / (1 + k * k)
            idmn += apart / (1 + k * k / (top * top))
            inverse += apart / (1 + k)
            idn += apart / (1 + k / top)
            inverse_variance += apart / (k * k) if k else 0.0
    covariance = (tendency - contrast) / 4
    grey_entropy = _entropy(by_grey, total)
    joint_entropy = math.log2(total) - information / total if variance else 0.0
    mutual = 2 * grey_entropy - joint_entropy
    mutual = mutual if mutual > 1e-14 else 0.0

    row[0] = covariance / total + mean * mean
    row[1] = mean
    row[2] = prominence / total
    row[3] = shade / total
    row[4] = tendency / total
    row[5] = contrast / total
    row[6] = covariance / variance if variance else 1.0
    row[7] = mean_difference
    row[8] = _entropy(by_difference, total)
    row[9] = spread / total
    row[10] = squares / (total * total)
    row[11] = joint_entropy
    row[12] = -mutual / grey_entropy if variance else 0.0
    row[13] = math.sqrt(1 - math.exp(-2 * mutual))
    row[14] = idm / total
    row[15] = idmn / total
    row[16] = inverse / total
    row[17] = idn / total
    row[18] = inverse_variance / total
    row[19] = largest / total
    row[20] = _entropy(by_sum, total)
    row[21] = variance / total


@kernel
def _entropy(counts: Floats, total: float) -> float:
    entropy = 0.0
    for count in counts:
        if count:
            entropy -= count / total * math.log2(count / total)
    return entropy
