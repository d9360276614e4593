"""Reads the attributes of an annotation's file, and turns damage into reasons."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.multival import MultiValue

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging.study import Instance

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


def check_count(count: int, limit: int, instance: Instance, what: str) -> None:
    """Raises `InputError` if a file holds more of something than its limit."""
    if count > limit:
        raise InputError(f"A {name_of(instance)} is over the limit of {limit:,} {what}")


def check_coordinates(points: Floats, what: str) -> Floats:
    """Returns the points, or raises `InputError` if any is NaN or far off the images."""
    if not (abs(points) < FARTHEST).all():
        raise InputError(f"{what} has a coordinate that is not a number or lies far off the images")
    return points
