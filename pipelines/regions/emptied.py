"""A lesion is taken back by emptying its segment in a result, and saving that as a new SEG."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID

from pipelines.dicom.source import read_only
from pipelines.errors import InputError
from pipelines.identity import derived_uid
from pipelines.imaging.study import Instance, Study
from pipelines.regions.annotation import Drawing, Outline
from pipelines.regions.fields import created, items, reading, text
from pipelines.regions.placing import PlacedMark
from pipelines.regions.readers.annotations import read_annotations
from pipelines.regions.readers.seg import Segments

Source = Outline | PlacedMark

OWN_UID = "Marked in this study as "
"""Ends the description of a segment whose Tracking UID is the prior's, before that of its mark."""


@dataclass(frozen=True)
class _Emptied:
    instance: Instance
    tracking_uid: str
    created: str


def tracking_uid_of(source: Source) -> str:
    """Returns the Tracking UID in a source's file, or one that lasts as long as the file does."""
    drawn = _saved(source)
    if drawn.tracking_uid and UID(drawn.tracking_uid, validation_mode=0).is_valid:
        return drawn.tracking_uid
    place = drawn.number if isinstance(drawn, Outline) else drawn.points.tolist()
    return derived_uid("lesion", drawn.instance.sop_uid, place)


def taken_back(study: Study, sources: Sequence[Source]) -> dict[Source, Instance]:
    """The outlines and marks of lesions that were emptied since, each with the SEG that says so."""
    found: dict[Source, Instance] = {}
    uids = {source: tracking_uid_of(source) for source in sources}
    for instance, annotation in read_annotations(study).items():
        if instance.modality != "SEG" or annotation.problem:
            continue
        # Pixels are read only for a segment that continues a lesion from another file.
        tracked = {uid for source, uid in uids.items() if _saved(source).instance != instance}
        for segment in _emptied(instance, annotation.outlines, frozenset(tracked)):
            older = [source for source in sources if _is_older(source, segment)]
            named = [source for source in older if uids[source] == segment.tracking_uid]
            for source in older:
                if source in named or any(_mark_one_lesion(source, other) for other in named):
                    found[source] = instance
    return found


@lru_cache(maxsize=16)
def _emptied(
    instance: Instance, outlines: tuple[Outline, ...], tracked: frozenset[str]
) -> tuple[_Emptied, ...]:
    if not tracked:
        return ()
    try:
        with reading(instance):
            segments = items(read_only(instance.path, "SegmentSequence"), "SegmentSequence")
            own = {text(segment, "TrackingUID"): _own_uid(segment) for segment in segments}
            uids = tracked.intersection(own.values())
            if not uids:
                return ()
            dataset = instance.dataset()
            frames = Segments(dataset)
            # A segment with no frames is not among the outlines.
            filled = {
                own[outline.tracking_uid]
                for outline in outlines
                if own.get(outline.tracking_uid) in uids
                and any(plane.pixels.size for plane in frames.planes(outline).planes)
            }
            gone = {uid for pair in own.items() if pair[1] in uids - filled for uid in pair}
            return tuple(_Emptied(instance, uid, created(dataset)) for uid in sorted(gone))
    except InputError:
        return ()  # the damage is reported when its outlines are read


def _own_uid(segment: Dataset) -> str:
    _, found, uid = text(segment, "SegmentDescription").rpartition(OWN_UID)
    return uid if found else text(segment, "TrackingUID")


def _saved(source: Source) -> Outline | Drawing:
    return source if isinstance(source, Outline) else source.drawing


def _is_older(source: Source, segment: _Emptied) -> bool:
    drawn = _saved(source)
    # A UID that was derived from this very file proves the order, whatever the clocks say.
    derived = not drawn.tracking_uid and tracking_uid_of(source) == segment.tracking_uid
    return derived or drawn.created <= segment.created


def _mark_one_lesion(one: Source, other: Source) -> bool:
    if not (isinstance(one, PlacedMark) and isinstance(other, PlacedMark)):
        return False
    apart_mm = np.linalg.norm(one.mark.centre_mm - other.mark.centre_mm)
    same_frame = one.frame_of_reference_uid == other.frame_of_reference_uid
    return same_frame and bool(apart_mm <= max(one.mark.length_mm, other.mark.length_mm) / 2)
