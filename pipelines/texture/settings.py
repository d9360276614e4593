"""What may stand under `setting` and under an image type in a PyRadiomics parameter file."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, field_validator
from pydantic.alias_generators import to_camel


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number: TypeAlias = Annotated[float, BeforeValidator(_no_flag), Field(ge=-1e12, le=1e12)]
Positive: TypeAlias = Annotated[Number, Field(gt=0)]
Whole: TypeAlias = Annotated[int, BeforeValidator(_no_flag), Field(ge=0, lt=2**31)]
Norm: TypeAlias = Literal["euclidean", "manhattan", "infinity", "no_weighting"]
Interpolator: TypeAlias = Literal[
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
]


class ImageSettings(BaseModel):
    """How one image type is filtered and described. The defaults are PyRadiomics'."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel)

    bin_width: Positive = 25.0
    bin_count: Annotated[Whole, Field(ge=1, le=8192)] | None = None
    voxel_array_shift: Number = 0.0
    force_2d: bool = Field(False, alias="force2D")
    force_2d_dimension: Whole = Field(0, le=2, alias="force2Ddimension")
    distances: tuple[Annotated[Whole, Field(ge=1, le=10)], ...] = Field((1,), min_length=1)
    weighting_norm: Norm | None = None
    symmetrical_glcm: Literal[True] = Field(True, alias="symmetricalGLCM")
    gldm_a: Whole = Field(0, alias="gldm_a")
    sigma: tuple[Annotated[StrictInt | Number, Field(ge=0.01, le=100)], ...] = ()
    """A whole number stays one, since a feature's name spells it as the file does."""
    wavelet: str = "coif1"
    start_level: Whole = Field(0, le=8, alias="start_level")
    level: Whole = Field(1, ge=1, le=8)
    gradient_use_spacing: bool = True

    @property
    def flat_axis(self) -> int | None:
        """The array's axis along which no voxel has a neighbour."""
        return self.force_2d_dimension if self.force_2d else None

    @field_validator("wavelet")
    @classmethod
    def _is_known(cls, name: str) -> str:
        import pywt

        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError("should be a discrete wavelet of PyWavelets, such as coif1 or haar")
        return name


class ExtractionSettings(ImageSettings):
    """Those, and how the image and the mask are prepared for every image type."""

    normalize: bool = False
    normalize_scale: Positive = 1.0
    remove_outliers: Positive | None = None
    resampled_pixel_spacing: tuple[Annotated[Number, Field(ge=0)], ...] | None = None
    interpolator: Interpolator | None = "sitkBSpline"
    pad_distance: Whole = 5
    pre_crop: bool = False
    resegment_range: tuple[Number, ...] | None = Field(None, min_length=1, max_length=2)
    resegment_mode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegment_shape: bool = False
    minimum_dimensions: Whole = Field(2, ge=1, le=3, alias="minimumROIDimensions")
    minimum_size: Whole | None = Field(None, alias="minimumROISize")

    # These choose a structure or change no value, so they are no part of a table's record.
    label: Whole = Field(1, ge=1, exclude=True)
    label_channel: Whole | None = Field(None, alias="label_channel", exclude=True)
    correct_mask: bool = Field(False, exclude=True)
    geometry_tolerance: Positive | None = Field(None, exclude=True)
    additional_info: bool = Field(True, exclude=True)

    @property
    def spacing_mm(self) -> tuple[float, ...] | None:
        """To resample to, in array order; a 0 keeps the mask's own."""
        wanted = self.resampled_pixel_spacing
        return wanted[::-1] if wanted and self.interpolator else None

    @field_validator("resampled_pixel_spacing")
    @classmethod
    def _has_three(cls, spacing: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if spacing is not None and len(spacing) != 3:
            raise ValueError("should be three lengths, x, y and z; a 0 keeps that axis as it is")
        return spacing
