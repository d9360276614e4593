"""The options that `coread train alt` and `coread evaluate alt` add."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pipelines.learning.bart.fitting import Bart
from pipelines.learning.bart.settings import Sampler
from pipelines.learning.trainer import Options

_Share = Annotated[float, Field(gt=0, lt=1)]
_Count = Annotated[int, Field(ge=1, le=1000)]


class AltOptions(Options):
    """How ALT's model is fitted and evaluated."""

    name: str = Field(
        "alt-site", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", description="The model's name."
    )
    sampler: Sampler = Field("stochtree", description="stochtree or pymc-bart.")
    trees: tuple[_Count, ...] = Field(
        (100,), min_length=1, description="Numbers of trees to choose among by cross-validation."
    )
    k: tuple[Annotated[float, Field(ge=0.5, le=20)], ...] = Field(
        (2, 3, 5), min_length=1, description="Leaf priors to choose among; larger shrinks harder."
    )
    burn_in: int = Field(250, ge=0, le=100_000, description="Sweeps before the first kept draw.")
    draws: int = Field(1000, ge=10, le=10_000, description="Posterior draws.")
    harmonise: bool = Field(True, description="Remove the sites' differences with ComBat.")
    features: _Count | None = Field(None, description="Fit only this many top-ranked features.")
    threshold: _Share | Literal["youden"] = Field(
        0.5, description="The probability from which ALT is called, or youden to choose it."
    )
    sensitivity: _Share | None = Field(
        None, description="Choose the threshold that reaches this sensitivity instead."
    )
    folds: int = Field(10, ge=2, le=1000, description="Cross-validation folds.")
    grown: bool = Field(True, description="Also test on outlines grown from a caliper.")
    volume: str | None = Field(None, description="A feature table's column of volumes.")
    reader: str | None = Field(None, description="The column of a reader's scores, 1 to 5.")
    bias_corrected: bool = Field(
        False, description="The table's images had N4 before, which it does not record."
    )
    enrol: Path | None = Field(
        None, description="train: add DATA's sites, which need no labels, to this bundle."
    )
    repeats: _Count = Field(3, description="evaluate: how often to repeat cross-validation.")
    top: tuple[_Count, ...] = Field((5, 10, 15), description="evaluate: top-feature models.")
    shuffles: int = Field(100, ge=0, le=10_000, description="evaluate: for selection; 0 skips it.")
    subsamples: int = Field(2, ge=0, le=1000, description="evaluate: prevalence-balanced rounds.")

    def priors(self) -> list[Bart]:
        chain = Bart(burn_in=self.burn_in, draws=self.draws, sampler=self.sampler)
        return [replace(chain, trees=trees, k=k) for trees in self.trees for k in self.k]
