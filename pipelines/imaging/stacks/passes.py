"""Tells apart passes through the patient whose slices fall between each other's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.arrays import Floats, Indices
from pipelines.imaging.stacks.slices import Slice

_MIN_SLICES = 3
_TIGHT = 0.75
"""A step under this share of the thickness, or of a pass's own step, is too tight."""


def interleaved_passes(slices: Sequence[Slice], depths_mm: Floats) -> list[list[Slice]]:
    """The passes among slices in order of depth, one to a place; none if they are one volume.

    Instance Number cannot be relied on here: archives restart it, or renumber by position.
    """
    if len(slices) <= _MIN_SLICES:
        return []
    steps = np.diff(depths_mm)
    attributes = slices[0].attributes
    thickness_mm = attributes.thickness_mm or (np.inf if attributes.modality == "CT" else 0)
    overlap = steps.min() < _TIGHT * thickness_mm
    candidates = [
        _in_turn([item.acquisition_number for item in slices], steps),
        _in_turn([item.acquired for item in slices], steps),
        _two_lattices(depths_mm) if overlap else [],
    ]
    for passes in filter(None, candidates):
        own_mm = float(np.median(np.concatenate([np.diff(depths_mm[one]) for one in passes])))
        # The packets of one MR scan fill each other's gaps evenly, and do not overlap.
        are_packets = not overlap and steps.min() > 0.9 * own_mm / len(passes)
        if steps.min() < _TIGHT * own_mm and not are_packets:
            return [[slices[at] for at in one] for one in passes]
    return []


def _in_turn(stamps: list[Any], steps: Floats) -> list[Indices]:
    """A new pass begins when a later acquisition returns to where the table has just been."""
    if None in stamps:
        return []
    blocks: dict[Any, list[int]] = {}
    for at, stamp in enumerate(stamps):
        blocks.setdefault(stamp, []).append(at)
    passes: list[list[int]] = []
    first, last = 0, len(stamps)
    for _, block in sorted(blocks.items()):
        if (block[0] < last and block[-1] > first) or not passes:
            passes.append([])
            first, last = block[0], block[-1]
        passes[-1] += block
        first, last = min(first, block[0]), max(last, block[-1])
    found = [np.sort(one) for one in passes]
    if not 1 < len(found) <= len(stamps) / 2:
        return []
    # A stamp that changes within a pass may be a clock's jitter, which must not split a volume.
    is_jitter = len(blocks) > len(passes) and (
        min(map(len, found)) < _MIN_SLICES or np.ptp(steps) < 0.1 * steps.min()
    )
    return [] if is_jitter else found


def _two_lattices(depths_mm: Floats) -> list[Indices]:
    """With no header to go by: steps that are short and long by turns."""
    steps = np.diff(depths_mm)
    short = np.flatnonzero(steps < 1.1 * steps.min())
    if len(short) < _MIN_SLICES:
        return []
    period_mm = float(np.median(np.diff(depths_mm[short])))
    if steps.min() > 0.45 * period_mm:
        return []
    second = np.zeros(len(depths_mm), bool)
    second[short + 1] = True
    turns = (depths_mm - depths_mm[short[0] + 1]) / period_mm
    second |= np.abs(turns - turns.round()) < 0.05
    found = [np.flatnonzero(~second), np.flatnonzero(second)]
    is_even = all(np.allclose(np.diff(depths_mm[one]), period_mm, rtol=0.05) for one in found)
    return found if is_even else []
