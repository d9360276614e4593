"""N4 correction of the smooth shading in MR images (Tustison et al. 2010).

Each round sharpens the histogram of log intensities, and fits a cubic B-spline to what that
changed. On a regular sample of voxels the fit separates by axis, which is what makes it fast.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu

from pipelines.arrays import Flags, Floats, Indices
from pipelines.compiled import kernel
from pipelines.imaging.grid import Volume
from pipelines.imaging.processing.separable import cubic_bspline, mix

# N4's defaults in ITK.
_ROUNDS = 50
_CONVERGED = 0.001
_BINS = 200
_BLUR_FWHM = 0.15
_WIENER_NOISE = 0.01

# ITK's default has a fourth level, of 8 spans, which takes anatomy and lesions for shading.
_SPANS = (1, 2, 4)
_FOURIER_SIZE = 512
_SHARE_OF_OTSU = 0.2
_SAMPLES = 60_000
_MIN_SAMPLES = 100


def correct_bias(volume: Volume) -> Volume:
    """The volume divided by its bias field; unchanged where there is no tissue to estimate one."""
    picks = _sample(volume.values.shape)
    sample = volume.values[np.ix_(*picks)].astype(float)
    tissue = _tissue(sample)
    if np.count_nonzero(tissue) < _MIN_SAMPLES:
        return volume
    _, rows, columns = volume.values.shape
    depths_mm = volume.grid.origins_mm @ volume.grid.normal
    places = [_unit(depths_mm), _unit(np.arange(rows)), _unit(np.arange(columns))]
    (box,) = ndimage.find_objects(tissue.view(np.uint8))
    sampled = [place[pick[span]] for place, pick, span in zip(places, picks, box, strict=True)]
    lattice = _fit_log_field(np.log(sample[tissue]), tissue[box], sampled)

    across, down, along = (_basis(place, _SPANS[-1]) for place in places)
    corrected = np.empty(volume.values.shape, dtype=np.float32)
    for index, plane in enumerate(mix(across, mix(along, -lattice, 2), 0)):
        gain = np.exp(mix(down, plane, 0).astype(np.float32))
        np.multiply(gain, volume.values[index], out=corrected[index])
    return Volume(corrected, volume.grid)


def _sample(shape: tuple[int, ...]) -> list[Indices]:
    """Evenly spread indices along each axis; a short axis leaves its share to the others."""
    counts, budget = {}, float(_SAMPLES)
    for done, axis in enumerate(np.argsort(shape)):
        counts[axis] = min(shape[axis], round(budget ** (1 / (3 - done))))
        budget /= counts[axis]
    return [
        ((np.arange(counts[axis]) + 0.5) * size / counts[axis]).astype(np.intp)
        for axis, size in enumerate(shape)
    ]


def _tissue(sample: Floats) -> Flags:
    """The whole body, without the specks of noise around it.

    In a T1 image of a limb Otsu's threshold parts fat from muscle, or cuts through shaded muscle,
    and a field fitted to fat alone is poor. So the threshold is a fraction of Otsu's.
    """
    usable = np.isfinite(sample)
    if not usable.any():
        return usable
    # scikit-image gives the middle of the last dark bin.
    threshold = threshold_otsu(sample[usable], _BINS) + np.ptp(sample[usable]) / _BINS / 2
    bright = usable & (sample > max(_SHARE_OF_OTSU * threshold, 0))
    in_slice = ndimage.generate_binary_structure(2, 1)[None]
    return np.asarray(ndimage.grey_opening(bright, footprint=in_slice, mode="nearest"))


def _unit(places: NDArray[np.number]) -> Floats:
    return np.asarray((places - places[0]) / (places[-1] - places[0] or 1), dtype=float)


def _basis(places: Floats, spans: int) -> Floats:
    """(places, spans + 3): each control point's weight at places between 0 and 1."""
    return cubic_bspline(places[:, None] * spans - np.arange(-1, spans + 2))


def _apply(matrices: list[Floats], block: Floats, axes: tuple[int, ...]) -> Floats:
    for axis in axes:
        block = mix(matrices[axis], block, axis)
    return block


def _fit_log_field(logs: Floats, tissue: Flags, places: list[Floats]) -> Floats:
    """The control points of the log field, by multilevel B-spline approximation."""
    where = np.flatnonzero(tissue)
    residual = np.zeros(tissue.shape)
    lattice = np.zeros((4, 4, 4))
    for spans in _SPANS:
        if spans > 1:
            lattice = _apply([_refinement(spans // 2)] * 3, lattice, (0, 1, 2))
        bases = [_basis(place, spans) for place in places]
        # Each voxel proposes the least control values that would fit it alone, and each control
        # point takes the mean of its proposals by squared weight (Lee, Wolberg and Shin 1997).
        proposals = [(b**3 / (b**2).sum(axis=1, keepdims=True)).T.copy() for b in bases]
        votes = _apply([(b**2).T for b in bases], tissue.astype(float), (0, 1, 2))
        share = np.divide(1, votes, out=np.zeros_like(votes), where=votes > 0)
        for _ in range(_ROUNDS):
            lowest, width = logs.min(), np.ptp(logs) / (_BINS - 1)
            if width < 1e-9:
                break
            histogram = np.zeros(_BINS + 1)
            _count(logs, lowest, 1 / width, histogram)
            expected = _sharpened(histogram, lowest, width)
            _subtract_expected(logs, lowest, 1 / width, expected, where, residual.ravel())
            step = _apply(proposals, residual, (0, 1, 2)) * share
            lattice = lattice + step
            change = _apply(bases, step, (2, 1, 0)).ravel()[where]
            logs = logs - change
            if change.std() < _CONVERGED:
                break
    return lattice


def _refinement(spans: int) -> Floats:
    """Turns a spline's control points into those of the same spline with twice the spans."""
    apart = np.abs(np.arange(-1, 2 * spans + 2)[:, None] - 2 * np.arange(-1, spans + 2))
    return np.asarray(np.array([6, 4, 1, 0])[np.minimum(apart, 3)] / 8)


def _sharpened(histogram: Floats, lowest: float, width: float) -> Floats:
    """The expected true log intensity of each bin, taking the field to blur like a Gaussian."""
    margin = (_FOURIER_SIZE - _BINS) // 2
    bins = np.arange(_FOURIER_SIZE)
    padded = np.zeros(_FOURIER_SIZE)
    padded[margin : margin + len(histogram)] = histogram
    gaussian = np.exp2(-((2 * width / _BLUR_FWHM * np.minimum(bins, _FOURIER_SIZE - bins)) ** 2))
    blur = np.fft.rfft(gaussian / gaussian.sum()).real
    sharp = np.fft.irfft(np.fft.rfft(padded) * blur / (blur**2 + _WIENER_NOISE)).clip(min=0)
    centres = lowest + (bins - margin) * width
    sums, weights = np.fft.irfft(np.fft.rfft([sharp * centres, sharp]) * blur)
    expected = np.divide(sums, weights, out=centres, where=weights > 1e-9)
    return np.asarray(expected[margin : margin + len(histogram)])


@kernel
def _count(logs: Floats, lowest: float, bins_per_unit: float, histogram: Floats) -> None:
    for value in logs:
        place = (value - lowest) * bins_per_unit
        below = int(place)
        histogram[below] += 1 - (place - below)
        histogram[below + 1] += place - below


@kernel
def _subtract_expected(
    logs: Floats,
    lowest: float,
    bins_per_unit: float,
    expected: Floats,
    where: Indices,
    residual: Floats,
) -> None:
    for index in range(len(logs)):
        place = (logs[index] - lowest) * bins_per_unit
        below = int(place)
        rise = (expected[below + 1] - expected[below]) * (place - below)
        residual[where[index]] = logs[index] - expected[below] - rise
