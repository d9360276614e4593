"""The stationary wavelet transform, as PyRadiomics applies it."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pywt
from numpy.typing import NDArray

from pipelines.compiled import exact_kernel
from pipelines.errors import InputError
from pipelines.texture.filters.boxes import Box
from pipelines.texture.lattice import MAX_VOXELS
from pipelines.texture.names import wavelet_name
from pipelines.texture.settings import ImageSettings

_TILE = 1024


def wavelet_bands(
    image: NDArray[Any], box: Box, settings: ImageSettings
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The name of each band, whose letters run column, row, slice, and its part within `box`.

    The image is periodic, and an axis of odd length first gains a copy of its first plane. Each
    level filters the approximation of the one before, with taps that are not spread out.
    """
    taps = _taps(settings.wavelet, image.dtype)
    axes = [axis for axis in (2, 1, 0) if axis != settings.flat_axis]
    after = [taps.shape[1] // 2 * (axis in axes) for axis in range(3)]
    before = [max(reach - 1, 0) for reach in after]
    passes = settings.start_level + settings.level
    sources = [
        np.arange(part.start - passes * behind, part.stop + passes * ahead) % (n + n % 2) % n
        for part, behind, ahead, n in zip(box, before, after, image.shape, strict=True)
    ]
    shape = tuple(map(len, sources))
    if math.prod(shape) > 2 * MAX_VOXELS:
        raise InputError(f"{passes} levels of {settings.wavelet} reach too far around this region")
    low = image[sources[0][:, None], sources[1]].take(sources[2], axis=2).ravel()
    strides = [math.prod(shape[axis + 1 :]) for axis in axes]
    for level in range(1 - settings.start_level, settings.level + 1):
        # Each pass moves the content towards the block's first corner, by its reach behind.
        firsts = [(settings.level - level) * behind for behind in before]
        kept = tuple(slice(at, at + p.stop - p.start) for at, p in zip(firsts, box, strict=True))
        for letters, band in _bands(low, taps, strides):
            if "H" not in letters:
                low = band
            if level > 0 and ("H" in letters or level == settings.level):
                yield wavelet_name(level, letters), band.reshape(shape)[kept]


@cache
def _taps(name: str, precision: np.dtype[Any]) -> NDArray[Any]:
    """The low and high pass. PyWavelets' single-precision taps are not its others rounded."""
    length = pywt.Wavelet(name).dec_len
    (responses,) = pywt.swt(np.eye(2 * length, dtype=precision)[length], name, level=1)
    return np.array(responses)[:, length // 2 : length // 2 + length].copy()


def _bands(
    flat: NDArray[Any], taps: NDArray[Any], strides: list[int], letters: str = ""
) -> Iterator[tuple[str, NDArray[Any]]]:
    if not strides:
        yield letters, flat
        return
    for letter, own in zip("LH", taps, strict=True):
        yield from _bands(_convolve(flat, own, strides[0]), taps, strides[1:], letters + letter)


@exact_kernel
def _convolve(flat: NDArray[Any], taps: NDArray[Any], stride: int) -> NDArray[Any]:
    """Along any axis of a flattened block, whose last planes along it come out meaningless.

    The taps are summed in PyWavelets' order and precision, so that the same voxels fall on the same
    side of a bin's edge.
    """
    filtered = np.zeros_like(flat)
    count = len(flat) - (len(taps) - 1) * stride
    for start in range(0, count, _TILE):
        target = filtered[start : min(start + _TILE, count)]
        for at in range(len(taps)):
            tap, source = taps[at], flat[start + (len(taps) - 1 - at) * stride :]
            for voxel in range(len(target)):
                target[voxel] += tap * source[voxel]
    return filtered
