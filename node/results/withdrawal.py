"""Taking a result back, from its stored objects alone: the source images may be long gone.

The encoders take the objects of one result as the destination got them. Headers are enough.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.sr.codedict import codes as standard

from node.results.author import Algorithm, Author
from node.results.context import ResultObject
from node.results.drawing.pages import Letterhead, draw_notice
from node.results.kinds import ResultKind
from node.results.objects.key_image import secondary_capture
from node.results.objects.key_objects import key_object_selection
from node.results.wording import WITHDRAWN
from pipelines.dicom.source import SourceObject
from pipelines.dicom.writing import Reference
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.study import Patient


def encode_rejection_note(
    results: Sequence[Dataset], reason: str, created: datetime, *, unsafe: bool = False
) -> ResultObject:
    """Build an IHE IOCM rejection note, which asks the archive to hide the objects.

    `unsafe` rejects them for patient safety, as for a wrong patient, rather than for quality.
    """
    author = _author(results, created, reason, unsafe)
    dataset = key_object_selection(
        author.new(0, "rejection note"),
        author,
        standard.DCM.RejectedForPatientSafetyReasons
        if unsafe
        else standard.DCM.RejectedForQualityReasons,
        reason,
        {Reference.to(result): "Rows" in result for result in results},
    )
    return ResultObject(ResultKind.REJECTION_NOTE, dataset)


def encode_withdrawn_image(
    results: Sequence[Dataset], reason: str, created: datetime
) -> ResultObject:
    """Build a key image that tells readers, since many archives ignore rejection notes."""
    author = _author(results, created, reason)
    numbers = sorted({int(result.SeriesNumber) for result in results})
    made = author.source.local_time(results[0].SeriesDate + results[0].SeriesTime)
    advice = (
        f"Disregard the result of {made:%Y-%m-%d %H:%M} in series {', '.join(map(str, numbers))}, "
        "and review any report that relied on it."
    )
    page = draw_notice("Result withdrawn", reason, advice, Letterhead.of(author), urgent=True)
    words = f"Result withdrawn. {reason} {advice}"
    return ResultObject(
        ResultKind.KEY_IMAGE, secondary_capture(author.new(1, WITHDRAWN), page, words)
    )


def refile(header: Dataset, patient: Patient, accession_number: str) -> None:
    """Put a result's header under another patient, for the objects that take it back."""
    header.decode()
    names_issuer = bool(header.get("IssuerOfPatientID"))
    for tag in list(header.group_dataset(0x0010).keys()):
        del header[tag]
    if not (patient.name + patient.id + patient.issuer + accession_number).isascii():
        header.SpecificCharacterSet = "ISO_IR 192"
    header.PatientName, header.PatientID, header.PatientSex = patient.name, patient.id, patient.sex
    header.PatientBirthDate = f"{patient.birth_date:%Y%m%d}" if patient.birth_date else ""
    header.AccessionNumber = accession_number
    if names_issuer:  # otherwise the issuer is only a name in our configuration
        header.IssuerOfPatientID = patient.issuer


def _author(results: Sequence[Dataset], created: datetime, *content: object) -> Author:
    if len({result.StudyInstanceUID for result in results}) != 1:
        raise ValueError("A withdrawal needs the objects of one result")
    first = results[0]
    equipment = first.ContributingEquipmentSequence[0]
    versions = equipment.SoftwareVersions
    uids = sorted(result.SOPInstanceUID for result in results)
    return Author(
        source=SourceObject(first),
        title=equipment.ContributionDescription,
        algorithm=Algorithm(
            name=equipment.ManufacturerModelName,
            versions=tuple(versions) if isinstance(versions, MultiValue) else (versions,),
            device_uid=equipment.DeviceUID,
        ),
        uid_seed=repr(("withdrawal", uids, created.isoformat(), content)),
        created=created,
        first_series_number=max(int(result.SeriesNumber) for result in results) + 1,
        is_phantom=PHANTOM_MARKER in first.SoftwareVersions,
    )
