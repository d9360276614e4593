"""What a pseudonymised object keeps. Everything else is emptied or removed."""

import re

from pydicom import Dataset, uid
from pydicom.tag import Tag

from node.net.classes import LABEL_MAP_SEGMENTATION
from pipelines.regions.readers.classes import MEASUREMENT_REPORTS, PRESENTATION_STATES


def _tags(keywords: str) -> frozenset[int]:
    return frozenset(int(Tag(keyword)) for keyword in keywords.split())


NUMBERS_AND_CODES = frozenset(
    ("AT", "CS", "DS", "FD", "FL", "IS", "SL", "SS", "SV", "TM", "UL", "US", "UV", "US or SS")
)
"""Value representations that are kept as they are, outside `PERSONAL_GROUPS`."""

PERSONAL_GROUPS = frozenset((0x0010, 0x0012, 0x0032, 0x0038, 0x0400, 0x4008, 0xFFFA, 0xFFFC))
"""Patient, trial, order, visit, earlier values, interpretation, signatures and padding."""

UNCHANGED = _tags("""
    PatientSex PatientSize PatientWeight
    PixelData FloatPixelData DoubleFloatPixelData ExtendedOffsetTable ExtendedOffsetTableLengths
    LUTData RedPaletteColorLookupTableData GreenPaletteColorLookupTableData
    BluePaletteColorLookupTableData
    Manufacturer ManufacturerModelName SoftwareVersions InstitutionName
    SequenceName PulseSequenceName ReceiveCoilName ConvolutionKernel ImagedNucleus StackID
    RescaleType LUTLabel CodeValue LongCodeValue CodingSchemeDesignator CodingSchemeVersion
""")
"""The institution stays because training tells sites apart by it."""

TYPED_TEXT = _tags("""
    StudyDescription SeriesDescription ProtocolName ContrastBolusAgent CodeMeaning LUTExplanation
    StructureSetLabel ROIName ROIObservationLabel SegmentLabel SegmentAlgorithmName TrackingID
    ContentLabel ContentDescription UnformattedTextValue TextValue
""")
"""Kept if short, without the names, ids and dates in it."""
LONGEST_TEXT = 64

REMOVED = _tags("""
    IconImageSequence RequestAttributesSequence ReferencedRequestSequence
    ReferencedPatientSequence ReferencedStudySequence ReferencedPerformedProcedureStepSequence
    PersonIdentificationCodeSequence VerifyingObserverSequence AuthorObserverSequence
    ParticipantSequence ContentCreatorIdentificationCodeSequence
    VerifyingObserverIdentificationCodeSequence PersonTelephoneNumbers StudyIDIssuer
""")

_SCANS = frozenset(
    (
        *(uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.MRImageStorage),
        *(uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedCTImageStorage),
        *(uid.LegacyConvertedEnhancedMRImageStorage, uid.ParametricMapStorage),
        uid.SecondaryCaptureImageStorage,  # some workstations save ADC maps so
    )
)
_OUTLINES = frozenset(
    (
        *(uid.SegmentationStorage, LABEL_MAP_SEGMENTATION, uid.RTStructureSetStorage),
        *PRESENTATION_STATES,
    )
)


def why_left_out(dataset: Dataset) -> str | None:
    """Why an object is not collected, if it is not.

    Only scans and outlines are kept, since names hide in pictures and prose.
    """
    sop_class = dataset.get("SOPClassUID")
    if sop_class in _OUTLINES:
        return None
    if sop_class in MEASUREMENT_REPORTS:
        return None if _has_mark(dataset) else "a report with no mark"
    if sop_class not in _SCANS:
        return "neither a CT or MR scan nor an outline"
    has_place = "ImagePositionPatient" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    is_screen = re.search(r"SCREEN|CAPTURE|DOSE|REPORT|PROT", str(dataset.get("ImageType", "")))
    is_grey = str(dataset.get("PhotometricInterpretation", "")).startswith("MONOCHROME")
    if dataset.get("BurnedInAnnotation") == "YES" or is_screen or not (has_place and is_grey):
        return "a picture that may have text in it"
    return None


def _has_mark(item: Dataset) -> bool:
    children = item.get("ContentSequence") or ()
    return "GraphicData" in item or any(map(_has_mark, children))
