"""Reads stored pixel values: native grey ones from their offset, and the rest through a codec."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder

from pipelines.dicom.parser import DEFLATED, ParsedHeader, opened, stamp_of
from pipelines.dicom.pixels import PixelFormat, StoredPixels
from pipelines.errors import InputError

_DAMAGED = "An image's pixel data is damaged and cannot be decoded"
# What pydicom and the codecs raise on bad data.
_FAILURES = (ValueError, RuntimeError, AttributeError, LookupError, StopIteration, struct.error)
_JPEG_FRAME_MARKERS = frozenset({0xC0, 0xC1, 0xC2, 0xC3, 0xF7})
_EXACT = frozenset({uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless})


def read_frames(path: Path, pixels: StoredPixels, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Stored values of the frames at `indices`, from 0. Colour comes as RGB."""
    form = pixels.format
    with path.open("rb", buffering=0) as file:
        if stamp_of(file.fileno()) != pixels.stamp:
            raise OSError("An image was replaced after its header was read; try again")
        if form.is_grey and not form.is_compressed and form.syntax != DEFLATED:
            for index in indices:
                at = pixels.start + index * form.frame_bytes
                data = os.pread(file.fileno(), form.frame_bytes, at)
                values = np.frombuffer(data, form.dtype).reshape(form.rows, form.columns)
                yield _low_bits(values, form.bits_stored)
            return
    with opened(path, ParsedHeader()) as (whole, _):
        data = whole[pixels.start : pixels.end]
    yield from _decoded(data, form, indices)


def _low_bits(values: NDArray[Any], bits: int) -> NDArray[Any]:
    """Bits above the stored ones may hold an overlay or anything else (PS3.5 8.1.1)."""
    unused = values.dtype.itemsize * 8 - bits
    if not unused or values.dtype.kind == "f":
        return values
    return np.asarray(
        values & (2**bits - 1) if values.dtype.kind == "u" else (values << unused) >> unused
    )


def _decoded(data: bytes, form: PixelFormat, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    try:
        if uid.UID(form.syntax).is_encapsulated:
            streams = list(generate_frames(data, number_of_frames=form.frames))
            if len(streams) != form.frames:
                raise InputError(_DAMAGED)
            yield from (_decompressed(streams[index], form) for index in indices)
        else:
            size = form.frame_bytes
            yield from (_by_pydicom(data[at * size : (at + 1) * size], form) for at in indices)
    except InputError:
        raise
    except _FAILURES as error:
        raise InputError(_DAMAGED) from error


def _decompressed(stream: bytes, form: PixelFormat) -> NDArray[Any]:
    if form.syntax == uid.RLELossless:
        return _by_pydicom(encapsulate([stream]), form)
    is_2000 = form.syntax in uid.JPEG2000TransferSyntaxes
    precision, *size = _jpeg_2000_header(stream) if is_2000 else _jpeg_header(stream)
    # A codec allocates what its own header says, which the limits on Rows and Columns miss.
    if size != [form.rows, form.columns, form.samples]:
        raise InputError("An image's compressed data is not of the size that its header states")
    # Codecs fill in what a cut stream lacks, without a word.
    if b"\xff\xd9" not in stream[-1024:]:
        raise InputError("An image's compressed data is cut short")
    if form.is_grey:
        # pydicom's plug-ins are slower and hold the GIL, but they know more encoders' quirks.
        with suppress(RuntimeError, ValueError):
            return _grey(stream, form, precision)
    elif form.syntax == uid.JPEGBaseline8Bit and form.photometric.startswith("YBR_FULL"):
        # libjpeg smooths subsampled colour as browsers and Pillow do; pydicom's plug-in does not.
        with suppress(RuntimeError, ValueError):
            return np.asarray(imagecodecs.jpeg8_decode(stream, outcolorspace="RGB"))
    return _by_pydicom(encapsulate([stream]), form)


def _grey(stream: bytes, form: PixelFormat, precision: int) -> NDArray[Any]:
    if form.syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(stream)
    elif form.syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(stream)
    else:
        values = imagecodecs.jpeg8_decode(stream)
    stored = np.asarray(values).astype(form.dtype, copy=False).reshape(form.rows, form.columns)
    # Only JPEG 2000 can store a sign, and many encoders do not use it.
    if values.dtype.kind != form.dtype.kind or form.syntax in _EXACT:
        return _low_bits(stored, min(precision, form.bits_stored))
    return stored


def _by_pydicom(source: bytes, form: PixelFormat) -> NDArray[Any]:
    floats = {"f4": "FloatPixelData", "f8": "DoubleFloatPixelData"}
    options: dict[str, Any] = {
        "rows": form.rows,
        "columns": form.columns,
        "samples_per_pixel": form.samples,
        "number_of_frames": 1,
        "bits_allocated": form.dtype.itemsize * 8,
        "bits_stored": form.bits_stored,
        "pixel_representation": int(form.dtype.kind == "i"),
        "photometric_interpretation": form.photometric,
        "planar_configuration": int(form.planar),
        "pixel_keyword": floats.get(form.dtype.str[1:], "PixelData"),
    }
    return get_decoder(uid.UID(form.syntax)).as_array(source, **options)[0]


def _jpeg_2000_header(stream: bytes) -> tuple[int, ...]:
    """Precision, rows, columns and components, from the SIZ segment (ISO 15444-1 A.5.1)."""
    at = stream.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, tile_width, tile_height, _, _, components, depth = struct.unpack_from(
        ">8IHB", stream, at + 8
    )
    # Each tile costs memory too, and takes at least 14 bytes of a whole stream.
    tiles = (right - left) // max(tile_width, 1) * ((bottom - top) // max(tile_height, 1))
    if 14 * tiles > len(stream):
        raise InputError(_DAMAGED)
    return (depth & 0x7F) + 1, bottom - top, right - left, components


def _jpeg_header(stream: bytes) -> tuple[int, ...]:
    """The same from the frame header (ITU-T T.81 B.2.2; T.87 C.2.2)."""
    at = 2
    while stream[at] == 0xFF:
        if stream[at + 1] in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">BHHB", stream, at + 4)
        at += 1 if stream[at + 1] == 0xFF else 2 + int.from_bytes(stream[at + 2 : at + 4])
    raise InputError(_DAMAGED)
