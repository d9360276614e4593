"""What `coread train skin` and `coread evaluate skin` take beside the usual options."""

from pydantic import Field

from pipelines.learning.trainer import Options


class SkinOptions(Options):
    """How the skin model is fitted and evaluated."""

    folds: int = Field(5, ge=2, le=20, description="Folds of the cross-validation by patient.")
    trees: int = Field(300, ge=10, le=5000, description="Trees in each ensemble.")
    context: bool = Field(
        True, description="Learn patient context, where the data are whole captures."
    )
    prevalence: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The share of lesions that are cancers in practice. By default the data's own "
        "if they are whole captures, and otherwise SLICE-3D's.",
    )
    calibrate: bool = Field(False, description="Also report probabilities, at that prevalence.")
    fine_tune: bool = Field(
        False,
        description="Train a tile network in place of the shipped one. It needs the train extra, "
        "and takes hours without a GPU.",
    )
    steps: int = Field(400, ge=1, le=100_000, description="Batches that fine-tuning learns from.")
    batch: int = Field(96, ge=4, le=1024, description="Tiles in each batch.")
