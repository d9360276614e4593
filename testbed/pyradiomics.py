"""The peers of coread's radiomics: PyRadiomics 3.0.1 and SimpleITK's N4."""

import logging
import math
import warnings

import SimpleITK as sitk

GLCM = (
    "Autocorrelation JointAverage ClusterProminence ClusterShade ClusterTendency Contrast "
    "Correlation DifferenceAverage DifferenceEntropy DifferenceVariance JointEnergy JointEntropy "
    "Imc1 Imc2 Idm Idmn Id Idn InverseVariance MaximumProbability SumEntropy SumSquares"
)

# The settings of PyRadiomics' exampleMR_3mm.yaml, spelt out so that they owe nothing to ours.
PARAMETERS = {
    "imageType": {"Original": {}, "LoG": {"sigma": [2.0, 3.0, 4.0, 5.0]}, "Wavelet": {}},
    "featureClass": {
        "shape": None,
        "firstorder": None,
        "glcm": GLCM.split(),
        "glrlm": None,
        "glszm": None,
        "gldm": None,
    },
    "setting": {
        "normalize": True,
        "normalizeScale": 100,
        "interpolator": "sitkBSpline",
        "resampledPixelSpacing": [2, 2, 2],
        "binWidth": 5,
        "voxelArrayShift": 300,
        "label": 1,
    },
}


def extractor(parameters=PARAMETERS):
    """A function from a SimpleITK image and mask to PyRadiomics' features.

    It leaves out the diagnostics, which hash the image and would only slow the peer down.
    """
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    peer = RadiomicsFeatureExtractor(parameters, additionalInfo=False)

    def extract(image, mask):
        with warnings.catch_warnings(action="ignore"):
            return {name: float(value) for name, value in peer.execute(image, mask).items()}

    return extract


def disagreements(ours, theirs):
    """Their features that ours miss by more than 1e-4 relative and 1e-6 absolute."""
    return {
        name: (ours[name], value)
        for name, value in theirs.items()
        if not math.isclose(ours[name], value, rel_tol=1e-4, abs_tol=1e-6)
    }


def usual_n4(image):
    """SimpleITK's N4 as scripts run it: on Otsu's mask, shrunk 4×4×1, applied at full size."""
    image = sitk.Cast(image, sitk.sitkFloat32)
    tissue = sitk.OtsuThreshold(image, 0, 1, 200)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(image, [4, 4, 1]), sitk.Shrink(tissue, [4, 4, 1]))
    return sitk.Cast(image / sitk.Exp(n4.GetLogBiasFieldAsImage(image)), sitk.sitkFloat32)
