"""What an object says of its patient and study, and whether a study's objects agree."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache

from pipelines.dicom.attributes import AttributeKey, RawValues
from pipelines.dicom.parser import Raw
from pipelines.imaging.study import Patient

_READ = AttributeKey("""
    SpecificCharacterSet PatientID IssuerOfPatientID PatientName PatientBirthDate PatientSex
    StudyDate StudyTime StudyDescription AccessionNumber
""")


@dataclass(frozen=True)
class StudyIdentity:
    """The patient, time, description and accession number that one object states."""

    patient: Patient
    started: datetime | None
    description: str
    accession_number: str


def read_identity(raw: Raw) -> StudyIdentity:
    """Reads a parsed header's `StudyIdentity`. A bad value reads as empty."""
    return _identity(_READ.values(raw))


@lru_cache(maxsize=64)
def _identity(values: RawValues) -> StudyIdentity:
    header = _READ.attributes(values)
    day = header.day("StudyDate")
    patient = Patient(
        header.text("PatientID"),
        header.text("IssuerOfPatientID"),
        header.text("PatientName").rstrip("="),
        header.day("PatientBirthDate"),
        header.code("PatientSex"),
    )
    started = header.moment("StudyTime", day) or (datetime.combine(day, time()) if day else None)
    return StudyIdentity(
        patient, started, header.text("StudyDescription"), header.text("AccessionNumber")
    )


def mixed_patients(
    of_all: Collection[StudyIdentity], of_images: Collection[StudyIdentity]
) -> str | None:
    """Says how a study's objects disagree about the patient; None if they agree.

    Viewers garble names and dates, so only the id is compared on their objects.
    """
    comparisons: tuple[tuple[str, Collection[StudyIdentity], Callable[[Patient], object]], ...] = (
        ("Patient IDs", of_all, lambda patient: patient.id),
        ("issuers of the Patient ID", of_images, lambda patient: patient.issuer.casefold()),
        ("patient names", of_images, lambda patient: _comparable_name(patient.name)),
        ("birth dates", of_images, lambda patient: patient.birth_date),
    )
    for what, visits, value in comparisons:
        if (count := len({value(visit.patient) for visit in visits} - {"", None})) > 1:
            return f"The study mixes patients: its objects have {count} different {what}"
    return None


def _comparable_name(name: str) -> str:
    """Family and given name in the first script, without case, spacing or punctuation."""
    first_script = next(filter(None, name.split("=")), "")
    letters = re.sub(r"[\W_]", "", "".join(first_script.split("^")[:2]))
    # Workstations garble or drop accented letters.
    return (re.sub("[^0-9A-Za-z]", "", letters) or letters).casefold()
