"""How a lesion compares with the same patient's others. No other patient takes part."""

from __future__ import annotations

import numpy as np

from pipelines.skin.lesions import Flags, Floats, Lesions
from pipelines.skin.method.features import Columns, appearance
from pipelines.skin.tiles import SIDE_PX, Pixels

MIN_LESIONS = 10
"""Fewer say too little about what is usual for a patient."""

_MAX_NEIGHBOURS = 30
_COMPARED = """
    log_majorAxisMM log_areaMM2 log_area_perim_ratio symm_2axis H hue_contrast darkening reddening
    yellowing log_norm_color log_radial_color_std_max log_deltaLBnorm log_relative_spread
    naevus_logit log_mottling_outside
"""
_RING_EDGES_PX = (8, 16, 28, 44)


def has_context(lesions: Lesions, among: Flags) -> Flags:
    enough = np.zeros(len(lesions), dtype=bool)
    for rows in lesions.rows_by_capture(among):
        enough[rows] = len(rows) >= MIN_LESIONS
    return enough


def within_patient(lesions: Lesions, values: Floats, among: Flags) -> Floats:
    """Standard scores within each capture; NaN where it has too few lesions."""
    scores = np.full(values.shape, np.nan)
    for rows in lesions.rows_by_capture(has_context(lesions, among)):
        known = np.ma.masked_invalid(values[rows])
        scores[rows] = ((known - known.mean(axis=0)) / (known.std(axis=0) + 1e-5)).filled(0)
    return scores


def context_columns(lesions: Lesions) -> Columns:
    measured, compared = lesions.is_measured, _compared(lesions)
    scores = within_patient(lesions, compared, measured)
    count = np.full(len(lesions), np.nan)
    for rows in lesions.rows_by_capture(measured):
        count[rows] = len(rows)
    return {
        **{f"patient_{name}": z for name, z in zip(_COMPARED.split(), scores.T, strict=True)},
        "log_outlier_factor": np.log(outlier_factors(lesions, compared, measured)),
        "log_lesion_count": np.log(count),
    }


def ugly_duckling_ranks(lesions: Lesions, tile_traits: Floats) -> Floats:
    """1 for the lesion least like the patient's others; NaN where it cannot be said.

    A capture is compared by its measurements, or by its tiles if more of its lesions have those.
    """
    measured, tiled = lesions.is_measured, ~np.isnan(tile_traits[:, 0])
    for rows in lesions.rows_by_capture(measured | tiled):
        (tiled if measured[rows].sum() >= tiled[rows].sum() else measured)[rows] = False
    factors = np.fmax(
        outlier_factors(lesions, _compared(lesions), measured),
        outlier_factors(lesions, tile_traits, tiled),
    )
    ranks = np.full(len(lesions), np.nan)
    for rows in lesions.rows_by_capture(~np.isnan(factors)):
        # Rounded, so that ties do not depend on the order of the sums.
        oddness = -factors[rows].round(9)
        ranks[rows] = np.sort(oddness).searchsorted(oddness) + 1
    return ranks


def traits_of(tiles: Pixels) -> Floats:
    """The colour of each ring about a tile's centre against the skin around, and its spread."""
    offsets = np.arange(0, SIDE_PX, 4) - SIDE_PX / 2 + 2
    rings = np.searchsorted(_RING_EDGES_PX, np.hypot(offsets[:, None], offsets))
    red, green, blue = np.moveaxis(np.log(tiles[:, 2::4, 2::4] + np.float32(8)), -1, 0)
    opposed = np.stack([green, red - green, green - blue], axis=1)
    *inner, skin = (opposed[..., rings == ring] for ring in range(len(_RING_EDGES_PX) + 1))
    contrasts = [ring.mean(axis=2) - np.median(skin, axis=2) for ring in inner]
    return np.hstack([*contrasts, *(ring[:, :1].std(axis=2) for ring in inner)], dtype=float)


def outlier_factors(lesions: Lesions, values: Floats, among: Flags) -> Floats:
    """The local outlier factor (Breunig et al. 2000) of each lesion within its capture."""
    scores, factors = within_patient(lesions, values, among), np.full(len(lesions), np.nan)
    for rows in lesions.rows_by_capture(~np.isnan(scores[:, 0])):
        factors[rows] = _local_outlier_factor(scores[rows])
    return factors


def _compared(lesions: Lesions) -> Floats:
    columns = appearance(lesions)
    return np.column_stack([columns[name] for name in _COMPARED.split()])


def _local_outlier_factor(points: Floats) -> Floats:
    """scikit-learn has one, but importing it would take a third of a capture's analysis."""
    count = len(points)
    # With nearly all as neighbours, every lesion would come out alike.
    nearest = min(_MAX_NEIGHBOURS, count // 3)
    neighbours, distances = np.empty((count, nearest), np.intp), np.empty((count, nearest))
    squares = (points**2).sum(axis=1)
    for rows in np.array_split(np.arange(count), 1 + count**2 // 2**21):
        apart = squares[rows, None] + squares - 2 * points[rows] @ points.T
        apart[np.arange(len(rows)), rows] = np.inf
        neighbours[rows] = np.argpartition(apart, nearest - 1)[:, :nearest]
        distances[rows] = np.sqrt(np.take_along_axis(apart, neighbours[rows], axis=1).clip(0))
    reach = np.maximum(distances, distances.max(axis=1)[neighbours])
    density = 1 / (reach.mean(axis=1) + 1e-10)
    return np.asarray(density[neighbours].mean(axis=1) / density)
