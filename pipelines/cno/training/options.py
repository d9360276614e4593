"""The options that `coread train cno` and `coread evaluate cno` add."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from pipelines.learning.trainer import Options


class CnoOptions(Options):
    """How the ensemble is fitted and evaluated."""

    variant: Literal["paper", "magnitude"] = Field(
        "paper", description="magnitude adds the size of each change, so that stable can be learnt"
    )
    words: int = Field(50, ge=2, le=2000, description="The number of visual words")
    folds: int = Field(5, ge=2, le=50, description="Cross-validation folds, split by patient")
    network: Path | None = Field(
        None, description="Inception-v3 weights, or any ONNX network, in place of the download"
    )
