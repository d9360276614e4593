"""How the 2D features are taken, and their names. Importing this loads no compiled code."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

FIRST_ORDER = ("mean", "sd", "entropy", "variation", "skewness", "kurtosis")
COOCCURRENCE = {
    "asm": "JointEnergy",
    "contrast": "Contrast",
    "correlation": "Correlation",
    "variance": "SumSquares",
    "idm": "Idm",
    "entropy": "JointEntropy",
    "homogeneity": "Id",
    "tendency": "ClusterTendency",
}
"""With the names that the 3D features give the same formulas."""
DIFFERENCE = ("contrast", "mean", "entropy", "idm", "asm")
LAWS = ("absolute", "energy", "entropy")

_Distances = Annotated[
    tuple[Annotated[int, Field(ge=1, le=32)], ...], Field(min_length=1, max_length=12)
]
_LawsMask = Annotated[str, Field(pattern=r"^([LESRW]5[ESRW]5|[ESRW]5L5)$")]


class PlanarSettings(BaseModel):
    """How the 2D features are taken.

    The defaults give 89 features. Distances are in pixels of `pixel_mm`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pixel_mm: float = Field(0.75, ge=0.3, le=2)
    window_level_hu: float = Field(72, ge=-1000, le=1000)
    window_width_hu: float = Field(256, ge=10, le=4000)
    grey_levels: int = Field(64, ge=4, le=256)
    cooccurrence_distances: _Distances = (1, 2, 4, 6, 8, 12)
    difference_distances: _Distances = (1, 2, 3, 4)
    laws_masks: tuple[_LawsMask, ...] = Field(("L5E5", "E5S5", "L5S5", "R5R5"), min_length=1)
    fractal_resolutions: int = Field(3, ge=1, le=5)

    @field_validator("cooccurrence_distances", "difference_distances", "laws_masks")
    @classmethod
    def _distinct(cls, values: tuple[object, ...]) -> tuple[object, ...]:
        if len(set(values)) < len(values):
            raise ValueError("a value is given twice")
        return values

    @property
    def families(self) -> dict[str, tuple[str, ...]]:
        """The features' names by family, in the order of their values."""
        parts = {
            "firstorder": list(FIRST_ORDER),
            "cooccurrence": [
                f"{n}_d{d}" for d in self.cooccurrence_distances for n in COOCCURRENCE
            ],
            "difference": [f"{n}_d{d}" for d in self.difference_distances for n in DIFFERENCE],
            "laws": [f"{name}_{mask}" for mask in self.laws_masks for name in LAWS],
            "fractal": [f"hurst_{2**halvings}" for halvings in range(self.fractal_resolutions)],
        }
        return {key: tuple(f"{key}_{name}" for name in names) for key, names in parts.items()}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for family in self.families.values() for name in family)
