"""How a lesion compares with the same patient's others. No other patient takes part."""

import numpy as np

from pipelines.arrays import Flags, Floats, Pixels
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.features import Columns, appearance
from pipelines.skin.tiles import SIDE_PX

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
    """Tells which lesions belong to a capture with enough others to compare them with."""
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
    """Computes the features that set each lesion against the others of its capture."""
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


def ugly_duckling_ranks(lesions: Lesions, tile_colours: Floats) -> Floats:
    """Ranks lesions from 1, the least like the patient's others; NaN where it cannot be said.

    A capture is compared by its measurements, or by its tiles if more of its lesions have those.
    """
    measured, tiled = lesions.is_measured, ~np.isnan(tile_colours[:, 0])
    for rows in lesions.rows_by_capture(measured | tiled):
        (tiled if measured[rows].sum() >= tiled[rows].sum() else measured)[rows] = False
    factors = np.fmax(
        outlier_factors(lesions, _compared(lesions), measured),
        outlier_factors(lesions, tile_colours, tiled),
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
    from sklearn.neighbors import LocalOutlierFactor

    scores, factors = within_patient(lesions, values, among), np.full(len(lesions), np.nan)
    for rows in lesions.rows_by_capture(~np.isnan(scores[:, 0])):
        # With nearly all as neighbours, every lesion would come out alike.
        detector = LocalOutlierFactor(min(_MAX_NEIGHBOURS, len(rows) // 3), algorithm="brute")
        factors[rows] = -detector.fit(scores[rows]).negative_outlier_factor_
    return factors


def _compared(lesions: Lesions) -> Floats:
    columns = appearance(lesions)
    return np.column_stack([columns[name] for name in _COMPARED.split()])
