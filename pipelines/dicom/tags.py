"""The attributes that coread reads from a header. All others are stepped over unconverted."""

from __future__ import annotations

from functools import lru_cache

STANDARD = {
    0x00020002: "MediaStorageSOPClassUID",
    0x00020003: "MediaStorageSOPInstanceUID",
    0x00020010: "TransferSyntaxUID",
    0x00080005: "SpecificCharacterSet",
    0x00080008: "ImageType",
    0x00080016: "SOPClassUID",
    0x00080018: "SOPInstanceUID",
    0x00080020: "StudyDate",
    0x00080021: "SeriesDate",
    0x00080022: "AcquisitionDate",
    0x00080023: "ContentDate",
    0x0008002A: "AcquisitionDateTime",
    0x00080030: "StudyTime",
    0x00080031: "SeriesTime",
    0x00080032: "AcquisitionTime",
    0x00080033: "ContentTime",
    0x00080050: "AccessionNumber",
    0x00080060: "Modality",
    0x00080070: "Manufacturer",
    0x00080080: "InstitutionName",
    0x00080100: "CodeValue",
    0x00080104: "CodeMeaning",
    0x00081030: "StudyDescription",
    0x0008103E: "SeriesDescription",
    0x00081090: "ManufacturerModelName",
    0x00089007: "FrameType",
    0x00089208: "ComplexImageComponent",
    0x00089209: "AcquisitionContrast",
    0x00100010: "PatientName",
    0x00100020: "PatientID",
    0x00100021: "IssuerOfPatientID",
    0x00100030: "PatientBirthDate",
    0x00100040: "PatientSex",
    0x00180010: "ContrastBolusAgent",
    0x00180015: "BodyPartExamined",
    0x00180020: "ScanningSequence",
    0x00180021: "SequenceVariant",
    0x00180022: "ScanOptions",
    0x00180024: "SequenceName",
    0x00180050: "SliceThickness",
    0x00180080: "RepetitionTime",
    0x00180081: "EchoTime",
    0x00180082: "InversionTime",
    0x00180086: "EchoNumbers",
    0x00180087: "MagneticFieldStrength",
    0x00180088: "SpacingBetweenSlices",
    0x00181020: "SoftwareVersions",
    0x00181030: "ProtocolName",
    0x00181041: "ContrastBolusVolume",
    0x00181042: "ContrastBolusStartTime",
    0x00181060: "TriggerTime",
    0x00181314: "FlipAngle",
    0x00189005: "PulseSequenceName",
    0x00189008: "EchoPulseSequence",
    0x00189009: "InversionRecovery",
    0x00189017: "SteadyStatePulseSequence",
    0x00189018: "EchoPlanarPulseSequence",
    0x00189025: "SpectrallySelectedSuppression",
    0x00189026: "SpectrallySelectedExcitation",
    0x00189074: "FrameAcquisitionDateTime",
    0x00189079: "InversionTimes",
    0x00189082: "EffectiveEchoTime",
    0x00189087: "DiffusionBValue",
    0x00189089: "DiffusionGradientOrientation",
    0x00189342: "ContrastBolusAgentAdministered",
    0x0020000D: "StudyInstanceUID",
    0x0020000E: "SeriesInstanceUID",
    0x00200011: "SeriesNumber",
    0x00200012: "AcquisitionNumber",
    0x00200013: "InstanceNumber",
    0x00200032: "ImagePositionPatient",
    0x00200037: "ImageOrientationPatient",
    0x00200052: "FrameOfReferenceUID",
    0x00200060: "Laterality",
    0x00200062: "ImageLaterality",
    0x00200100: "TemporalPositionIdentifier",
    0x00204000: "ImageComments",
    0x00209056: "StackID",
    0x00209057: "InStackPositionNumber",
    0x00209072: "FrameLaterality",
    0x00209128: "TemporalPositionIndex",
    0x00280002: "SamplesPerPixel",
    0x00280004: "PhotometricInterpretation",
    0x00280006: "PlanarConfiguration",
    0x00280008: "NumberOfFrames",
    0x00280010: "Rows",
    0x00280011: "Columns",
    0x00280030: "PixelSpacing",
    0x00280100: "BitsAllocated",
    0x00280101: "BitsStored",
    0x00280103: "PixelRepresentation",
    0x00281052: "RescaleIntercept",
    0x00281053: "RescaleSlope",
    0x00281054: "RescaleType",
    0x00282110: "LossyImageCompression",
    0x00283002: "LUTDescriptor",
    0x00283006: "LUTData",
    0x00401003: "RequestedProcedurePriority",
    0x00409212: "RealWorldValueLUTData",
    0x00409216: "RealWorldValueFirstValueMapped",
    0x00409224: "RealWorldValueIntercept",
    0x00409225: "RealWorldValueSlope",
}

# By group and creator: the block that the vendor uses, and the elements within it.
PRIVATE: dict[tuple[int, bytes], tuple[int, dict[int, str]]] = {
    (0x0019, b"SIEMENS MR HEADER"): (0x10, {0x0C: "SiemensBValue"}),
    (0x0021, b"SIEMENS MR SDI 02"): (
        0x11,
        {0x05: "SiemensXABValue", 0x75: "SiemensImageType", 0xFE: "SiemensFrameSequence"},
    ),
    (0x0029, b"SIEMENS CSA HEADER"): (0x10, {0x10: "SiemensImageHeader"}),
    (0x0019, b"GEMS_ACQU_01"): (0x10, {0x9C: "GEPulseSequence", 0xA4: "GESaturation"}),
    (0x0043, b"GEMS_PARM_01"): (0x10, {0x2F: "GEComponent", 0x39: "GEBValue"}),
    (0x2001, b"PHILIPS IMAGING DD 001"): (0x10, {0x03: "PhilipsBValue", 0x21: "PhilipsSPIR"}),
    (0x2005, b"PHILIPS MR IMAGING DD 001"): (0x10, {0x0E: "PhilipsScaleSlope"}),
    (0x2005, b"PHILIPS MR IMAGING DD 005"): (
        0x14,
        {0x09: "PhilipsIntercept", 0x0A: "PhilipsSlope", 0x0F: "PhilipsFrameSequence"},
    ),
}

CREATOR = "PrivateCreator"
PIXELS = "PixelData"
PER_FRAME = "PerFrameFunctionalGroupsSequence"

_SEQUENCES = {
    0x00082218: ("AnatomicRegionSequence", "Anatomy."),
    0x00180012: ("ContrastBolusAgentSequence", "Agent."),
    0x00283000: ("ModalityLUTSequence", "Modality."),
    0x00400275: ("RequestAttributesSequence", "Request."),
    0x00409096: ("RealWorldValueMappingSequence", "Mapping."),
    0x004008EA: ("MeasurementUnitsCodeSequence", "Unit."),
    0x00189076: ("DiffusionGradientDirectionSequence", ""),
    0x00189112: ("MRTimingAndRelatedParametersSequence", ""),
    0x00189114: ("MREchoSequence", ""),
    0x00189115: ("MRModifierSequence", ""),
    0x00189117: ("MRDiffusionSequence", ""),
    0x00189226: ("MRImageFrameTypeSequence", ""),
    0x00189329: ("CTImageFrameTypeSequence", ""),
    0x00189341: ("ContrastBolusUsageSequence", ""),
    0x00209071: ("FrameAnatomySequence", ""),
    0x00209111: ("FrameContentSequence", ""),
    0x00209113: ("PlanePositionSequence", ""),
    0x00209116: ("PlaneOrientationSequence", ""),
    0x00209170: ("UnassignedSharedConvertedAttributesSequence", ""),
    0x00209171: ("UnassignedPerFrameConvertedAttributesSequence", ""),
    0x00289110: ("PixelMeasuresSequence", ""),
    0x00289145: ("PixelValueTransformationSequence", ""),
    0x00409092: ("ParametricMapFrameTypeSequence", ""),
    0x52009229: ("SharedFunctionalGroupsSequence", ""),
}

LIFTED = dict(_SEQUENCES.values()) | {"SiemensFrameSequence": "", "PhilipsFrameSequence": ""}
"""Sequences whose attributes are read as if they were their parent's, under this prefix."""


class Vocabulary:
    """Names by tag. Private tags move with their creator's block (PS3.5 7.8.1)."""

    def __init__(self, names: dict[int, str]) -> None:
        self.names = names


@lru_cache(maxsize=256)
def with_creator(vocabulary: Vocabulary, tag: int, creator: bytes) -> Vocabulary:
    """The vocabulary once `creator` has reserved the block that `tag` names."""
    group, block = tag >> 16, tag & 0xFF
    first = group << 16 | block << 8
    _, elements = PRIVATE.get((group, creator.strip(b" \0").upper()), (0, {}))
    wanted = {first | element: name for element, name in elements.items()}
    names = vocabulary.names
    present = {at: names[at] for at in range(first, first + 0x100) if at in names}
    if present == wanted:
        return vocabulary
    return Vocabulary({at: name for at, name in names.items() if at not in present} | wanted)


def _usual_names() -> dict[int, str]:
    names = STANDARD | {tag: name for tag, (name, _) in _SEQUENCES.items()}
    names |= {0x52009230: PER_FRAME, 0x7FE00008: PIXELS, 0x7FE00009: PIXELS, 0x7FE00010: PIXELS}
    # De-identifiers drop creators and keep the elements, so the usual block counts until claimed.
    for (group, _), (block, elements) in PRIVATE.items():
        names |= {group << 16 | reserved: CREATOR for reserved in range(0x10, 0x100)}
        names |= {group << 16 | block << 8 | at: name for at, name in elements.items()}
    return names


USUAL = Vocabulary(_usual_names())
