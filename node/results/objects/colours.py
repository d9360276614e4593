"""Colours as DICOM stores them."""

from functools import cache

import numpy as np

from pipelines.findings import Colour

_SRGB_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)


@cache
def cielab(colour: Colour) -> tuple[int, ...]:
    """CIELab scaled to 16 bits (PS3.3 C.10.7.1.1), against sRGB's own white as viewers read it."""
    encoded = np.array(colour) / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    xyz = _SRGB_TO_XYZ @ linear / _SRGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (29 / 6) ** 2 / 3 + 4 / 29)
    shares = ((116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255)
    return tuple(round(float(np.clip(share, 0, 1)) * 0xFFFF) for share in shares)
