"""Leaves out objects that repeat another: under the same UID, or lossy under one of their own."""

from collections.abc import Hashable

from pipelines.imaging.objects import DicomObject
from pipelines.imaging.stacks.splitting import grouped

COPY = "A copy of another file, with the same SOP Instance UID"
LOSSY_COPY = "A lossy copy of another image"


def without_copies(objects: list[DicomObject]) -> list[DicomObject]:
    """Keeps one of each object, and gives its copies a `reason`."""
    kept = _one_for_each_uid(objects)
    if not any(item.is_lossy for item in kept):
        return kept
    originals = {_place(item) for item in kept if item.slices and not item.is_lossy}
    for item in kept:
        if item.is_lossy and item.slices and _place(item) in originals:
            item.reason = LOSSY_COPY
    return [item for item in kept if item.reason != LOSSY_COPY]


def _one_for_each_uid(objects: list[DicomObject]) -> list[DicomObject]:
    """One object for each SOP Instance UID: a usable one, and of those the first."""
    kept = []
    for copies in grouped(objects, lambda item: item.instance and item.instance.sop_uid):
        first, *others = sorted(copies, key=lambda item: bool(item.reason))
        kept.append(first)
        for other in others:
            places = ([one.position_mm for one in item.slices] for item in (first, other))
            same = first.series_uid == other.series_uid and next(places) == next(places)
            reason = COPY if same else "A different object, but with the same SOP Instance UID"
            other.reason = other.reason or reason
    return kept


def _place(item: DicomObject) -> Hashable:
    slices = ((one.number, one.position_mm, one.acquired, one.b_value) for one in item.slices)
    return item.series_uid, item.visit, *slices
