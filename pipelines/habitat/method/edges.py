"""Gives a voxel that mixes two habitats to the one that fills most of it.

A classifier puts a border wherever the mixture crosses its threshold, which is seldom halfway, and
calls a mixture of fat and tumour novel. So each voxel is set against pairs of voxels on its
opposite sides, just beyond the blur. If a pair differs in label and every signal of the voxel is
the same blend of theirs, it takes the label of the nearer. A thin layer of a third tissue is no
such blend, and stays.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Indices, Values
from pipelines.compiled import kernel
from pipelines.habitat.habitats import OUTSIDE
from pipelines.habitat.method.labelling import HabitatMap

REACH = 0.85
"""How far the pair lies from the voxel, in coarsest voxels."""
_PASSES = 3
_MIN_CONTRAST = 8.0
"""Between a pair, in SDs of the noise. With less, noise passes for edges in a gradual change."""
_NOISE_ALLOWED = 3.0
_BLEND_ALLOWED = 0.15
"""Series differ in blur, so their blends may differ by this much."""
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def settle_edges(
    labels: HabitatMap, signals: Sequence[Values], spacing_mm: ArrayLike, blur_mm: ArrayLike
) -> HabitatMap:
    """Relabels each voxel that mixes two habitats as the one that fills most of it.

    The arrays reach `REACH` beyond the tumour, since its surroundings mix into it too.
    """
    reach = np.maximum(REACH * np.divide(blur_mm, spacing_mm), 1)
    units = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
    steps = np.rint(units * reach).astype(np.int64)
    lag = int(np.ceil(reach[2]))
    scaled = np.empty((*labels.shape, len(signals)), np.float32)
    for channel, signal in enumerate(signals):
        np.divide(signal, _noise(signal, labels, lag), out=scaled[..., channel])
    for _ in range(_PASSES):
        settled = labels.copy()
        _settle(labels, scaled, steps, settled)
        labels = settled
    return labels


def _noise(signal: Values, labels: HabitatMap, lag: int) -> float:
    """Noise and texture within the habitats, and at least a hundredth of the signal."""
    every = slice(None, None, max(1, labels.size // 100_000))
    rows, row_labels = (array.reshape(-1, labels.shape[2])[every] for array in (signal, labels))
    alike = (row_labels[:, lag:] == row_labels[:, :-lag]) & (row_labels[:, lag:] != OUTSIDE)
    first, second = rows[:, lag:][alike], rows[:, :-lag][alike]
    known = np.isfinite(first - second)
    if not known.any():
        return np.inf
    spread = 1.4826 * np.median(np.abs(first - second)[known]) / np.sqrt(2)
    return float(max(spread, 0.01 * np.abs(first[known]).mean())) or np.inf


@kernel
def _settle(labels: HabitatMap, signals: Values, steps: Indices, settled: HabitatMap) -> None:
    slices, rows, columns, channels = signals.shape
    for k, j, i in np.ndindex(slices, rows, columns):
        if labels[k, j, i] == OUTSIDE:
            continue
        strongest = _MIN_CONTRAST**2
        for step in range(len(steps)):
            dk, dj, di = steps[step, 0], steps[step, 1], steps[step, 2]
            if not (dk <= k < slices - dk and abs(dj) <= j < rows - abs(dj)):
                continue
            if not abs(di) <= i < columns - abs(di):
                continue
            ahead, behind = labels[k + dk, j + dj, i + di], labels[k - dk, j - dj, i - di]
            if ahead == behind:
                continue
            contrast = along = 0.0
            for c in range(channels):
                start = signals[k - dk, j - dj, i - di, c]
                span = signals[k + dk, j + dj, i + di, c] - start
                contrast += span * span
                along += span * (signals[k, j, i, c] - start)
            if not contrast > strongest:
                continue
            blend = min(max(along / contrast, 0.0), 1.0)
            for c in range(channels):
                start = signals[k - dk, j - dj, i - di, c]
                span = signals[k + dk, j + dj, i + di, c] - start
                misfit = abs(signals[k, j, i, c] - start - blend * span)
                if misfit > _NOISE_ALLOWED + _BLEND_ALLOWED * abs(span):
                    break
            else:
                strongest = contrast
                takes_ahead = behind == OUTSIDE or (ahead != OUTSIDE and blend > 0.5)
                settled[k, j, i] = ahead if takes_ahead else behind
