"""What a new object inherits from its study: the patient, the study and the character set.

highdicom would copy them too, but it refuses a malformed date or sex and encodes names anew.
"""

from copy import copy
from datetime import datetime, tzinfo
from pathlib import Path

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_partial
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from pipelines.dicom.charsets import TEXT_VRS, UTF_8, CharacterSet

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
    """Read some attributes of a file. The rest of an enhanced image is slow to parse."""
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
        self._character_set = CharacterSet(header.get("SpecificCharacterSet") or None)
        # Values are copied as they are stored, because a PACS may compare them as bytes.
        self._stored = self._inherited(self._character_set)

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

    def adopt(self, dataset: Dataset, more_text: str = "") -> CharacterSet:
        """Give `dataset` the patient and study, and fit its text to the character set returned.

        That is the source's if it holds all text, such as a label drawn on another system.
        """
        texts = [each for each in dataset.iterall() if each.VR in TEXT_VRS and each.VM == 1]
        character_set, inherited = self._character_set, self._stored
        if not character_set.holds("".join(each.value for each in texts) + more_text):
            character_set, inherited = UTF_8, self._inherited(UTF_8)
        for each in texts:
            if (fitted := character_set.fit(each.value, each.VR)) != each.value:
                each.value = fitted
        if character_set.terms:
            dataset.SpecificCharacterSet = character_set.terms
        for element in inherited:
            dataset[element.tag] = element
        # Only then does pydicom write raw elements unchanged.
        encodings = character_set.encodings if character_set.terms else character_set.encodings[0]
        dataset.set_original_encoding(False, True, encodings)
        return character_set

    def _inherited(self, character_set: CharacterSet) -> list[RawDataElement]:
        elements = []
        for keyword in INHERITED:
            tag, vr, value = Tag(keyword), dictionary_VR(keyword), b""
            if tag in self.header:
                is_recoded = vr == "SQ" or character_set is not self._character_set
                stored = self.header[tag] if is_recoded else self.header.get_item(tag)
                value = _value_bytes(stored, character_set)
                value += (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
            if value or keyword in IDENTITY:
                elements.append(RawDataElement(tag, vr, len(value), value, 0, False, True))
        return elements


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
