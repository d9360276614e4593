"""Whose study it is, where its objects or the PACS disagree."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from node.ledger.schema.studies import InstanceRow
from pipelines.imaging.identity import StudyIdentity, mixed_patients
from pipelines.imaging.objects import ObjectRole, read_object
from pipelines.imaging.study import Patient

CLEAR_MAJORITY = 2 / 3


@dataclass(frozen=True)
class Claim:
    """What one object says of its patient."""

    sop_uid: str
    visit: StudyIdentity
    scanned: bool
    """An image from the scanner, and not a viewer's mark or screenshot."""
    is_stray: bool = False
    """Whether it was set aside already."""

    @classmethod
    def read(cls, row: InstanceRow, spool_dir: Path) -> Self | None:
        found = read_object(spool_dir / row.path)
        scanned = found.role in (ObjectRole.IMAGE, ObjectRole.PHOTOGRAPH) and not found.reason
        is_stray = row.set_aside is not None
        return cls(row.sop_uid, found.visit, scanned, is_stray) if found.visit else None

    @property
    def patient(self) -> Patient:
        return self.visit.patient

    def contradicts(self, patient: Patient) -> bool:
        return differ(self.patient, patient, by_id_alone=not self.scanned)


@dataclass(frozen=True, kw_only=True)
class PacsWord:
    """What the PACS says of a study."""

    patient: Patient | None
    """None if it has images of the study under several patients."""
    listed: Collection[str]
    """Those of our objects that it has."""
    refetched: bool
    """Whether our copies of those are the ones that it now gives out."""


def differ(one: Patient, other: Patient, *, by_id_alone: bool = False) -> bool:
    """Whether a study with objects of both would mix patients."""
    both = [StudyIdentity(patient, None, "", "") for patient in (one, other)]
    return one != other and bool(mixed_patients(both, () if by_id_alone else both))


def owner_of(
    claims: Sequence[Claim],
    recorded: Patient | None,
    vouched: Collection[str],
    word: PacsWord | None,
) -> Patient | None:
    """The patient whose study it is, or None if that would be a guess.

    `recorded` is the patient, once an answer or a note has settled that, and `vouched` are the
    objects that it named.
    """
    images = [claim for claim in claims if claim.scanned]
    owner = _by_images(images, recorded, vouched)
    if not (word and word.patient) or (owner and owner.id == word.patient.id):
        return owner
    theirs = [image for image in images if image.patient.id == word.patient.id]
    ours = [image for image in images if owner and image.patient.id == owner.id]
    if any(image.sop_uid in word.listed for image in ours):
        # If its objects still name our patient, only its index differs, and a result joins them.
        overruled = not word.refetched
    else:
        overruled = 2 * len(theirs) >= len(ours)  # or else all that it has is a stray
    return (_majority(theirs) or word.patient) if overruled else owner


def _by_images(
    images: Sequence[Claim], recorded: Patient | None, vouched: Collection[str]
) -> Patient | None:
    if recorded is None:
        return _majority(images)
    images = [image for image in images if not image.is_stray]
    # Only the very same images, sent again, can say that they were under the wrong patient.
    if witnessed := _majority([image for image in images if image.sop_uid in vouched]):
        return witnessed
    if own := [image for image in images if image.patient.id == recorded.id]:
        return _majority(own)
    return recorded if vouched or len(images) < 2 else _majority(images)


def _majority(images: Sequence[Claim]) -> Patient | None:
    patients = Counter(image.patient for image in images if image.patient.id)
    patients = patients or Counter(image.patient for image in images)
    for patient, _ in patients.most_common(1):
        agreeing = sum(count for other, count in patients.items() if not differ(patient, other))
        if agreeing >= CLEAR_MAJORITY * patients.total():
            return patient
    return None
