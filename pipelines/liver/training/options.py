"""The options of `coread train liver` and `coread evaluate liver`."""

from pydantic import Field

from pipelines.liver.ensemble.design import EnsembleDesign


class LiverOptions(EnsembleDesign):
    """The ensemble's design, and how it is bootstrapped."""

    rounds: int = Field(50, ge=2, le=2000, description="Bootstrap rounds over patients.")
    validation_share: float = Field(
        0.5, gt=0, lt=1, description="Of a round's undrawn patients, those who tune; the rest test."
    )
