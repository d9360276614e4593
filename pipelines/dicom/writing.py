"""What every object that coread adds to a study shares, around highdicom's constructors.

highdicom builds from source datasets, and refuses many that scanners write. So it gets clean
stand-ins, and `NewObject.complete` then gives the object its patient and study.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pydicom import Dataset, FileMetaDataset
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID, ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from pipelines.dicom.charsets import TEXT_VRS, CharacterSet, valid_text
from pipelines.dicom.source import IDENTITY, SourceObject
from pipelines.identity import IMPLEMENTATION_CLASS_UID, PRODUCT, VERSION

_TIMED = ("InstanceCreation", "Content", "PresentationCreation", "StructureSet", "Series")


def dataset_of(**attributes: Any) -> Dataset:
    """Make a dataset by keywords. None leaves an attribute out; a dict is a sequence's item."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, _valid(value, dictionary_VR(keyword)))
    return dataset


def _valid(value: Any, vr: str) -> Any:
    if vr == "SQ":
        items = [value] if isinstance(value, dict | Dataset) else value
        return [dataset_of(**item) if isinstance(item, dict) else item for item in items]
    if isinstance(value, list | tuple):
        return [_valid(each, vr) for each in value]
    if vr == "DS" and not isinstance(value, str):
        return f"{value:.9g}"  # with a sign, a point and an exponent, its 16 characters
    return valid_text(value, vr) if vr in TEXT_VRS else value


class Reference(NamedTuple):
    """An object that a new one points to, or one frame or segment of it."""

    series_uid: str
    sop_class_uid: str
    sop_uid: str
    frame_number: int | None = None
    segment_number: int | None = None

    @classmethod
    def to(cls, target: Dataset) -> Reference:
        return cls(target.SeriesInstanceUID, target.SOPClassUID, target.SOPInstanceUID)

    def item(self) -> Dataset:
        return dataset_of(
            ReferencedSOPClassUID=self.sop_class_uid,
            ReferencedSOPInstanceUID=self.sop_uid,
            ReferencedFrameNumber=self.frame_number,
        )


def by_series(references: Iterable[Reference], keyword: str) -> list[Dataset]:
    """List Referenced Series Sequence items, each with its whole objects under `keyword`."""
    series: dict[str, list[Dataset]] = {}
    for reference in dict.fromkeys(Reference(*each[:3]) for each in references):
        series.setdefault(reference.series_uid, []).append(reference.item())
    return [dataset_of(SeriesInstanceUID=uid, **{keyword: items}) for uid, items in series.items()]


def stand_in(reference: Reference | None = None, **attributes: Any) -> Dataset:
    """Make a source dataset for highdicom. The first of a list needs `BLANK_IDENTITY`."""
    series, sop_class, sop = (reference or ("1.2", SecondaryCaptureImageStorage, "1.2"))[:3]
    uids = {"SeriesInstanceUID": series, "SOPClassUID": sop_class, "SOPInstanceUID": sop}
    return dataset_of(**attributes | uids | {"StudyInstanceUID": "1.2"})


BLANK_IDENTITY: dict[str, Any] = dict.fromkeys(IDENTITY, "") | {"PatientName": "^"}


@dataclass(frozen=True, kw_only=True)
class NewObject:
    """The UIDs, series, time and equipment of an object that joins the study of `source`."""

    source: SourceObject
    sop_uid: str
    series_uid: str
    series_number: int
    description: str
    created: datetime
    instance_number: int = 1
    equipment: Mapping[str, Any] = field(default_factory=dict)
    """By keyword, attributes that add to or replace coread's name and version."""

    def arguments(self) -> dict[str, Any]:
        """What each of highdicom's constructors requires."""
        return {
            "sop_instance_uid": self.sop_uid,
            "series_instance_uid": self.series_uid,
            "series_number": self.series_number,
            "instance_number": self.instance_number,
            "manufacturer": PRODUCT,
            "manufacturer_model_name": PRODUCT,
            "software_versions": VERSION,
            "device_serial_number": "0",
        }

    def in_study(self, references: Iterable[Reference]) -> dict[str, Any] | None:
        """A hierarchical reference (PS3.3 table C.17-3); None if there is nothing to refer to."""
        series = by_series(references, "ReferencedSOPSequence")
        study_uid = self.source.header.get("StudyInstanceUID", "")
        return (
            series and {"StudyInstanceUID": study_uid, "ReferencedSeriesSequence": series}
        ) or None

    def complete(self, dataset: Dataset, more_text: str = "", **attributes: Any) -> CharacterSet:
        """Make `dataset` ready for `save_as`, with `attributes` set, or removed where None.

        Nothing is left of highdicom's clock, so the same arguments give the same bytes.
        """
        created = self.created.astimezone(self.source.time_zone)
        common = {
            "SOPInstanceUID": self.sop_uid,
            "InstanceNumber": self.instance_number,
            "SeriesInstanceUID": self.series_uid,
            "SeriesNumber": self.series_number,
            "SeriesDescription": self.description,
            "Manufacturer": PRODUCT,
            "ContributingEquipmentSequence": None,
        }
        for event in _TIMED:
            if event in ("InstanceCreation", "Series") or f"{event}Date" in dataset:
                common[f"{event}Date"] = f"{created:%Y%m%d}"
                common[f"{event}Time"] = f"{created:%H%M%S.%f}".removesuffix(".000000")
        attributes = {**common, **self.equipment, **attributes}
        for keyword in attributes:
            dataset.pop(keyword, None)
        dataset.update(dataset_of(**attributes))
        if "PixelData" in dataset:
            dataset["PixelData"].VR = "OB"
        add_file_meta(dataset)
        return self.source.adopt(dataset, more_text)


def add_file_meta(dataset: Dataset) -> None:
    """Give `dataset` coread's file header, for Explicit VR Little Endian."""
    meta = dataset.file_meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength = 0  # pydicom fills it in on saving
    meta.FileMetaInformationVersion = b"\x00\x01"
    meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    meta.TransferSyntaxUID = ExplicitVRLittleEndian
    meta.ImplementationClassUID = UID(IMPLEMENTATION_CLASS_UID)
    meta.ImplementationVersionName = f"{PRODUCT} {VERSION}"[:16]
    dataset.preamble = bytes(128)
