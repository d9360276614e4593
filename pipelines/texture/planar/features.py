"""Five families of 2D texture features, at a standard pixel size.

- `firstorder` (6): mean, SD, entropy, coefficient of variation, skewness and kurtosis.
- `cooccurrence` (48): angular second moment, contrast, correlation, variance, inverse difference
  moment, entropy, homogeneity and cluster tendency at six distances, averaged over four angles.
- `difference` (20): contrast, mean, entropy, inverse difference moment and angular second moment of
  absolute differences at four distances, likewise.
- `laws` (12): mean magnitude, mean square and entropy under four unit-norm masks.
- `fractal` (3): the Hurst exponent over 1 to 3 pixels, at three resolutions.

The region is resampled by cubic spline and clipped to a window. Only pairs, windows and blocks
wholly inside it count, and a feature with fewer than 8 is missing.
"""

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats
from pipelines.errors import InputError
from pipelines.imaging.grid import Mask, Volume
from pipelines.imaging.processing.separable import spline_weights
from pipelines.texture import names
from pipelines.texture.features.discretisation import Levels, PaddedRegion
from pipelines.texture.features.first_order import moments
from pipelines.texture.features.glcm import cooccurrence_features
from pipelines.texture.planar import kernels
from pipelines.texture.planar.kernels import LAWS_VECTORS, MIN_SAMPLES
from pipelines.texture.planar.settings import COOCCURRENCE, DIFFERENCE, LAWS, PlanarSettings

_ANGLES = np.array([(0, 0, 1), (0, 1, 1), (0, 1, 0), (0, 1, -1)])
_COOCCURRENCE_COLUMNS = [names.COOCCURRENCE.index(name) for name in COOCCURRENCE.values()]


def planar_features(volume: Volume, mask: Mask, settings: PlanarSettings) -> Floats:
    """The values of `settings.names` for a mask on one slice; NaN where it is too small for one."""
    return features_of(*at_pixel_size(volume, mask, settings.pixel_mm), settings)


def at_pixel_size(volume: Volume, mask: Mask, pixel_mm: float) -> tuple[Floats, Flags]:
    """Resamples a region on one slice, and the image around it, to pixels of `pixel_mm`.

    The mask's box by cubic spline, and the mask by nearest pixel, from the box's first pixel.
    """
    if len(mask.voxels) != 1:
        raise InputError("2D texture needs a region on exactly one slice")
    index, *corner = mask.corner
    weights, spans, nearest = [], [], []
    for axis, (start, size) in enumerate(zip(corner, mask.voxels.shape[1:], strict=True), 1):
        places = np.arange(0, size - 0.5 - 1e-6, pixel_mm / volume.grid.spacing_mm[axis])
        matrix, span = spline_weights(start + places, volume.values.shape[axis])
        weights.append(matrix)
        spans.append(span)
        nearest.append((places + 0.5).astype(int))
    image = weights[0] @ volume.values[index, spans[0], spans[1]] @ weights[1].T
    return image, mask.voxels[0].take(nearest[0], axis=0).take(nearest[1], axis=1)


def features_of(image: Floats, inside: Flags, settings: PlanarSettings) -> Floats:
    """As `planar_features`, of an image that already has the standard pixel size."""
    if np.count_nonzero(inside) < MIN_SAMPLES:
        return np.full(len(settings.names), np.nan)
    width_hu, count = settings.window_width_hu, settings.grey_levels
    floor_hu, level_hu = settings.window_level_hu - width_hu / 2, width_hu / count
    # Rounded, or a whole number of HU on a bin's edge would fall either side of it by chance.
    above_floor = np.ascontiguousarray(np.clip(image - floor_hu, 0, width_hu).round(4), float)
    inside = np.ascontiguousarray(inside)
    values = above_floor[inside]
    reach = max(*settings.cooccurrence_distances, *settings.difference_distances)
    greys = np.minimum((values / level_hu).astype(np.intp), count - 1)
    levels = Levels.of(PaddedRegion(inside[None], (0, reach, reach)), greys - (greys.min() - 1))

    masks = np.array([(LAWS_VECTORS[m[:2]], LAWS_VECTORS[m[2:]]) for m in settings.laws_masks])
    laws = np.full((len(masks), len(LAWS)), np.nan)
    kernels.laws_energies(above_floor, inside, masks, width_hu, level_hu, laws)
    hurst = np.full(settings.fractal_resolutions, np.nan)
    kernels.hurst_exponents(above_floor, inside, hurst)
    return np.concatenate(
        [
            _first_order(values, levels.counts, floor_hu),
            _cooccurrence(levels, settings.cooccurrence_distances),
            _difference(levels, settings.difference_distances),
            laws.ravel(),
            hurst,
        ]
    )


def warm() -> None:
    """Load or compile the kernels."""
    features_of(np.eye(8), np.ones((8, 8), bool), PlanarSettings())


def _first_order(values: Floats, counts: NDArray[np.intp], floor_hu: float) -> Floats:
    """Variation is taken from the window's floor, since a cyst's mean in HU is about zero."""
    mean, _, variance, third, fourth = moments(np.sort(values))
    sd, shares = variance**0.5, counts / len(values)
    shape = (sd / mean, third / sd**3, fourth / variance**2) if variance else (0, 0, 0)
    return np.array([mean + floor_hu, sd, -shares @ np.log2(shares), *shape])


def _cooccurrence(levels: Levels, distances: tuple[int, ...]) -> Floats:
    table = cooccurrence_features(levels, _offsets(distances), min_pairs=MIN_SAMPLES)
    return _over_angles(table[:, _COOCCURRENCE_COLUMNS])


def _difference(levels: Levels, distances: tuple[int, ...]) -> Floats:
    region, offsets = levels.region, _offsets(distances)
    greys = np.concatenate([[kernels.OUTSIDE], levels.greys - 1]).astype(np.int16)
    table = np.full((len(offsets), len(DIFFERENCE)), np.nan)
    kernels.difference_features(
        greys.take(levels.ranks), region.voxels, region.steps(offsets), table
    )
    return _over_angles(table)


def _offsets(distances: tuple[int, ...]) -> NDArray[np.int64]:
    return np.reshape(np.array(distances)[:, None, None] * _ANGLES, (-1, 3))


def _over_angles(table: Floats) -> Floats:
    """The mean over those of each distance's four rows that have values."""
    by_angle = table.reshape(-1, len(_ANGLES), table.shape[1])
    known = ~np.isnan(by_angle)
    counts = known.sum(axis=1)
    return np.ravel(by_angle.sum(axis=1, where=known) / np.where(counts, counts, np.nan))
