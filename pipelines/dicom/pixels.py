"""Stored pixel values. Native data is read from its offset; the rest goes to `decoding`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.dicom import limits
from pipelines.dicom.attributes import AttributeKey, Values
from pipelines.dicom.parser import (
    BIG_ENDIAN,
    DEFLATED,
    EXPLICIT,
    IMPLICIT,
    ParsedHeader,
    opened,
    stamp_of,
)
from pipelines.errors import InputError

_MAX_PADDING = 128
_NATIVE = frozenset({IMPLICIT, EXPLICIT, DEFLATED, BIG_ENDIAN})
_COMPRESSED = frozenset(
    f"1.2.840.10008.1.2.{end}"
    for end in [
        "5",
        "4.50",
        "4.51",
        "4.57",
        "4.70",
        "4.80",
        "4.81",
        "4.90",
        "4.91",
        "4.201",
        "4.202",
        "4.203",
    ]
)
_READ = AttributeKey("""
    Rows Columns SamplesPerPixel NumberOfFrames BitsAllocated BitsStored PixelRepresentation
    PhotometricInterpretation PlanarConfiguration
""")


@dataclass(frozen=True, slots=True)
class PixelFormat:
    syntax: str
    rows: int
    columns: int
    samples: int
    frames: int
    dtype: np.dtype[Any]
    bits_stored: int
    photometric: str
    planar: bool

    @property
    def frame_bytes(self) -> int:
        samples = 2 if self.photometric == "YBR_FULL_422" else self.samples
        return self.rows * self.columns * samples * self.dtype.itemsize

    @property
    def is_compressed(self) -> bool:
        return self.syntax in _COMPRESSED

    @property
    def is_grey(self) -> bool:
        return self.samples == 1 and self.photometric.startswith("MONOCHROME")


@dataclass(frozen=True, slots=True)
class StoredPixels:
    """Where a file's pixel data lies, so that loading need not parse its header again."""

    format: PixelFormat
    start: int
    end: int
    stamp: tuple[int, int]


def locate_pixels(scan: ParsedHeader) -> StoredPixels:
    """Raises InputError unless the pixel data is all there, decodable and within limits."""
    if scan.pixel_span is None:
        raise InputError("The image has no pixel data; the file may be cut short")
    form = _format(scan.syntax, scan.pixel_tag, _READ.values(scan.raw))
    start, end = scan.pixel_span
    if scan.encapsulated != form.is_compressed:
        raise InputError("The pixel data is not in the transfer syntax that the file names")
    # A little padding is harmless. More means that the stated size is wrong.
    spare = end - start - form.frames * form.frame_bytes
    if not scan.encapsulated and not 0 <= spare <= _MAX_PADDING:
        raise InputError("The pixel data does not fit the image's rows, columns and frames")
    return StoredPixels(form, start, end, scan.stamp)


@lru_cache(maxsize=256)
def _format(syntax: str, tag: int, values: Values) -> PixelFormat:
    if syntax not in _NATIVE | _COMPRESSED:
        raise InputError(f"No decoder is installed for transfer syntax {syntax!r}")
    order = ">" if syntax == BIG_ENDIAN else "<"
    header = _READ.attributes(values, order)
    rows, columns, samples, allocated, stored, signed, planar = (
        int(header.binary(name, "H") or 0)
        for name in _READ.names
        if name not in ("NumberOfFrames", "PhotometricInterpretation")
    )
    frames = int(header.number("NumberOfFrames") or 1)
    kind = "f" if tag != 0x7FE00010 else "i" if signed else "u"
    depths = (32, 64) if kind == "f" else (8, 16, 32)
    if not rows or not columns or frames < 1 or samples not in (0, 1, 3):
        raise InputError("The image's size is missing or impossible")
    if allocated == 8 and syntax == BIG_ENDIAN:
        raise InputError("8-bit pixels in the retired big-endian syntax are not supported")
    if allocated not in depths or stored > allocated:
        raise InputError(f"Pixels of {stored} bits in {allocated} are not supported")
    if rows * columns > limits.MAX_FRAME_PIXELS:
        raise InputError(f"The image has more than {limits.MAX_FRAME_PIXELS:,} pixels")
    if frames > limits.MAX_FRAMES:
        raise InputError(f"The object has more than {limits.MAX_FRAMES:,} frames")
    return PixelFormat(
        syntax,
        rows,
        columns,
        samples or 1,
        frames,
        np.dtype(f"{order}{kind}{allocated // 8}"),
        stored or allocated,
        header.code("PhotometricInterpretation").upper() or "MONOCHROME2",
        bool(planar),
    )


def read_frames(path: Path, pixels: StoredPixels, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Stored values of the frames at `indices`, from 0. Colour comes as RGB."""
    form = pixels.format
    with path.open("rb", buffering=0) as file:
        if stamp_of(file.fileno()) != pixels.stamp:
            raise OSError("An image was replaced after its header was read; try again")
        if form.syntax in _NATIVE - {DEFLATED} and form.is_grey:
            for index in indices:
                at = pixels.start + index * form.frame_bytes
                data = os.pread(file.fileno(), form.frame_bytes, at)
                values = np.frombuffer(data, form.dtype).reshape(form.rows, form.columns)
                yield low_bits(values, form.bits_stored)
            return
    from pipelines.dicom.decoding import decode_frames

    with opened(path, ParsedHeader()) as (whole, _):
        data = whole[pixels.start : pixels.end]
    yield from decode_frames(data, form, indices)


def low_bits(values: NDArray[Any], bits: int) -> NDArray[Any]:
    """Bits above the stored ones may hold an overlay or anything else (PS3.5 8.1.1)."""
    unused = values.dtype.itemsize * 8 - bits
    if not unused or values.dtype.kind == "f":
        return values
    return np.asarray(
        values & (2**bits - 1) if values.dtype.kind == "u" else (values << unused) >> unused
    )
