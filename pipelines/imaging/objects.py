"""One file: whose it is, and whether it is an image, an annotation or a photograph."""

import errno
import re
import sys
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import ParsedHeader, parse_file
from pipelines.dicom.pixels import locate_pixels
from pipelines.errors import InputError
from pipelines.identity import derived_uid, is_result_uid
from pipelines.imaging.identity import StudyIdentity, read_identity
from pipelines.imaging.stacks.slices import Slice, read_slices
from pipelines.imaging.study import Instance

PHANTOM_MARKER = "coread-phantom"
"""A value of Software Versions, which every object may have and every archive keeps."""

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_ANNOTATIONS = re.compile(re.escape(_STORAGE) + r"(66\.[47]|481\.3|88\.\d+|11\.\d+)")
_PHOTOGRAPHS = (f"{_STORAGE}77.1.4", f"{_STORAGE}77.1.7")
_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.ENOENT, errno.ELOOP, errno.ENXIO)
_LOSSY = frozenset(f"1.2.840.10008.1.2.4.{end}" for end in (50, 51, 81, 91, 203))
_DIRECTORY = "1.2.840.10008.1.3.10"
_UID = re.compile(r"[0-9A-Za-z._-]{1,128}")
"""Looser than the standard: de-identifiers write hashes."""


class ObjectRole(Enum):
    """What an object is to an analysis."""

    IMAGE = auto()
    ANNOTATION = auto()
    PHOTOGRAPH = auto()
    OTHER = auto()
    RESULT = auto()


@dataclass(slots=True)
class DicomObject:
    """What reading one file's header found."""

    path: Path
    study_uid: str = ""
    series_uid: str = ""
    role: ObjectRole = ObjectRole.OTHER
    instance: Instance | None = None
    """None if the file could not be read."""
    visit: StudyIdentity | None = None
    is_phantom: bool = False
    is_lossy: bool = False
    """Whether compression may have changed its pixels."""
    slices: tuple[Slice, ...] = ()
    reason: str = ""
    """Why it is of no use."""


def read_object(path: Path) -> DicomObject:
    """Reads one file's header. If the content is of no use, the object has a `reason`."""
    found, parsed = DicomObject(path), ParsedHeader()
    try:
        parse_file(path, parsed)
        _interpret(found, parsed)
    except InputError as error:
        found.reason = str(error)
    except OSError as error:
        # A failing disk or a lack of descriptors is no fact about the file.
        if error.errno not in _LASTING_ERRORS:
            raise
        found.reason = f"The file cannot be read: {error.strerror}"
    if found.instance is None:
        header = parsed.attributes
        found.study_uid = found.study_uid or header.code("StudyInstanceUID")
        found.series_uid = found.series_uid or header.code("SeriesInstanceUID")
    return found


def _interpret(found: DicomObject, parsed: ParsedHeader) -> None:
    header = parsed.attributes
    sop_class = sys.intern(header.code("SOPClassUID") or header.code("MediaStorageSOPClassUID"))
    modality = sys.intern(header.code("Modality").upper())
    if sop_class == _DIRECTORY:
        raise InputError("A DICOMDIR index, which is not needed")
    if not _UID.fullmatch(sop_class):
        raise InputError(f"The SOP Class UID is {'malformed' if sop_class else 'missing'}")
    found.visit = read_identity(parsed.raw)
    uids, stand_ins = _uids(header, found.path, found.visit)
    found.study_uid, found.series_uid, sop_uid = uids
    if is_result_uid(sop_uid):
        found.role = ObjectRole.RESULT
        raise InputError("One of coread's own results")
    found.is_phantom = PHANTOM_MARKER.encode() in parsed.raw.get("SoftwareVersions", b"")
    found.is_lossy = parsed.syntax in _LOSSY or header.code("LossyImageCompression") == "01"

    if _ANNOTATIONS.fullmatch(sop_class):
        found.role = ObjectRole.ANNOTATION
    elif sop_class in _PHOTOGRAPHS or (modality in ("XC", "DMS") and parsed.pixel_span):
        found.role = ObjectRole.PHOTOGRAPH
    elif parsed.pixel_span or "BitsAllocated" in parsed.raw or _is_scanner_image(sop_class):
        found.role = ObjectRole.IMAGE
    pixels = (
        locate_pixels(parsed) if found.role in (ObjectRole.IMAGE, ObjectRole.PHOTOGRAPH) else None
    )
    found.instance = Instance(
        found.path, sop_uid, sop_class, found.series_uid, modality, pixels, stand_ins
    )
    if found.role is ObjectRole.OTHER:
        raise InputError("Not an image or an annotation")
    if pixels and found.role is ObjectRole.IMAGE:
        if modality == "RTDOSE":
            raise InputError("A dose distribution")
        found.slices = tuple(read_slices(found.instance, pixels.format, header, parsed.frames))


def _is_scanner_image(sop_class: str) -> bool:
    return sop_class.removeprefix(_STORAGE) in ("2", "2.1", "2.2", "4", "4.1", "4.4")


def _uids(
    header: Attributes, path: Path, visit: StudyIdentity
) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """Study, series and instance. Where de-identification emptied one, a stand-in is derived."""
    uids: list[str] = []
    stand_ins = []
    for keyword, telling in (
        ("StudyInstanceUID", ("FrameOfReferenceUID",)),
        ("SeriesInstanceUID", ("Modality", "SeriesNumber", "SeriesDescription", "SeriesTime")),
        ("SOPInstanceUID", ("InstanceNumber", "ImagePositionPatient", "ContentTime")),
    ):
        uid = header.code(keyword)
        if not uid:
            # Emptied headers may all look alike, so the folder and the file's name count too.
            where = path.name if len(uids) == 2 else path.absolute().parent
            uid = derived_uid("stand-in", *uids, where, visit, *map(header.code, telling))
            stand_ins.append((keyword, uid))
        elif not _UID.fullmatch(uid):
            raise InputError(f"The {keyword} is malformed")
        uids.append(uid if len(uids) == 2 else sys.intern(uid))
    return uids, tuple(stand_ins)
