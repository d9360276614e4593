"""What a SEG, RTSTRUCT, SR or presentation state holds, whichever of them it is."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.multival import MultiValue

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.imaging.grid import Grid
from pipelines.imaging.study import Instance
from pipelines.regions.marks import Shape

MAX_OUTLINES = 1000
MAX_GRAPHICS = 2000
"""In one file."""
FARTHEST = 1e5
"""No coordinate, in millimetres or pixels, is larger."""

_NAMES = {"SEG": "segmentation", "RTSTRUCT": "structure set", "PR": "presentation state"}
# pydicom parses an element when it is first used, so damage shows up as any of these.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


@dataclass(frozen=True, order=True)
class ImageReference:
    """An image that an annotation names."""

    series_uid: str
    """Empty where the annotation does not say."""
    sop_uid: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Outline:
    """One segment or structure, without its voxels."""

    instance: Instance
    number: int
    label: str
    meaning: str
    """Its coded type in words, such as `Neoplasm` or `GTV`."""
    created: str
    """YYYYMMDDHHMMSS.FFFFFF, so that text order is time order."""
    origin: Origin
    tracking_uid: str
    frame_of_reference_uid: str
    images: tuple[ImageReference, ...]
    """All that its file names, which is often the whole series."""
    lies_on: tuple[ImageReference, ...] | None = None
    """The images of its own contours or frames; None unless each of them names one."""
    frame_is_disputed: bool = False
    """Whether its file gives those images another frame of reference than it gives the outline."""
    drawn_on: Grid | None = None
    """Of those images, if the study has them."""
    extent_mm: Floats
    """Points that tell roughly where it lies."""
    contours_mm: tuple[Floats, ...] = ()
    """Of one traced in a viewer, whose file need not be read again."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Drawing:
    """One mark as it was saved."""

    instance: Instance
    shape: Shape
    points: Floats
    """(row, column) pairs on `image`, or without one, positions in `frame_of_reference_uid`."""
    label: str
    created: str
    image: ImageReference | None = None
    frame_number: int | None = None
    frame_of_reference_uid: str = ""
    tracking_uid: str = ""
    is_note: bool = False
    """Only the place that a text points at, which may be beside a mark saved in another file."""


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """The outlines, marks and labels in one file."""

    outlines: tuple[Outline, ...] = ()
    drawings: tuple[Drawing, ...] = ()
    texts: tuple[str, ...] = ()
    """Labels that belong to no one outline or mark."""
    problem: str = ""
    """Why some or all of it cannot be used."""


def name_of(instance: Instance) -> str:
    """Returns the kind of annotation in words, for a message."""
    return _NAMES.get(instance.modality, "measurement report")


@contextmanager
def reading(instance: Instance) -> Iterator[None]:
    """Turn whatever a damaged file raises into a reason, which never quotes the file."""
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, OSError) as error:
        # pydicom reports a file that ends early as an OSError with no number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InputError(f"A {name_of(instance)} is damaged or incomplete") from error


def items(dataset: Dataset, *path: str) -> list[Dataset]:
    """The items of a sequence, or of sequences within it; none where one is absent."""
    found = [dataset]
    for keyword in path:
        found = [item for parent in found for item in parent.get(keyword) or ()]
    return found


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """Returns an attribute's values as a list, which is empty if it has none."""
    value = dataset.get(keyword)
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value is None or value == "" else [value]


def text(dataset: Dataset, keyword: str) -> str:
    """Returns an attribute's values as one line of text."""
    return " ".join(" ".join(map(str, values(dataset, keyword))).split())


def created(dataset: Dataset) -> str:
    """Returns when a file was last saved: its latest date, as an editor may keep older ones."""
    stamps = [""]
    for prefix in ("Content", "StructureSet", "PresentationCreation", "InstanceCreation", "Series"):
        if day := "".join(filter(str.isdigit, text(dataset, f"{prefix}Date"))):
            whole, _, fraction = text(dataset, f"{prefix}Time").replace(":", "").partition(".")
            stamps.append(f"{day}{whole:0<6}.{fraction:0<6}")
    return max(stamps)


def origin_of(algorithm_type: str) -> Origin:
    """Converts an algorithm type to an `Origin`. An unknown one counts as manual."""
    return Origin(algorithm_type) if algorithm_type in list(Origin) else Origin.MANUAL


def series_of_images(series: list[Dataset], keyword: str) -> dict[str, str]:
    """The series of each image that a list of referenced series names."""
    return {
        text(image, "ReferencedSOPInstanceUID"): text(item, "SeriesInstanceUID")
        for item in series
        for image in items(item, keyword)
    }


def references(series_uids: dict[str, str]) -> tuple[ImageReference, ...]:
    """Converts a map from images to their series into references."""
    return tuple(ImageReference(series, sop) for sop, series in series_uids.items() if sop)


def check_count(count: int, limit: int, instance: Instance, what: str) -> None:
    """Raises `InputError` if a file holds more of something than its limit."""
    if count > limit:
        raise InputError(f"A {name_of(instance)} is over the limit of {limit:,} {what}")


def check_coordinates(points: Floats, what: str) -> Floats:
    """Returns the points, or raises `InputError` if any is NaN or far off the images."""
    if not (abs(points) < FARTHEST).all():
        raise InputError(f"{what} has a coordinate that is not a number or lies far off the images")
    return points
