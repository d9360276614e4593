"""What a presentation state must repeat for its image to look as it did (PS3.4 N.2.1)."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from pipelines.dicom.attributes import Attributes
from pipelines.encoding.elements import Item
from pipelines.imaging.study import Frame


def greyscale_of(frame: Frame) -> Item:
    """The image's own rescale and window: a presentation state overrides them even by silence."""
    header = frame.instance.header()
    rescale = _holder(header, frame, "PixelValueTransformationSequence")
    window = _holder(header, frame, "FrameVOILUTSequence")
    slope, intercept = _first(rescale, "RescaleSlope", 1), _first(rescale, "RescaleIntercept", 0)
    centre, width = _first(window, "WindowCenter", 0), _first(window, "WindowWidth", 0)
    if width < 1:
        stored = pixel_array(frame.instance.dataset(), index=(frame.number or 1) - 1)
        low, high = np.percentile(stored * slope + intercept, [0.5, 99.5])
        centre, width = (low + high) / 2, max(high - low, 1)
    is_inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    item: Item = {
        "SoftcopyVOILUTSequence": {"WindowCenter": centre, "WindowWidth": width},
        "PresentationLUTShape": "INVERSE" if is_inverted else "IDENTITY",
    }
    if "RescaleSlope" in rescale:
        unit = "HU" if header.get("Modality") == "CT" else "US"
        item |= {"RescaleSlope": slope, "RescaleIntercept": intercept, "RescaleType": unit}
    return item


def _holder(header: Dataset, frame: Frame, group: str) -> Any:
    """The frame's functional group in an enhanced image; the header itself in a classic one."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[(frame.number or 1) - 1 :][:1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(group):
            return groups[group][0]
    return header


def _first(dataset: Dataset, keyword: str, default: float) -> float:
    stored = dataset.get_item(keyword).value if keyword in dataset else None
    number = Attributes({keyword: stored or b""}).number(keyword)
    return default if number is None else number
