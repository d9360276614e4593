"""One small record for each image or frame, from which stacks are built."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import Raw
from pipelines.dicom.pixels import PixelFormat
from pipelines.dicom.values import read_scale
from pipelines.errors import InputError
from pipelines.imaging.classify.acquisition import (
    AcquisitionAttributes,
    read_attributes,
    read_b_value,
)
from pipelines.imaging.study import Frame, Instance

_NO_DATE = date(1900, 1, 1)
"""Keeps times of day in order where de-identification has emptied every date."""
_FARTHEST_MM = 1e5


@dataclass(frozen=True, slots=True)
class SliceGeometry:
    """A slice's size and direction."""

    rows: int
    columns: int
    cosines: tuple[float, ...]
    """Image Orientation (Patient): along a row, then down a column."""
    spacing_mm: tuple[float, ...]
    """Between rows, then between columns."""


@dataclass(slots=True, eq=False)
class Slice:
    """One image or frame, with what decides the stack that it belongs to."""

    frame: Frame
    attributes: AcquisitionAttributes
    plane: SliceGeometry
    position_mm: tuple[float, ...]
    b_value: float | None
    direction: bytes | None
    number: float | None
    """Instance Number."""
    in_stack_position: float | None
    temporal_position: float | None
    acquisition_number: float | None
    trigger_time_ms: float | None
    acquired: datetime | None
    created: datetime | None
    contrast_started: datetime | None


def read_slices(
    instance: Instance, form: PixelFormat, header: Attributes, frames: list[Raw]
) -> Iterator[Slice]:
    """Reads an image's slices. Raises InputError if it is of a sort that makes no stack."""
    if not form.is_grey:
        raise InputError("A colour image, such as a screenshot or a fused view")
    if form.frames > 1 and not frames:
        raise InputError("A multi-frame image with no position for each frame")
    if frames and len(frames) != form.frames:
        raise InputError("Number of Frames differs from the number of frames described")
    if not frames:
        yield _slice(Frame(instance, None, read_scale(header)), form, header)
    for number, groups in enumerate(frames, 1):
        own = Attributes({**header.raw, **groups}, header.order)
        yield _slice(Frame(instance, number, read_scale(own)), form, own)


def _slice(frame: Frame, form: PixelFormat, header: Attributes) -> Slice:
    attributes, raw = read_attributes(header), header.raw
    if "MOSAIC" in attributes.image_type:
        raise InputError("A Siemens mosaic; export the series as single or enhanced images")
    position_mm = header.numbers("ImagePositionPatient")
    if len(position_mm) != 3 or max(map(abs, position_mm)) > _FARTHEST_MM:
        raise InputError("The image has no usable position in the patient")
    plane = _plane(
        form.rows,
        form.columns,
        raw.get("ImageOrientationPatient", b""),
        raw.get("PixelSpacing", b""),
    )
    day = header.day("SeriesDate") or header.day("StudyDate") or _NO_DATE
    created = header.moment("ContentTime", header.day("ContentDate") or day)
    acquired = (
        header.date_time("FrameAcquisitionDateTime")
        or header.moment("AcquisitionTime", header.day("AcquisitionDate") or day)
        or header.date_time("AcquisitionDateTime")
    )
    # A derived image's other times say when it was computed, long after the scan.
    if acquired is None and "DERIVED" not in attributes.image_type:
        acquired = created or header.moment("SeriesTime", day)
    return Slice(
        frame,
        attributes,
        plane,
        position_mm,
        read_b_value(header, attributes),
        raw.get("DiffusionGradientOrientation"),
        header.number("InstanceNumber"),
        header.binary("InStackPositionNumber", "I"),
        header.binary("TemporalPositionIndex", "I") or header.number("TemporalPositionIdentifier"),
        header.number("AcquisitionNumber"),
        header.number("TriggerTime"),
        acquired,
        created,
        _contrast_started(header, acquired) if "ContrastBolusStartTime" in raw else None,
    )


def _contrast_started(header: Attributes, acquired: datetime | None) -> datetime | None:
    """The attribute has no date, so it goes within half a day of the scan. 0 is a blank."""
    if acquired is None or not header.number("ContrastBolusStartTime"):
        return None
    started = header.moment("ContrastBolusStartTime", acquired.date())
    if started is None:
        return None
    return started + timedelta(days=round((acquired - started) / timedelta(days=1)))


@lru_cache(maxsize=256)
def _plane(rows: int, columns: int, orientation: bytes, spacing: bytes) -> SliceGeometry:
    header = Attributes({"orientation": orientation, "spacing": spacing})
    cosines, spacing_mm = header.numbers("orientation"), header.numbers("spacing")
    along, down = cosines[:3], cosines[3:]
    lengths = math.hypot(*along), math.hypot(*down)
    if (
        len(cosines) != 6
        or max(abs(length - 1) for length in lengths) > 0.02
        or abs(sum(a * b for a, b in zip(along, down, strict=True))) > 0.02
    ):
        raise InputError("The image has no usable orientation")
    if len(spacing_mm) != 2 or not all(1e-4 < step < 1e3 for step in spacing_mm):
        raise InputError("The image has no usable pixel spacing")
    units = (*(c / lengths[0] for c in along), *(c / lengths[1] for c in down))
    return SliceGeometry(rows, columns, units, spacing_mm)
