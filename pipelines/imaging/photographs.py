"""A photograph's pixels."""

import numpy as np
from pydicom.pixels.processing import apply_color_lut

from pipelines.arrays import Pixels
from pipelines.dicom.decoding import read_frames
from pipelines.errors import InputError
from pipelines.imaging.study import Instance


def read_rgb(instance: Instance) -> Pixels:
    """Reads a photograph's first frame as RGB, of shape (rows, columns, 3)."""
    if instance.pixels is None:
        raise InputError("The object is not an image")
    form = instance.pixels.format
    (values,) = read_frames(instance.path, instance.pixels, [0])
    bits = form.bits_stored
    if form.photometric == "PALETTE COLOR":
        try:
            values = apply_color_lut(values, instance.header())[..., :3]
        except (ValueError, AttributeError, TypeError, LookupError) as error:
            raise InputError("The photograph's palette is damaged") from error
        bits = values.dtype.itemsize * 8
    if values.dtype.kind != "u":
        raise InputError("The photograph's pixels are not unsigned whole numbers")
    if bits != 8:
        values = np.rint(values * np.float32(255 / (2**bits - 1)))
    values = values.astype(np.uint8, copy=False)
    if form.photometric == "MONOCHROME1":
        values = 255 - values
    return values if values.ndim == 3 else np.repeat(values[..., None], 3, axis=2)
