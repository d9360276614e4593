"""The peers of coread's radiomics: PyRadiomics 3.0.1 and SimpleITK's N4."""

import logging
import math
import warnings

import numpy as np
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

_FIVE = {"firstorder": None, "glcm": GLCM.split(), "glrlm": None, "glszm": None, "gldm": None}
_MR = {"normalize": True, "normalizeScale": 100, "binWidth": 5, "voxelArrayShift": 300}
_CURVES = {kind: {} for kind in ("Gradient", "Square", "SquareRoot", "Exponential", "Logarithm")}


def _example(sigmas_mm, setting, classes=None, kinds=None):
    return {
        "imageType": {"Original": {}, "LoG": {"sigma": sigmas_mm}, "Wavelet": {}, **(kinds or {})},
        "featureClass": classes or {"shape": None, **_FIVE},
        "setting": setting,
    }


def _ibsi(**setting):
    return {
        "featureClass": {"shape": None, **_FIVE, "glcm": None, "ngtdm": None},
        "setting": setting,
    }


_CT = {"padDistance": 10, "binWidth": 25, "voxelArrayShift": 1000}
_LINEAR = {"interpolator": "sitkLinear", "resampledPixelSpacing": [2, 2, 2]}

# What PyRadiomics' example files set, and IBSI's configurations A to E in PyRadiomics' terms.
EXAMPLES = {
    "Params": {"featureClass": {"shape": None, **_FIVE}, "setting": {"binWidth": 25}},
    "CT": _example([1.0, 2.0, 3.0, 4.0, 5.0], {**_CT, "resampledPixelSpacing": [1, 1, 1]}),
    "CT, every filter": _example(
        [1.0, 2.0, 3.0],
        {**_CT, "resampledPixelSpacing": [2, 2, 2]},
        {"shape": None, **_FIVE, "ngtdm": None},
        _CURVES,
    ),
    "MR 2D": _example(
        [2.0, 3.0, 4.0, 5.0],
        {**_MR, "resampledPixelSpacing": [2, 2, 0], "padDistance": 10, "force2D": True},
        {"shape2D": None, **_FIVE, "ngtdm": None},
    ),
    "MR 3 mm": PARAMETERS,
    "MR 5 mm": _example([3.0, 5.0], {**_MR, "resampledPixelSpacing": [3, 3, 3]}),
    "MR, no resampling": _example([1.0, 3.0, 5.0], {**_MR, "preCrop": True, "force2D": True}),
    "IBSI A": _ibsi(force2D=True, resegmentRange=[-500, 400]),
    "IBSI B": _ibsi(
        **_LINEAR | {"resampledPixelSpacing": [2, 2, 0]},
        force2D=True,
        resegmentRange=[-500, 400],
        binCount=32,
    ),
    "IBSI C": _ibsi(**_LINEAR, resegmentRange=[-1000, 400], weightingNorm="no_weighting"),
    "IBSI D": _ibsi(**_LINEAR, resegmentRange=[-3, 3], resegmentMode="sigma", binCount=32),
    "IBSI E": _ibsi(resampledPixelSpacing=[2, 2, 2], resegmentRange=[-1000, 400], binCount=32),
}


def for_example(name, mask):
    """The SimpleITK mask that an example takes: for 2D shape, only its largest slice."""
    if "shape2D" not in EXAMPLES[name]["featureClass"]:
        return mask
    inside = sitk.GetArrayFromImage(mask)
    inside[np.arange(len(inside)) != np.count_nonzero(inside, axis=(1, 2)).argmax()] = 0
    flat = sitk.GetImageFromArray(inside)
    flat.CopyInformation(mask)
    return flat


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
