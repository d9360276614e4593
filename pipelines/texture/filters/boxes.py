"""The part of an image that a filter needs."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

Box = tuple[slice, ...]


def widened(box: Box, margins: Iterable[int], shape: tuple[int, ...]) -> Box:
    """The box with a margin along each axis, as far as `shape` allows."""
    return tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, size))
        for part, margin, size in zip(box, margins, shape, strict=True)
    )


def around(image: NDArray[Any], box: Box, margins: Iterable[int]) -> tuple[NDArray[Any], Box]:
    """The image within the widened box, and where the box lies in that."""
    outer = widened(box, margins, image.shape)
    inner = (slice(p.start - o.start, p.stop - o.start) for p, o in zip(box, outer, strict=True))
    return image[outer], tuple(inner)
