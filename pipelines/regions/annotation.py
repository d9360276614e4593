"""What a SEG, RTSTRUCT, SR or presentation state holds, whichever of them it is."""

from dataclasses import dataclass

from pydicom import Dataset

from pipelines.arrays import Floats
from pipelines.findings import Origin
from pipelines.imaging import Grid, Instance
from pipelines.regions.fields import items, text
from pipelines.regions.marks import Shape

MAX_OUTLINES = 1000
MAX_GRAPHICS = 2000
"""In one file."""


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
