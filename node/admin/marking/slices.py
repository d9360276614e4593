"""Shows a study's slices, and what lies on them, in radiological orientation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image

from node.admin.detail import study_with_images
from node.errors import NotFoundError
from node.ledger.database import Ledger
from node.results.drawing.slices import Orientation, default_window, direction_letters
from node.route.stored import forget_studies, load_study
from pipelines.errors import InputError
from pipelines.imaging import Mask, Stack, Study, Volume
from pipelines.regions.marks import Mark


@dataclass(frozen=True)
class StackReference:
    """Names a stack. Its number holds only at that revision of the study."""

    study_id: int
    revision: int
    number: int


@dataclass(frozen=True)
class Screen:
    """The size and orientation of a stack's slices as they are shown."""

    width_mm: float
    height_mm: float
    letters: list[str]
    """Left, right, top and bottom."""

    @classmethod
    def of(cls, stack: Stack) -> Screen:
        turned = Orientation.of(stack.grid)
        width_mm, height_mm = (turned.size * turned.pixel_mm).tolist()
        ends = (sign * step for step in turned.steps_mm for sign in (-1, 1))
        return cls(width_mm, height_mm, [direction_letters(end) for end in ends])


def study_at(ledger: Ledger, study_id: int, revision: int) -> Study:
    """Read a study, unless it has changed since `revision`."""
    if study_with_images(ledger, study_id).revision != revision:
        raise InputError("The study has changed since this page was opened. Reload it.")
    return _study(ledger, study_id, revision)


def stack_with(ledger: Ledger, series: StackReference, index: int) -> Stack:
    """Find a stack, and refuse one that lacks the slice."""
    stacks = study_at(ledger, series.study_id, series.revision).stacks
    if series.number >= len(stacks) or index >= len(stacks[series.number].frames):
        raise NotFoundError("The study has no such slice.")
    return stacks[series.number]


@lru_cache(maxsize=2)
def loaded(stack: Stack) -> tuple[Volume, tuple[float, float]]:
    """Give a stack's pixels, and the values that are usually drawn black and white."""
    volume = stack.open()
    return volume, default_window(volume)


def slice_png(
    ledger: Ledger, series: StackReference, index: int, window: tuple[float, float] | None
) -> bytes:
    """Draw a slice in radiological orientation; `window` is the values drawn black and white."""
    stack = stack_with(ledger, series, index)
    volume, usual = loaded(stack)
    black, white = window or usual
    plane = np.nan_to_num(Orientation.of(stack.grid).turn(volume.values[index]), nan=black)
    grey = np.clip((plane - black) / ((white - black) or 1), 0, 1) * 255
    Image.fromarray(grey.round().astype(np.uint8)).save(png := BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def slice_name(ledger: Ledger, series: StackReference, index: int) -> str:
    """Name a slice as a viewer does, such as "image 17"."""
    return stack_with(ledger, series, index).image_name(index)


def mark_path(mark: Mark, stack: Stack) -> str:
    """Give a mark as an SVG path, in millimetres from the top left of its slice."""
    border = mark.border_mm
    pixels = stack.grid.to_index(mark.long_axis_mm if border is None else border)[:, :0:-1] + 0.5
    points = "L".join(f"{x:.1f} {y:.1f}" for x, y in Orientation.of(stack.grid).to_mm(pixels))
    return f"M{points}{'' if border is None else 'Z'}"


def outline_paths(mask: Mask) -> dict[int, str]:
    """Give the edges of a mask's pixels on each slice as an SVG path, as `mark_path` does."""
    turned, paths = Orientation.of(mask.grid), {}
    width, height = turned.pixel_mm
    for index, plane in enumerate(mask.full()):
        if plane.any():
            inside = np.pad(turned.turn(plane.astype(np.float32)), 1)
            paths[index] = "".join(
                f"M{x * width:.2f} {y * height:.2f}{step}"
                for edges, step in (
                    (np.diff(inside, axis=0)[:, 1:], f"h{width:.2f}"),
                    (np.diff(inside, axis=1)[1:], f"v{height:.2f}"),
                )
                for y, x in np.argwhere(edges)
            )
    return paths


def forget_images() -> None:
    """Drop the studies and pixels that this process has cached, as after an erasure."""
    _study.cache_clear()
    loaded.cache_clear()
    forget_studies()


@lru_cache(maxsize=4)
def _study(ledger: Ledger, study_id: int, _revision: int) -> Study:
    study = load_study(ledger, study_id).study
    if study.conflict:
        raise InputError(study.conflict)
    return study
