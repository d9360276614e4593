"""The options that `coread train habitat` and `coread evaluate habitat` add."""

from typing import Literal, get_args

from pydantic import Field

from pipelines.learning.trainer import Options

ClassifierName = Literal["lr", "svm", "rf", "knn", "kde", "kde_opt", "nb", "nn"]


class HabitatOptions(Options):
    """How the voxel classifiers are fitted and compared."""

    folds: int = Field(5, ge=2, le=1000, description="Cross-validation folds, split by patient")
    voxels: int = Field(60, ge=4, le=2000, description="The most voxels to take from one region")
    cycles: int = Field(
        12, ge=1, le=100_000, description="evaluate: how many ways to hold out regions, at most"
    )
    classifiers: tuple[ClassifierName, ...] = Field(
        get_args(ClassifierName), description="evaluate: the classifiers to compare"
    )
