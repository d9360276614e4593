"""Puts an outline that was saved under a Study Instance UID of its own back with its images."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipelines.dicom.parser import ParsedHeader, opened
from pipelines.imaging.identity import StudyIdentity, mixed_patients
from pipelines.imaging.objects import DicomObject, ObjectRole

OUTLINE_MODALITIES = frozenset({"SEG", "RTSTRUCT"})
OTHER_PATIENT = "An outline names the images of another study, whose patient is not the same"

# Referenced SOP Instance UID or Series Instance UID, and its length in explicit or implicit VR.
_REFERENCE = re.compile(
    rb"(?:\x08\x00\x55\x11|\x20\x00\x0e\x00)(?:UI(.)\x00|(.)\x00\x00\x00)", re.DOTALL
)


def refile_outlines(objects: Sequence[DicomObject]) -> None:
    """Move each outline of a study with no slices to the one study whose images it names.

    Across patients it stays where it is, with the reason.
    """
    with_slices = {item.study_uid for item in objects if item.slices}
    apart = [item for item in objects if _is_outline(item) and item.study_uid not in with_slices]
    if not apart:
        return
    images = [(item, item.instance.sop_uid) for item in objects if item.instance and item.slices]
    for outline in apart:
        uids = uids_named_in(outline.path)
        named = [image for image, uid in images if uid in uids or image.series_uid in uids]
        if len({image.study_uid for image in named}) != 1:
            continue
        if _is_one_patient({item.visit for item in (outline, *named) if item.visit}):
            outline.study_uid = named[0].study_uid
        else:
            outline.reason = OTHER_PATIENT


def uids_named_in(path: Path) -> set[str]:
    """The UIDs of the instances and series that a file names, at any depth."""

    def uids() -> Iterator[bytes]:
        with opened(path, ParsedHeader()) as (data, start):
            for found in _REFERENCE.finditer(data, start):
                yield data[found.end() : found.end() + ord(found[1] or found[2])]

    return {uid.strip(b" \0").decode("ascii", "replace") for uid in uids()}


def _is_outline(item: DicomObject) -> bool:
    modality = item.instance and item.instance.modality
    return item.role is ObjectRole.ANNOTATION and modality in OUTLINE_MODALITIES


def _is_one_patient(visits: set[StudyIdentity]) -> bool:
    return len({visit.patient.id for visit in visits}) == 1 and not mixed_patients(visits, visits)
