"""De-identifies a study by allow-list, keeping what the pipelines read."""

import logging
import re
import shutil
import struct
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path

from pydicom import DataElement, Dataset, FileMetaDataset, dcmread
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.errors import InvalidDicomError
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag
from pydicom.uid import UID
from pydicom.values import convert_SQ

from node.collect import allowed
from node.collect.keys import Key
from node.net.transfer import DECODING_ERRORS
from node.spool.files import write_durably
from pipelines.dicom.parser import ParsedHeader, parse_file
from pipelines.dicom.tags import CREATOR, LIFTED, PRIVATE, USUAL, with_creator
from pipelines.identity import IMPLEMENTATION_CLASS_UID, PRODUCT, is_result_uid
from pipelines.imaging.study import Patient
from pipelines.parallel import Map

_DATES_AND_IDS = r"\d{6,}|\d{1,4}[-./]\d{1,2}[-./]\d{2,4}"
_IDENTIFIERS = ("PatientID", "OtherPatientIDs", "AccessionNumber")
_CREATORS = frozenset(creator for _, creator in PRIVATE)
_IMAGE_COMMENTS, _PATIENT_AGE, _BIRTH_DATE = 0x00204000, 0x00101010, 0x00100030
_OLDEST_YEARS = 89
"""Greater ages are rare enough to identify someone."""


@dataclass(frozen=True)
class Export:
    """How many of a study's objects were written, and why others were not."""

    objects: int
    left_out: Counter[str]
    """How many files, by reason."""


@contextmanager
def _values_unlogged() -> Iterator[None]:
    """pydicom quotes a value when it warns that the value is malformed."""
    logger = logging.getLogger("pydicom")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


class Pseudonymiser:
    """Pseudonymises one study. `patient` is as the archive or ledger has them, with the issuer."""

    def __init__(self, key: Key, patient: Patient, study_uid: str) -> None:
        self._key, self._patient = key, patient
        self.patient_id, self.study_id = key.patient(patient, study_uid), key.study(study_uid)
        self._shift = key.date_shift(self.patient_id)
        self._telling = re.compile(_DATES_AND_IDS)

    def export(self, files: Iterable[Path], folder: Path, each: Map = map) -> Export:
        """Write the study's scans and outlines. The folder appears only once it is whole."""
        draft = folder.with_name(f".{folder.name}.part")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700, parents=True)
        reasons = list(each(partial(self._export_file, folder=draft), files))
        if objects := reasons.count(None):
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        else:
            draft.rmdir()
        return Export(objects, Counter(filter(None, reasons)))

    def pseudonymise(self, source: Dataset) -> Dataset:
        self._telling = self._words_to_scrub(source)
        dataset = self._clean(source)
        dataset.PatientName = dataset.PatientID = self.patient_id
        dataset.AccessionNumber = dataset.StudyID = self.study_id
        dataset.PatientIdentityRemoved = "YES"
        dataset.DeidentificationMethod = f"{PRODUCT} allow-list with keyed pseudonyms"
        dataset.LongitudinalTemporalInformationModified = "MODIFIED"
        born, scanned = (str(dataset.get(k) or "") for k in ("PatientBirthDate", "StudyDate"))
        if born and (not scanned or int(scanned) - int(born) >= (_OLDEST_YEARS + 1) * 10_000):
            dataset.PatientBirthDate = ""
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = source.file_meta.TransferSyntaxUID
        dataset.file_meta.ImplementationClassUID = UID(IMPLEMENTATION_CLASS_UID)
        return dataset

    @_values_unlogged()
    def _export_file(self, path: Path, folder: Path) -> str | None:
        try:
            parse_file(path, ParsedHeader())  # proves it whole and within the limits
            source = dcmread(path)
            if is_result_uid(source.SOPInstanceUID):
                return "one of our own results"
            if reason := allowed.why_left_out(source):
                return reason
            dataset = self.pseudonymise(source)
            target = folder / f"{self._key.token('object', source.SOPInstanceUID)}.dcm"
            dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
        except (InvalidDicomError, *DECODING_ERRORS):
            return "damaged"
        write_durably(target, encoded.getvalue())
        return None

    def _words_to_scrub(self, source: Dataset) -> re.Pattern[str]:
        people = [str(source[tag].value) for tag in source.keys() if _vr(tag) == "PN"]  # noqa: SIM118
        names = re.findall(r"[^\W\d_]{2,}", " ".join([self._patient.name, *people]))
        ids = [self._patient.id, *(str(source.get(keyword) or "") for keyword in _IDENTIFIERS)]
        # Whole words only, and no titles, so that `Li` or `MR` does not take `Liver` with it.
        words = [
            rf"(?<![a-z]){re.escape(name)}(?![a-z])"
            for name in sorted(set(names))
            if name.casefold() not in ("mr", "ct", "dr", "md")
        ]
        words += [re.escape(text) for text in ids if len(text) > 3]
        return re.compile("|".join([*words, _DATES_AND_IDS]), re.IGNORECASE)

    def _clean(self, source: Dataset) -> Dataset:
        kept: dict[BaseTag, DataElement | RawDataElement] = {}
        vocabulary = USUAL
        for tag in sorted(source.keys()):
            element = source.get_item(tag)
            if not tag.is_private:
                cleaned = self._standard(source, tag)
            elif (name := vocabulary.names.get(tag)) is CREATOR:
                creator = str(source[tag].value).encode()
                vocabulary = with_creator(vocabulary, int(tag), creator)
                cleaned = source[tag] if creator.strip().upper() in _CREATORS else None
            else:
                cleaned = self._private(source, element, name) if name else None
            if cleaned is not None:
                kept[tag] = cleaned
        dataset = Dataset(kept, parent_encoding=source._character_set)
        # So that the values that were kept as bytes are written as they are.
        implicit, little_endian, *_ = source.original_encoding
        dataset.set_original_encoding(implicit, little_endian, source.original_character_set)
        return dataset

    def _standard(self, source: Dataset, tag: BaseTag) -> DataElement | RawDataElement | None:
        vr = _vr(tag)
        if not vr or tag in allowed.REMOVED:
            return None
        if tag in allowed.UNCHANGED:
            return source.get_item(tag)
        if tag == _PATIENT_AGE:
            age = re.fullmatch(r"(\d{3})([DWMY])", str(source[tag].value))
            too_old = age and age[2] == "Y" and int(age[1]) > _OLDEST_YEARS
            return DataElement(tag, vr, "090Y" if too_old else age[0] if age else "")
        if tag.group in allowed.PERSONAL_GROUPS and tag != _BIRTH_DATE:
            return None
        if tag in allowed.TYPED_TEXT:
            text = str(source[tag].value or "")
            scrubbed = self._telling.sub("X", text) if len(text) <= allowed.LONGEST_TEXT else "X"
            return DataElement(tag, vr, scrubbed)
        if tag == _IMAGE_COMMENTS:  # where Canon writes the b-value
            b_value = re.search(r"\bb\s*=\s*[\d.]{1,7}", str(source[tag].value), re.IGNORECASE)
            return DataElement(tag, vr, b_value[0]) if b_value else None
        if vr in allowed.NUMBERS_AND_CODES:
            return source.get_item(tag)
        if vr == "SQ":
            return DataElement(tag, vr, [self._clean(item) for item in source[tag].value])
        if vr in ("UI", "DA", "DT"):
            value = source[tag].value or ""
            values = map(str, value if isinstance(value, MultiValue) else [value])
            return DataElement(
                tag, vr, "\\".join(map(self._uid if vr == "UI" else self._date, values))
            )
        # Emptied rather than removed, since the standard requires many of them to be present.
        return DataElement(tag, vr, "") if vr in ("PN", "LO", "SH") else None

    def _private(
        self, source: Dataset, element: DataElement | RawDataElement, name: str
    ) -> DataElement | RawDataElement | None:
        value = element.value
        if name in LIFTED:
            if element.VR in (None, "UN") and isinstance(value, bytes):
                items = convert_SQ(value, True, True)
            else:
                items = source[element.tag].value
            return DataElement(element.tag, "SQ", [self._clean(item) for item in items or ()])
        if name == "SiemensImageHeader":
            header = _csa_with_b_value_only(value or b"")
            return DataElement(element.tag, "OB", header) if header else None
        return element

    def _uid(self, uid: str) -> str:
        return uid if not uid or uid.startswith("1.2.840.10008.") else self._key.uid(uid)

    def _date(self, text: str) -> str:
        try:
            shifted = date.fromisoformat(text[:8]) + self._shift
        except (ValueError, OverflowError):
            return ""
        return shifted.isoformat().replace("-", "") + text[8:]


@lru_cache(maxsize=4096)
def _vr(tag: int) -> str:
    """Empty for what the standard does not define, and for overlays and curves."""
    return dictionary_VR(tag) if dictionary_has_tag(tag) else ""


def _csa_with_b_value_only(header: bytes) -> bytes | None:
    """Siemens' header also holds UIDs and dates."""
    at = header.find(b"B_value\0")
    if at < 0 or not (number := re.match(rb" *\d+(\.\d*)?", header[at + 100 : at + 132])):
        return None
    value = number[0].ljust(35) + b"\0"
    tag = struct.pack("<64si4s3i4i", b"B_value", 1, b"IS", 6, 1, 77, 36, 36, 77, 36)
    return b"SV10\4\3\2\1" + struct.pack("<2I", 1, 77) + tag + value
