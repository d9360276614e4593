"""Where a file's pixel data lies and what form it has, from the header alone."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from pydicom import uid

from pipelines.dicom import limits
from pipelines.dicom.attributes import AttributeKey, RawValues
from pipelines.dicom.parser import BIG_ENDIAN, ParsedHeader
from pipelines.errors import InputError

_MAX_PADDING = 128
_NATIVE = frozenset(uid.UncompressedTransferSyntaxes)
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_2000 = set(uid.JPEG2000TransferSyntaxes) - {uid.JPEG2000MCLossless, uid.JPEG2000MC}
_COMPRESSED = frozenset({uid.RLELossless, *_JPEG, *uid.JPEGLSTransferSyntaxes, *_JPEG_2000})
_READ = AttributeKey("""
    Rows Columns SamplesPerPixel NumberOfFrames BitsAllocated BitsStored PixelRepresentation
    PhotometricInterpretation PlanarConfiguration
""")


@dataclass(frozen=True, slots=True)
class PixelFormat:
    """How an object's pixels are stored: transfer syntax, size, type and colour model."""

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


def locate_pixels(parsed: ParsedHeader) -> StoredPixels:
    """Finds the pixel data. Raises InputError unless it is whole, decodable and within limits."""
    if parsed.pixel_span is None:
        raise InputError("The image has no pixel data; the file may be cut short")
    form = _format(parsed.syntax, parsed.pixel_tag, _READ.values(parsed.raw))
    start, end = parsed.pixel_span
    if parsed.encapsulated != form.is_compressed:
        raise InputError("The pixel data is not in the transfer syntax that the file names")
    # A little padding is harmless. More means that the stated size is wrong.
    spare = end - start - form.frames * form.frame_bytes
    if not parsed.encapsulated and not 0 <= spare <= _MAX_PADDING:
        raise InputError("The pixel data does not fit the image's rows, columns and frames")
    return StoredPixels(form, start, end, parsed.stamp)


@lru_cache(maxsize=256)
def _format(syntax: str, tag: int, values: RawValues) -> PixelFormat:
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
