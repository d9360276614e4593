"""The features' names and settings. Quick to import, for code that only reads feature tables."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

_SETTING = {
    "normalize": True,
    "normalizeScale": 100.0,
    "interpolator": "sitkBSpline",
    "resampledPixelSpacing": [2.0, 2.0, 2.0],
    "padDistance": 5,
    "binWidth": 5.0,
    "voxelArrayShift": 300.0,
}
_SIGMAS_MM = [2.0, 3.0, 4.0, 5.0]

PREPROCESSING: dict[str, Any] = {
    "compatible_with": "PyRadiomics 3.0.1",
    **_SETTING,
    "sigma": _SIGMAS_MM,
    "wavelet": "coif1",
}
"""For model cards. The settings are spelt as in a PyRadiomics parameter file."""

SHAPE = (
    *("Elongation", "Flatness", "LeastAxisLength", "MajorAxisLength", "Maximum2DDiameterColumn"),
    *("Maximum2DDiameterRow", "Maximum2DDiameterSlice", "Maximum3DDiameter", "MeshVolume"),
    *("MinorAxisLength", "Sphericity", "SurfaceArea", "SurfaceVolumeRatio", "VoxelVolume"),
)
SHAPE_2D = (
    *("Elongation", "MajorAxisLength", "MaximumDiameter", "MeshSurface", "MinorAxisLength"),
    *("Perimeter", "PerimeterSurfaceRatio", "PixelSurface", "Sphericity"),
)
NGTDM = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")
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

CLASSES = {
    "shape": SHAPE,
    "shape2D": SHAPE_2D,
    "firstorder": FIRST_ORDER,
    "glcm": tuple(sorted((*COOCCURRENCE, "MCC", "SumAverage"))),
    **{c: tuple(sorted(filter(None, GLRLM_GLSZM_GLDM[c]))) for c in sorted(GLRLM_GLSZM_GLDM)},
    "ngtdm": NGTDM,
}
"""What a class gives if none of its features is named, in PyRadiomics' order."""
ON_REQUEST = {
    "shape": ("Compactness1", "Compactness2", "SphericalDisproportion"),
    "shape2D": ("SphericalDisproportion",),
    "firstorder": ("StandardDeviation",),
}
"""Features that follow from others, and are given only where a file names them."""
SHAPE_CLASSES = ("shape", "shape2D")
IMAGE_TYPES = (
    *("Original", "LoG", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential"),
    "Gradient",
)


def log_name(sigma_mm: float) -> str:
    """Returns PyRadiomics' name for a Laplacian of Gaussian image."""
    return f"log-sigma-{sigma_mm}-mm-3D".replace(".", "-")


def wavelet_name(level: int, band: str) -> str:
    """Returns PyRadiomics' name for a band such as `LLH`, at a level from 1."""
    return f"wavelet{level if level > 1 else ''}-{band}"


def wavelet_names(axes: int, levels: int) -> list[str]:
    """The details of each level, and then the last level's approximation."""
    low, *details = ("".join(letters) for letters in product("LH", repeat=axes))
    named = [wavelet_name(level + 1, band) for level in range(levels) for band in details]
    return [*named, wavelet_name(levels, low)]


def feature_names(images: Iterable[str], classes: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Shape first, and then the other classes for each image in turn."""
    shape = [f"original_{c}_{name}" for c in SHAPE_CLASSES for name in classes.get(c, ())]
    of_values = [f"{c}_{name}" for c in classes if c not in SHAPE_CLASSES for name in classes[c]]
    return (*shape, *(f"{image}_{name}" for image in images for name in of_values))


DEFAULT_PARAMETERS: dict[str, Any] = {
    "setting": _SETTING,
    "imageType": {"Original": {}, "LoG": {"sigma": _SIGMAS_MM}, "Wavelet": {}},
    "featureClass": {
        "shape": SHAPE,
        "firstorder": FIRST_ORDER,
        "glcm": COOCCURRENCE,
        **{family: CLASSES[family] for family in GLRLM_GLSZM_GLDM},
    },
}
"""PyRadiomics' example for MR in slices of 3 mm."""

FEATURE_NAMES = feature_names(
    ["original", *map(log_name, _SIGMAS_MM), *wavelet_names(3, 1)],
    DEFAULT_PARAMETERS["featureClass"],
)
"""The 1132 of `DEFAULT_PARAMETERS`, in PyRadiomics' order."""

BIAS_COLUMN = "coread_bias_correction"
"""In a table of features: `N4` or `none`."""
PARAMETERS_COLUMN = "coread_parameters"
"""In a table of features: `default`, or `custom-` and a digest of the parameters."""
