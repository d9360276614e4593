"""The SOP classes and transfer syntaxes that we store."""

from pydicom import uid

from pipelines.regions.readers.classes import MEASUREMENT_REPORTS, PRESENTATION_STATES

_DICOM_ROOT = "1.2.840.10008."
_STORAGE_ARC = "1.2.840.10008.5.1.4.1.1."
_QUERY_CLASSES = tuple(f"{_STORAGE_ARC}200.{number}" for number in (4, 5, 6))
_OTHER_STORAGE = (uid.RTBeamsDeliveryInstructionStorage, "1.2.840.10008.5.1.4.34.10")

VERIFICATION = "1.2.840.10008.1.1"
STORAGE_COMMITMENT = "1.2.840.10008.1.20.1"
FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
LABEL_MAP_SEGMENTATION = "1.2.840.10008.5.1.4.1.1.66.7"
SIEMENS_NON_IMAGE = "1.3.12.2.1107.5.9.1"
PHILIPS_MR_NON_IMAGES = tuple(f"1.3.46.670589.11.0.0.12.{number}" for number in (1, 2, 4))
UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

# In the order in which we prefer them: explicit VR keeps private tags readable, and a sender
# must never be made to compress with loss.
TRANSFER_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000MCLossless,
    uid.JPEG2000MC,
    *uid.MPEGTransferSyntaxes,
)

# A C-GET must name each class beforehand, and has room for few.
RETRIEVED_IMAGES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.VLPhotographicImageStorage,
    uid.ParametricMapStorage,
    uid.SegmentationStorage,
    LABEL_MAP_SEGMENTATION,
)
RETRIEVED_SYNTAXES = (
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.JPEG2000,
    uid.JPEGBaseline8Bit,
)
RETRIEVED_OTHERS = (
    uid.RawDataStorage,
    uid.EncapsulatedPDFStorage,
    uid.RTStructureSetStorage,
    *PRESENTATION_STATES,
    *MEASUREMENT_REPORTS,
    uid.KeyObjectSelectionDocumentStorage,
    uid.XRayRadiationDoseSRStorage,
    # No analysis reads these, but they share a modality, or a series, with what one does.
    uid.MRSpectroscopyStorage,
    uid.EnhancedMRColorImageStorage,
    uid.RealWorldValueMappingStorage,
    uid.SurfaceSegmentationStorage,
    SIEMENS_NON_IMAGE,
    *PHILIPS_MR_NON_IMAGES,
)


def is_storage_class(sop_class_uid: str) -> bool:
    """Whether objects of a SOP class can be stored.

    Future and private classes count, since a PACS that is refused one retries for ever.
    """
    if sop_class_uid.startswith(_STORAGE_ARC):
        return sop_class_uid not in _QUERY_CLASSES
    return sop_class_uid in _OTHER_STORAGE or not sop_class_uid.startswith(_DICOM_ROOT)
