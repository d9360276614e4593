"""ComBat (parametric empirical Bayes), frozen at training so that it applies to one new case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats

Sites: TypeAlias = Sequence[str] | NDArray[np.str_]

MIN_SITE_CASES = 5
"""A site with fewer is left as it is, like one that was never seen."""


@dataclass(frozen=True, eq=False)
class Combat:
    """ComBat harmonisation of sites. The diagnosis is no covariate, since a new case has none."""

    mean: Floats
    sd: Floats
    """Pooled within sites; zero for a feature that is left alone."""
    sites: tuple[str, ...]
    shift: Floats
    """(sites, features), in pooled SDs."""
    spread: Floats
    """(sites, features): each site's SD over the pooled one."""

    @classmethod
    def fit(cls, values: Floats, sites: Sites, *, exempt: Flags | None = None) -> Combat:
        """With fewer than two sites there is nothing to remove, but others can be enrolled."""
        counts, names = Counter(map(str, sites)), np.asarray(sites)
        large = sorted(site for site, count in counts.items() if count >= MIN_SITE_CASES)
        batches = [values[names == site] for site in large] or [values]
        mean = np.concatenate(batches).mean(axis=0)
        sd = np.concatenate([batch - batch.mean(axis=0) for batch in batches]).std(axis=0)
        sd[(sd <= 1e-9 * np.abs(mean)) | (False if exempt is None else exempt)] = 0
        if len(large) < 2:
            unchanged = np.zeros((len(large), len(mean)))
            return cls(mean, sd, tuple(large), unchanged, unchanged + 1)
        combat = cls(mean, sd, (), np.empty((0, len(mean))), np.empty((0, len(mean))))
        for site, batch in zip(large, batches, strict=True):
            combat = combat.enrol(site, batch)
        return combat

    def enrol(self, site: str, values: Floats) -> Combat:
        """Add a site from a batch of its cases, which need no labels. The others stay as fitted."""
        shift, spread, used = np.zeros_like(self.mean), np.ones_like(self.mean), self.sd > 0
        if used.any():
            standard = (values[:, used] - self.mean[used]) / self.sd[used]
            shift[used], spread[used] = _shrunken_effects(standard)
        return replace(
            self,
            sites=(*self.sites, site),
            shift=np.vstack([self.shift, shift]),
            spread=np.vstack([self.spread, spread]),
        )

    def apply(self, values: Floats, sites: Sites) -> Floats:
        """Each row depends on itself alone. A row from an unknown site is returned unchanged."""
        result, names, used = values.copy(), np.asarray(sites), self.sd > 0
        mean, sd = self.mean[used], self.sd[used]
        for site, shift, spread in zip(self.sites, self.shift, self.spread, strict=True):
            cells = np.ix_(names == site, used)
            result[cells] = mean + (values[cells] - mean - sd * shift[used]) / spread[used]
        return result


def _shrunken_effects(standard: Floats) -> tuple[Floats, Floats]:
    """One site's mean and SD of each feature, drawn towards those of its other features."""
    cases, means, variances = len(standard), standard.mean(axis=0), standard.var(axis=0, ddof=1)
    variances[variances < 1e-12] = 1
    if len(means) < 2 or not variances.var():
        return means, np.sqrt(variances)
    # Priors by moments: normal for the means, inverse gamma for the variances.
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    shape = 2 + variances.mean() ** 2 / variances.var(ddof=1)
    scale = variances.mean() * (shape - 1)
    weight = cases * prior_variance
    for _ in range(200):
        shift = (weight * means + variances * prior_mean) / (weight + variances)
        before = variances
        variances = (((standard - shift) ** 2).sum(axis=0) / 2 + scale) / (cases / 2 + shape - 1)
        if np.allclose(variances, before, rtol=1e-8, atol=0):
            break
    return shift, np.sqrt(variances)
