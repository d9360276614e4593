"""The attributes that coread reads from a header. All others are stepped over unconverted."""

from functools import lru_cache

from pydicom.datadict import keyword_dict


def by_tag(keywords: str) -> dict[int, str]:
    """Looks up the standard's keywords, given with spaces between them."""
    return {keyword_dict[keyword]: keyword for keyword in keywords.split()}


STANDARD = by_tag("""
    MediaStorageSOPClassUID MediaStorageSOPInstanceUID TransferSyntaxUID SpecificCharacterSet
    ImageType SOPClassUID SOPInstanceUID StudyDate SeriesDate AcquisitionDate ContentDate
    AcquisitionDateTime StudyTime SeriesTime AcquisitionTime ContentTime AccessionNumber Modality
    Manufacturer InstitutionName CodeValue CodeMeaning StudyDescription SeriesDescription
    ManufacturerModelName FrameType ComplexImageComponent AcquisitionContrast PatientName PatientID
    IssuerOfPatientID PatientBirthDate PatientSex ContrastBolusAgent BodyPartExamined
    ScanningSequence SequenceVariant ScanOptions SequenceName SliceThickness RepetitionTime EchoTime
    InversionTime EchoNumbers MagneticFieldStrength SpacingBetweenSlices SoftwareVersions
    ProtocolName ContrastBolusVolume ContrastBolusStartTime TriggerTime FlipAngle PulseSequenceName
    EchoPulseSequence InversionRecovery SteadyStatePulseSequence EchoPlanarPulseSequence
    SpectrallySelectedSuppression SpectrallySelectedExcitation FrameAcquisitionDateTime
    InversionTimes EffectiveEchoTime DiffusionBValue DiffusionGradientOrientation
    ContrastBolusAgentAdministered StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber
    InstanceNumber ImagePositionPatient ImageOrientationPatient FrameOfReferenceUID Laterality
    ImageLaterality TemporalPositionIdentifier ImageComments StackID InStackPositionNumber
    FrameLaterality TemporalPositionIndex SamplesPerPixel PhotometricInterpretation
    PlanarConfiguration NumberOfFrames Rows Columns PixelSpacing BitsAllocated BitsStored
    PixelRepresentation RescaleIntercept RescaleSlope RescaleType LossyImageCompression
    LUTDescriptor LUTData RequestedProcedurePriority RealWorldValueLUTData
    RealWorldValueFirstValueMapped RealWorldValueIntercept RealWorldValueSlope
""")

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
PIXEL_TAGS = dict.fromkeys(by_tag("FloatPixelData DoubleFloatPixelData PixelData"), PIXELS)
PER_FRAME = "PerFrameFunctionalGroupsSequence"

_PREFIXES = {
    "AnatomicRegionSequence": "Anatomy.",
    "ContrastBolusAgentSequence": "Agent.",
    "ModalityLUTSequence": "Modality.",
    "RequestAttributesSequence": "Request.",
    "RealWorldValueMappingSequence": "Mapping.",
    "MeasurementUnitsCodeSequence": "Unit.",
}
_SEQUENCES = by_tag(" ".join(_PREFIXES)) | by_tag("""
    DiffusionGradientDirectionSequence MRTimingAndRelatedParametersSequence MREchoSequence
    MRModifierSequence MRDiffusionSequence MRImageFrameTypeSequence CTImageFrameTypeSequence
    ContrastBolusUsageSequence FrameAnatomySequence FrameContentSequence PlanePositionSequence
    PlaneOrientationSequence UnassignedSharedConvertedAttributesSequence
    UnassignedPerFrameConvertedAttributesSequence PixelMeasuresSequence
    PixelValueTransformationSequence ParametricMapFrameTypeSequence SharedFunctionalGroupsSequence
""")
_PRIVATE_SEQUENCES = ("SiemensFrameSequence", "PhilipsFrameSequence")

LIFTED = {name: _PREFIXES.get(name, "") for name in (*_SEQUENCES.values(), *_PRIVATE_SEQUENCES)}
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
    names = STANDARD | _SEQUENCES | PIXEL_TAGS | {keyword_dict[PER_FRAME]: PER_FRAME}
    # De-identifiers drop creators and keep the elements, so the usual block counts until claimed.
    for (group, _), (block, elements) in PRIVATE.items():
        names |= {group << 16 | reserved: CREATOR for reserved in range(0x10, 0x100)}
        names |= {group << 16 | block << 8 | at: name for at, name in elements.items()}
    return names


USUAL = Vocabulary(_usual_names())
