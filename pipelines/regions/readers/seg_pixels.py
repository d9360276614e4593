"""A segmentation's frames, decoded only if its Pixel Data is what its header describes."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from pipelines.dicom.parser import BIG_ENDIAN, DEFLATED, EXPLICIT, IMPLICIT
from pipelines.errors import InputError

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_MAX_PADDING = 3
"""In bytes. Any more could hide a wrong number of rows or columns."""
_MISFIT = "A segmentation is damaged: its pixel data does not fit its rows, columns and frames"


def decode_segment_frames(dataset: Dataset, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Decodes frames one at a time, so that memory follows the lesion and not the file."""
    syntax = str(dataset.file_meta.get("TransferSyntaxUID") or IMPLICIT)
    native = syntax in (IMPLICIT, EXPLICIT, DEFLATED, BIG_ENDIAN)
    if dataset["PixelData"].is_undefined_length == native:
        raise InputError(
            "A segmentation is damaged: its pixel data is not in the transfer syntax that it names"
        )
    if dataset.BitsAllocated not in (1, 8, 16) or dataset.get("SamplesPerPixel", 1) != 1:
        raise InputError("A segmentation's pixels are not single values of 1, 8 or 16 bits")
    frames = len(dataset.PerFrameFunctionalGroupsSequence)
    if native:
        return _native(dataset, frames, indices, ">" if syntax == BIG_ENDIAN else "<")
    return _encapsulated(dataset, frames, indices, syntax)


def _native(
    dataset: Dataset, frames: int, indices: Sequence[int], order: str
) -> Iterator[NDArray[Any]]:
    shape, bits = (dataset.Rows, dataset.Columns), dataset.BitsAllocated
    data, size = np.frombuffer(dataset.PixelData, np.uint8), shape[0] * shape[1]
    if order == ">" and bits < 16 and dataset["PixelData"].VR == "OW":
        data = data.view(np.uint16).byteswap().view(np.uint8)
    stride = _bits_a_frame(size * bits, frames, len(data))
    for index in indices:
        byte, bit = divmod(index * stride, 8)
        stored = data[byte : byte + _bytes_for(bit + size * bits)]
        if bits == 1:
            yield np.unpackbits(stored, bitorder="little")[bit : bit + size].reshape(shape)
        else:
            yield stored.view(f"{order}u{bits // 8}").reshape(shape)


def _bits_a_frame(bits: int, frames: int, length: int) -> int:
    """Frames follow each other bit by bit (PS3.5 8.1.1), but some writers begin each on a byte."""
    whole_bytes = 8 * _bytes_for(bits)
    for stride, padding in ((bits, 1), (whole_bytes, 1), (bits, _MAX_PADDING)):
        if 0 <= length - _bytes_for(frames * stride) <= padding:
            return stride
    raise InputError(_MISFIT)


def _encapsulated(
    dataset: Dataset, frames: int, indices: Sequence[int], syntax: str
) -> Iterator[NDArray[Any]]:
    from pydicom.encaps import generate_frames
    from pydicom.pixels.utils import iter_pixels

    streams = list(generate_frames(dataset.PixelData, number_of_frames=frames))
    if len(streams) != frames:
        raise InputError(_MISFIT)
    # pydicom decodes neither of these at 1 bit, and cuts a frame that is too long to size.
    if syntax not in (uid.RLELossless, _DEFLATED_FRAMES):
        yield from iter_pixels(dataset, indices=indices)
        return
    shape, bits = (dataset.Rows, dataset.Columns), dataset.BitsAllocated
    size, width = shape[0] * shape[1], _bytes_for(bits)
    for index in indices:
        if syntax == uid.RLELossless:
            data = _run_length_decoded(streams[index], size, width)
        else:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            data = np.frombuffer(inflater.decompress(streams[index], size * width + 2), np.uint8)
        # One bit is stored packed by some writers, and as a byte for each pixel by others.
        if bits == 1 and len(data) - _bytes_for(size) in (0, 1):
            data = np.unpackbits(data, count=size, bitorder="little")
        if len(data) - size * width not in (0, width):
            raise InputError(_MISFIT)
        yield data[: size * width].view(f"<u{width}").reshape(shape)


def _run_length_decoded(stream: bytes, size: int, width: int) -> NDArray[np.uint8]:
    """Little-endian bytes, from one PackBits segment for each byte of a pixel (PS3.5 G)."""
    from imagecodecs import packbits_decode

    count, *offsets = struct.unpack_from("<16I", stream)
    if count != width:
        raise InputError(_MISFIT)
    ends = (*offsets[1:count], len(stream))
    try:
        segments = [
            packbits_decode(stream[start:end], out=size + 1)
            for start, end in zip(offsets[:count], ends, strict=True)
        ]
    except RuntimeError as error:
        raise InputError(_MISFIT) from error
    return np.stack([np.frombuffer(part, np.uint8) for part in segments[::-1]], axis=1).ravel()


def _bytes_for(bits: int) -> int:
    return -(-bits // 8)
