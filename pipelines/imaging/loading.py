"""Fills a stack's volume with real values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipelines.dicom.pixels import read_frames
from pipelines.dicom.values import ValueTransform, adc_unit_mm2_s
from pipelines.errors import InputError
from pipelines.imaging.grid import Volume
from pipelines.imaging.study import Frame, Instance, Kind, Stack
from pipelines.parallel import in_threads


def load_stack(stack: Stack) -> Volume:
    values = _trace(stack) if stack.repeats else _load(stack, stack.frames)
    if stack.kind is Kind.ADC:
        unit = (stack.frames[0].scale or ValueTransform()).unit
        values *= stack.adc_unit_mm2_s or adc_unit_mm2_s(values, unit, stack.description)
    return Volume(values, stack.grid)


def _trace(stack: Stack) -> NDArray[np.float32]:
    """Signal falls exponentially with diffusion, so directions take their geometric mean."""
    share = 1 / len(stack.all_frames)
    values = np.full(stack.grid.shape, 1 if stack.b_value else 0, np.float32)
    for frames in stack.all_frames:
        if stack.b_value:
            values *= np.maximum(_load(stack, frames), 0) ** share
        else:
            values += _load(stack, frames) * share
    return values


def _load(stack: Stack, frames: Sequence[Frame]) -> NDArray[np.float32]:
    values = np.empty(stack.grid.shape, np.float32)
    signal = stack.modality == "MR" and stack.kind is not Kind.ADC
    places: defaultdict[Instance, list[int]] = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.instance].append(place)

    def fill(instance: Instance) -> None:
        if instance.pixels is None:
            raise InputError("An image of the stack has no pixel data")
        form = instance.pixels.format
        # HU and ADC mean the same however they are drawn; plain signal means bright.
        inverted = signal and form.photometric == "MONOCHROME1" and form.dtype.kind != "f"
        indices = [(frames[place].number or 1) - 1 for place in places[instance]]
        arrays = read_frames(instance.path, instance.pixels, indices)
        for place, stored in zip(places[instance], arrays, strict=True):
            if inverted:
                stored = (-1 if form.dtype.kind == "i" else 2**form.bits_stored - 1) - stored
            (frames[place].scale or ValueTransform()).apply(stored, values[place], signal=signal)
            if form.dtype.kind == "f":
                # Float maps mark voxels that were not fitted as NaN, where integer ones have 0.
                np.nan_to_num(values[place], copy=False, posinf=0, neginf=0)

    if any(instance.pixels and instance.pixels.format.is_compressed for instance in places):
        in_threads(fill, places)
    else:
        for instance in places:
            fill(instance)
    return values
