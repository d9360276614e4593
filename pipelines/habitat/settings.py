"""`[pipelines.habitat]`"""

from typing import Literal

from pydantic import Field

from pipelines.contract import PipelineSettings
from pipelines.regions import DEFAULT_NAMES, LesionNames

NAME = "habitat"


class HabitatSettings(PipelineSettings):
    """The `[pipelines.habitat]` table."""

    lesion_names: LesionNames = DEFAULT_NAMES
    adc: Literal["fitted", "scanner"] = "fitted"
    """Which to prefer where a study has both its b-values and the scanner's map."""
    contrast_delay_s: float = Field(240, gt=0, le=1800)
    """Of several post-contrast scans, the one nearest this long after the injection is used."""
    correct_motion: bool = True
    mrf_weight: float = Field(1.0, ge=0, le=10)
    """What each agreeing neighbour adds to a class's log likelihood; 0 turns smoothing off."""
    partial_volume: bool = True
    """Give a voxel that mixes two habitats to the one that fills most of it."""
    b_value_tolerance: float = Field(0.15, ge=0, le=10)
    """How far two studies' highest b-values may differ, as a share of the higher."""
    delay_tolerance_s: float = Field(90, ge=0, le=3600)
    """How far two studies' times from injection to scan may differ."""
