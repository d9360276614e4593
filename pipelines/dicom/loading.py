"""Fills an array with the real values of frames, from whichever files hold them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.arrays import Values
from pipelines.dicom.decoding import read_frames
from pipelines.dicom.pixels import StoredPixels
from pipelines.dicom.values import ValueTransform
from pipelines.parallel import in_threads

_KEPT_BYTES = 32 * 2**20


@dataclass(frozen=True)
class StoredFrame:
    """One frame of a file, with what turns its stored numbers into real values."""

    path: Path
    pixels: StoredPixels
    index: int
    scale: ValueTransform


def load_frames(frames: Sequence[StoredFrame], shape: tuple[int, ...], *, signal: bool) -> Values:
    """Reads one slice for each frame. `signal` says that they hold MR signal, not HU or ADC."""
    values = np.empty(shape, np.float32)
    places: defaultdict[Path, list[int]] = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.path].append(place)

    def fill(path: Path) -> None:
        pixels = frames[places[path][0]].pixels
        form = pixels.format
        # HU and ADC mean the same however they are drawn; plain signal means bright.
        inverted = signal and form.photometric == "MONOCHROME1" and form.dtype.kind != "f"
        arrays = read_frames(path, pixels, [frames[place].index for place in places[path]])
        for place, stored in zip(places[path], arrays, strict=True):
            if inverted:
                stored = (-1 if form.dtype.kind == "i" else 2**form.bits_stored - 1) - stored
            frames[place].scale.apply(stored, values[place], signal=signal)
            if form.dtype.kind == "f":
                # Float maps mark voxels that were not fitted as NaN, where integer ones have 0.
                np.nan_to_num(values[place], copy=False, posinf=0, neginf=0)

    if any(frame.pixels.format.is_compressed for frame in frames):
        in_threads(fill, places)
    else:
        for path in places:
            fill(path)
    return values


class StoredValues:
    """Indexed like the array of `load_frames`, but reads only the slices that are asked for.

    The latest slices are kept. NumPy's functions take it too, and then read all of it.
    """

    def __init__(self, frames: Sequence[StoredFrame], shape: tuple[int, ...], *, signal: bool):
        self.shape = shape

        @lru_cache(max(_KEPT_BYTES // (4 * shape[1] * shape[2]), 1))
        def plane(index: int) -> Any:
            return load_frames([frames[index]], (1, *shape[1:]), signal=signal)[0]

        self._plane = plane
        self._is_compressed = any(frame.pixels.format.is_compressed for frame in frames)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> Values:
        which, *within = key if isinstance(key, tuple) else (key,)
        indices = range(len(self))[which]
        if isinstance(indices, int):
            return np.array(self._plane(indices)[*within])
        part = np.empty(self.shape[1:], bool)[*within]
        values = np.empty((len(indices), *part.shape), np.float32)

        def fill(place: int) -> None:
            values[place] = self._plane(indices[place])[*within]

        list((in_threads if self._is_compressed else map)(fill, range(len(indices))))
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Values:
        return np.asarray(self[:], dtype)


def trace_image(repeats: Iterable[Values], count: int, *, is_weighted: bool) -> Values:
    """Averages the repeats of a b-value; geometrically above 0, as signal falls exponentially."""
    share = np.float32(1 / count)
    if is_weighted:
        return reduce(np.multiply, (np.maximum(one, 0) ** share for one in repeats))
    return reduce(np.add, (one * share for one in repeats))
