"""Shows a study's slices, and saves a caliper drawn on one as a viewer would."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import dcmread

from node.admin.detail import study_with_images
from node.errors import NotFoundError
from node.ledger import commands
from node.ledger.database import Ledger
from node.ledger.studies.marks import add_mark
from node.receive.receiver import store_object
from node.results.drawing.slices import Orientation, default_window, direction_letters
from node.route.stored import forget_studies, load_study
from node.spool.incoming import InstanceOrigin
from node.spool.scratch import scratch_dir
from pipelines.errors import InputError
from pipelines.imaging import Stack, Volume
from pipelines.regions.marks import Mark, Shape
from pipelines.regions.saving import write_presentation_state
from pipelines.registry import load_pipeline

SHORTEST_MM = 2.0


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


def stacks_of(ledger: Ledger, study_id: int, revision: int) -> tuple[Stack, ...]:
    """Give a study's stacks, unless it has changed since `revision`."""
    if study_with_images(ledger, study_id).revision != revision:
        raise InputError("The study has changed since this page was opened. Reload it.")
    return _stacks(ledger, study_id, revision)


def slice_png(
    ledger: Ledger, series: StackReference, index: int, window: tuple[float, float] | None
) -> bytes:
    """Draw a slice in radiological orientation; `window` is the values drawn black and white."""
    stack = _stack(ledger, series, index)
    volume, usual = _loaded(stack)
    black, white = window or usual
    plane = np.nan_to_num(Orientation.of(stack.grid).turn(volume.values[index]), nan=black)
    grey = np.clip((plane - black) / ((white - black) or 1), 0, 1) * 255
    Image.fromarray(grey.round().astype(np.uint8)).save(png := BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def slice_name(ledger: Ledger, series: StackReference, index: int) -> str:
    """Name a slice as a viewer does, such as "image 17"."""
    return _stack(ledger, series, index).image_name(index)


def save_mark(
    ledger: Ledger, actor: str, series: StackReference, index: int, ends: list[float], pipeline: str
) -> float:
    """Store a caliper in its study, and ask for the pipeline.

    `ends` is x, y, x, y as shares of the picture. Gives the caliper's length.
    """
    load_pipeline(pipeline)
    stack, settings = _stack(ledger, series, index), ledger.settings
    pixels = Orientation.of(stack.grid).to_pixels(np.reshape(ends, (2, 2)))
    mark = Mark.on_slice(stack.grid, index, Shape.LINE, pixels, f"coread {pipeline}")
    if mark.length_mm < SHORTEST_MM:
        raise InputError(f"Draw a line across the lesion, at least {SHORTEST_MM:g} mm long.")
    with tempfile.TemporaryDirectory(dir=scratch_dir(settings)) as folder:
        path = write_presentation_state(Path(folder, "mark"), stack, [mark], created=datetime.now())
        content, sop_uid = path.read_bytes(), str(dcmread(path).SOPInstanceUID)
    where = f"{mark.length_mm:.0f} mm on {stack.image_name(index)} of series {stack.series_number}"
    store_object(ledger, content, InstanceOrigin("MONITOR", settings.receive.ae_title))
    with ledger.write() as tx:
        commands.ask(tx, actor, series.study_id, pipeline)
        add_mark(tx, actor, series.study_id, sop_uid, where)
    return mark.length_mm


def forget_images() -> None:
    """Drop the studies and pixels that this process has cached, as after an erasure."""
    _stacks.cache_clear()
    _loaded.cache_clear()
    forget_studies()


def _stack(ledger: Ledger, series: StackReference, index: int) -> Stack:
    stacks = stacks_of(ledger, series.study_id, series.revision)
    if series.number >= len(stacks) or index >= len(stacks[series.number].frames):
        raise NotFoundError("The study has no such slice.")
    return stacks[series.number]


@lru_cache(maxsize=4)
def _stacks(ledger: Ledger, study_id: int, _revision: int) -> tuple[Stack, ...]:
    study = load_study(ledger, study_id).study
    if study.conflict:
        raise InputError(study.conflict)
    return study.stacks


@lru_cache(maxsize=2)
def _loaded(stack: Stack) -> tuple[Volume, tuple[float, float]]:
    volume = stack.load()
    return volume, default_window(volume)
