"""The features' names and settings. Quick to import, for code that only reads feature tables."""

from itertools import product
from typing import Any

NORMALISED_SD = 100.0
SPACING_MM = 2.0
MARGIN = 5
BIN_WIDTH = 5.0
SHIFT = 300.0
SIGMAS_MM = (2.0, 3.0, 4.0, 5.0)

PREPROCESSING: dict[str, Any] = {
    "compatible_with": "PyRadiomics 3.0.1",
    "normalize": True,
    "normalizeScale": NORMALISED_SD,
    "interpolator": "sitkBSpline",
    "resampledPixelSpacing": [SPACING_MM] * 3,
    "padDistance": MARGIN,
    "binWidth": BIN_WIDTH,
    "voxelArrayShift": SHIFT,
    "sigma": list(SIGMAS_MM),
    "wavelet": "coif1",
}
"""For model cards. The settings are spelt as in a PyRadiomics parameter file."""

SHAPE = (
    *("Elongation", "Flatness", "LeastAxisLength", "MajorAxisLength", "Maximum2DDiameterColumn"),
    *("Maximum2DDiameterRow", "Maximum2DDiameterSlice", "Maximum3DDiameter", "MeshVolume"),
    *("MinorAxisLength", "Sphericity", "SurfaceArea", "SurfaceVolumeRatio", "VoxelVolume"),
)
FIRST_ORDER = (
    *("10Percentile", "90Percentile", "Energy", "Entropy", "InterquartileRange", "Kurtosis"),
    *("Maximum", "MeanAbsoluteDeviation", "Mean", "Median", "Minimum", "Range"),
    *("RobustMeanAbsoluteDeviation", "RootMeanSquared", "Skewness", "TotalEnergy", "Uniformity"),
    "Variance",
)
COOCCURRENCE = (
    *("Autocorrelation", "JointAverage", "ClusterProminence", "ClusterShade", "ClusterTendency"),
    *("Contrast", "Correlation", "DifferenceAverage", "DifferenceEntropy", "DifferenceVariance"),
    *("JointEnergy", "JointEntropy", "Imc1", "Imc2", "Idm", "Idmn", "Id", "Idn"),
    *("InverseVariance", "MaximumProbability", "SumEntropy", "SumSquares"),
)

# A row is one formula, under its names in GLRLM, GLSZM and GLDM. GLDM leaves two out.
_SHORT = ("ShortRun", "SmallArea", "SmallDependence")
_LONG = ("LongRun", "LargeArea", "LargeDependence")
_FORMULAS = (
    [f"{size}Emphasis" for size in _SHORT],
    [f"{size}Emphasis" for size in _LONG],
    ["LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis", "LowGrayLevelEmphasis"],
    ["HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis", "HighGrayLevelEmphasis"],
    [f"{size}LowGrayLevelEmphasis" for size in _SHORT],
    [f"{size}HighGrayLevelEmphasis" for size in _SHORT],
    [f"{size}LowGrayLevelEmphasis" for size in _LONG],
    [f"{size}HighGrayLevelEmphasis" for size in _LONG],
    ["GrayLevelNonUniformity"] * 3,
    ["GrayLevelNonUniformityNormalized", "GrayLevelNonUniformityNormalized", ""],
    [f"{size}NonUniformity" for size in ("RunLength", "SizeZone", "Dependence")],
    [f"{size}NonUniformityNormalized" for size in ("RunLength", "SizeZone", "Dependence")],
    ["RunPercentage", "ZonePercentage", ""],
    ["GrayLevelVariance"] * 3,
    ["RunVariance", "ZoneVariance", "DependenceVariance"],
    ["RunEntropy", "ZoneEntropy", "DependenceEntropy"],
)
GLRLM_GLSZM_GLDM = dict(zip(("glrlm", "glszm", "gldm"), zip(*_FORMULAS, strict=True), strict=True))


def log_name(sigma_mm: float) -> str:
    """Returns PyRadiomics' name for a Laplacian of Gaussian image."""
    return f"log-sigma-{sigma_mm}-mm-3D".replace(".", "-")


_BANDS = ["".join(letters) for letters in product("LH", repeat=3)]
_IMAGES = (
    "original",
    *map(log_name, SIGMAS_MM),
    *(f"wavelet-{band}" for band in (*_BANDS[1:], _BANDS[0])),
)
_CLASSES = {
    "firstorder": FIRST_ORDER,
    "glcm": COOCCURRENCE,
    **{family: tuple(sorted(filter(None, names))) for family, names in GLRLM_GLSZM_GLDM.items()},
}

FEATURE_NAMES = (
    *(f"original_shape_{name}" for name in SHAPE),
    *(
        f"{image}_{c}_{name}"
        for image in _IMAGES
        for c, names in _CLASSES.items()
        for name in names
    ),
)
"""In PyRadiomics' order."""
