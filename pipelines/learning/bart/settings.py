"""The settings that both samplers read."""

from dataclasses import dataclass
from typing import Literal

Sampler = Literal["stochtree", "pymc-bart"]


@dataclass(frozen=True, kw_only=True)
class BartSettings:
    """BART's prior and chain. A node at depth d splits with probability 0.95 / (1 + d)²."""

    trees: int = 100
    k: float = 2.0
    """The sum of the trees has prior SD 3 / k, so a larger k shrinks harder."""
    burn_in: int = 250
    draws: int = 1000
    sampler: Sampler = "stochtree"
