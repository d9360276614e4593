"""Leaves out a lossy copy that has a UID of its own but lies in its original's series."""

from __future__ import annotations

from collections.abc import Hashable

from pipelines.imaging.objects import DicomObject

LOSSY_COPY = "A lossy copy of another image"


def without_lossy_copies(objects: list[DicomObject]) -> list[DicomObject]:
    """Those that are left out get a `reason`."""
    if not any(item.is_lossy for item in objects):
        return objects
    originals = {_place(item) for item in objects if item.slices and not item.is_lossy}
    kept = []
    for item in objects:
        if item.is_lossy and item.slices and _place(item) in originals:
            item.reason = LOSSY_COPY
        else:
            kept.append(item)
    return kept


def _place(item: DicomObject) -> Hashable:
    slices = ((one.number, one.position_mm, one.acquired, one.b_value) for one in item.slices)
    return item.series_uid, item.visit, *slices
