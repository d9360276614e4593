"""DICOM files as things to send: what they are, and where their dataset begins."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian

from node.net.classes import UNCOMPRESSED
from node.net.transfer import DECODING_ERRORS
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import ParsedHeader, parse_file
from pipelines.errors import InputError

LARGEST_META_BYTES = 64 * 1024
_DIRECTORY = "1.2.840.10008.1.3.10"


class NotAnObjectError(InputError):
    """The file is not a DICOM object, so it was never meant to be sent."""


@dataclass(frozen=True, slots=True)
class DicomFile:
    """A file to send: its UIDs, and the offset at which its dataset begins."""

    path: Path
    sop_class_uid: str
    sop_uid: str
    transfer_syntax: str
    dataset_start: int

    @classmethod
    def read(cls, path: Path, *, whole: bool = False) -> Self:
        """Unless it must be `whole`, damage after the UIDs is for the receiver to judge."""
        scan = ParsedHeader()
        with contextlib.suppress(*() if whole else (InputError,)):
            parse_file(path, scan)
        if not scan.syntax:
            raise NotAnObjectError("Not a DICOM file")
        header = Attributes(scan.raw)
        # Anonymisers often leave the old UID in the file meta information.
        sop_class_uid = header.code("SOPClassUID") or header.code("MediaStorageSOPClassUID")
        sop_uid = header.code("SOPInstanceUID") or header.code("MediaStorageSOPInstanceUID")
        if sop_class_uid == _DIRECTORY:
            raise NotAnObjectError("A DICOMDIR index")
        if not all(map(is_usable_uid, (sop_class_uid, sop_uid, scan.syntax))):
            raise InputError("No usable SOP Class UID, SOP Instance UID or transfer syntax")
        return cls(path, sop_class_uid, sop_uid, scan.syntax, scan.dataset_start)

    def uncompressed(self) -> Dataset | None:
        """The dataset in Explicit VR Little Endian, under its own UID; None if it cannot be."""
        if self.transfer_syntax == ExplicitVRBigEndian:
            return None  # pydicom would leave the pixels' bytes in the old order
        try:
            dataset = dcmread(self.path, force=True)
            if UID(self.transfer_syntax).is_compressed and "PixelData" in dataset:
                dataset.decompress(generate_instance_uid=False)
        except (InvalidDicomError, *DECODING_ERRORS):
            return None
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return dataset

    @property
    def is_compressed(self) -> bool:
        return self.transfer_syntax not in (*UNCOMPRESSED, ExplicitVRBigEndian)


def is_usable_uid(uid: str) -> bool:
    """Whether text can serve as a UID. It is looser than DICOM, as de-identifiers write hashes."""
    return 0 < len(uid) <= 64 and uid.isascii() and uid.isprintable()
