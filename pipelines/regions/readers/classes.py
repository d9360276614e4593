"""The SOP classes in which viewers save marks."""

from pydicom import uid

PRESENTATION_STATES = (
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.ColorSoftcopyPresentationStateStorage,
    uid.PseudoColorSoftcopyPresentationStateStorage,
    uid.BlendingSoftcopyPresentationStateStorage,
    uid.XAXRFGrayscaleSoftcopyPresentationStateStorage,
    uid.GrayscalePlanarMPRVolumetricPresentationStateStorage,
    uid.CompositingPlanarMPRVolumetricPresentationStateStorage,
    uid.AdvancedBlendingPresentationStateStorage,
    uid.VolumeRenderingVolumetricPresentationStateStorage,
    uid.SegmentedVolumeRenderingVolumetricPresentationStateStorage,
    uid.MultipleVolumeRenderingVolumetricPresentationStateStorage,
    uid.VariableModalityLUTSoftcopyPresentationStateStorage,
)
MEASUREMENT_REPORTS = (
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.ExtensibleSRStorage,
)
