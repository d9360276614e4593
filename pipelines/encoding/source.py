"""What a new object inherits from its study: the patient, the study and the character set."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from datetime import datetime, tzinfo
from pathlib import Path

from pydicom import Dataset
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_partial
from pydicom.filewriter import write_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from pipelines.encoding.charsets import UTF_8, CharacterSet
from pipelines.encoding.elements import Item, to_dataset

IDENTITY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_OPTIONAL = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "OtherPatientIDsSequence",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
    "StudyDescription",
    "IssuerOfAccessionNumberSequence",
    "InstitutionName",
    "TimezoneOffsetFromUTC",
)
INHERITED = IDENTITY + _OPTIONAL


def read_only(path: Path, *keywords: str) -> Dataset:
    """Some attributes of a file. The rest of an enhanced image or an outline is slow to parse."""
    tags = [Tag(keyword) for keyword in keywords]
    last = int(max(tags))
    with path.open("rb") as file:
        return read_partial(
            file, lambda tag, *_: int(tag) > last, force=True, specific_tags=[*tags]
        )


class SourceObject:
    """One object of the study, whose identity new objects repeat."""

    def __init__(self, header: Dataset) -> None:
        self.header = header
        terms = header.get("SpecificCharacterSet") or None
        self._character_set = CharacterSet(
            list(terms) if isinstance(terms, MultiValue) else terms and [terms]
        )
        # Values are copied as they are stored, because a PACS may compare them as bytes.
        self._stored = self._inherited(self._character_set, header.get_item)

    @property
    def time_zone(self) -> tzinfo | None:
        """It governs all of an object's times, so ours too. None, for none stated, is local."""
        try:
            return datetime.strptime(str(self.header.get("TimezoneOffsetFromUTC")), "%z").tzinfo
        except ValueError:
            return None

    def local_time(self, digits: str) -> datetime:
        """A date and time written under `time_zone`."""
        written = datetime.strptime(digits, "%Y%m%d%H%M%S")
        return written.replace(tzinfo=self.time_zone).astimezone()

    def dataset(self, item: Item) -> Dataset:
        """`item` with the patient and study: in the source's character set if that holds its
        text, such as a label drawn on another system, and otherwise in UTF-8."""
        try:
            return to_dataset(self._stored | item, self._character_set)
        except UnicodeEncodeError:
            return to_dataset(self._inherited(UTF_8, self.header.__getitem__) | item, UTF_8)

    def _inherited(
        self, character_set: CharacterSet, get: Callable[[str], DataElement | RawDataElement]
    ) -> Item:
        item: Item = dict.fromkeys(IDENTITY, b"")
        for keyword in filter(self.header.__contains__, INHERITED):
            element = self.header[keyword] if keyword.endswith("Sequence") else get(keyword)
            if value := _value_bytes(element, character_set):
                item[keyword] = value
        return item


def _value_bytes(element: DataElement | RawDataElement, character_set: CharacterSet) -> bytes:
    if isinstance(element, RawDataElement):
        return element.value or b""
    if element.VR == "SQ":
        for child in element.value:
            child.decode()  # or its text would stay in the old character set
    element = copy(element)
    element.is_undefined_length = False
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, element, character_set.terms)
    return buffer.getvalue()[12 if element.VR in EXPLICIT_VR_LENGTH_32 else 8 :]
