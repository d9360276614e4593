"""The five architectures, and the settings of their parts."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from pipelines.learning.trainer import Options

Architecture = Literal["networks", "networks-selected", "mixed", "mixed-fused", "mixed-selected"]
Voting = Literal["plurality", "weighted"]

ARCHITECTURES: dict[Architecture, str] = {
    "networks": "a network for each feature family",
    "networks-selected": "a network for each feature family, after selection within it",
    "mixed": "a network, a probabilistic network and three k-NN on all features",
    "mixed-fused": "a network, a probabilistic network and three k-NN on features selected within "
    "each family",
    "mixed-selected": "a network, a probabilistic network and three k-NN on features selected from "
    "all families at once",
}
VOTINGS: tuple[Voting, ...] = ("plurality", "weighted")

_Counts = tuple[Annotated[int, Field(ge=1, le=256)], ...]


class EnsembleDesign(Options):
    """The ensemble's architecture and hyperparameters."""

    architecture: Architecture = Field("mixed-fused", description=f"{', '.join(ARCHITECTURES)}.")
    voting: Voting = Field("weighted", description="plurality, or weighted by validation accuracy.")
    stretch: bool = Field(True, description="Scale each feature by how far it parts the classes.")
    max_features: int = Field(
        10, ge=1, description="Selection penalises larger sets, and leaves smaller families whole."
    )
    population: int = Field(200, ge=4, le=10_000, description="Of the genetic search.")
    generations: int = Field(250, ge=1, le=10_000, description="The most that a search may take.")
    patience: int = Field(50, ge=1, description="A search ends after this many with no gain.")
    crossover: float = Field(0.8, ge=0, le=1, description="The chance that two parents are mixed.")
    mutation: float = Field(0.008, ge=0, le=0.5, description="The chance that a bit flips.")
    hidden_units: _Counts = Field((4, 8, 16), min_length=1, description="Network sizes to try.")
    epochs: int = Field(150, ge=1, le=10_000, description="Of back-propagation.")
    spreads: tuple[PositiveFloat, ...] = Field(
        (0.1, 0.15, 0.22, 0.33, 0.5), min_length=1, description="Probabilistic network spreads."
    )
    few_neighbours: _Counts = Field((1,), min_length=1, description="k to try for the first k-NN.")
    more_neighbours: _Counts = Field((2, 3, 4, 5), min_length=1, description="For the second.")
    most_neighbours: _Counts = Field((6, 7, 8, 9), min_length=1, description="For the third.")
