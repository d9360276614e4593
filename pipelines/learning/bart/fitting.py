"""Probit Bayesian additive regression trees, drawn by either of two samplers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Protocol

from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.learning.bart.forest import Forest
from pipelines.learning.bart.settings import BartSettings


@dataclass(frozen=True, kw_only=True)
class Bart(BartSettings):
    """A BART model that is ready to be fitted."""

    def shortened(self) -> Bart:
        """A fifth of the chain: enough to compare priors, at a fifth of the cost."""
        return replace(self, burn_in=-(-self.burn_in // 5), draws=-(-self.draws // 5))

    def fit(self, values: Floats, positive: Flags, *, seed: int) -> Posterior:
        if positive.all() or not positive.any():
            raise InputError("Too few cases: a training fold holds only one class")
        if self.sampler == "stochtree":
            from pipelines.learning.bart.stochtree_sampler import StochtreePosterior

            return StochtreePosterior(self, values, positive, seed)
        if find_spec("pymc_bart") is None:
            raise InputError("pymc-bart needs Python 3.12 or newer, and coread's `pymc` extra")
        from pipelines.learning.bart.pymc_sampler import PymcPosterior

        return PymcPosterior(self, values, positive, seed)


class Posterior(Protocol):
    """A sampler's fitted trees. Each question may run the chain, so ask for all rows at once."""

    def latent(self, rows: NDArray[Any]) -> Floats:
        """(rows, draws) on the probit scale, from the sampler's own predictor."""

    def split_counts(self, features: int) -> Indices:
        """How often each feature is split on, over all trees and draws."""

    def export(self) -> Forest: ...
