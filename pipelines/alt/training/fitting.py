"""Fits everything that an ALT model learns. Cross-validation calls it on each training fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipelines.alt.training.cohort import AltCohort
from pipelines.alt.training.options import AltOptions
from pipelines.arrays import Floats, Indices
from pipelines.learning.bart.fitting import Bart, Posterior
from pipelines.learning.bart.selection import rank_features
from pipelines.learning.bart.tuning import choose_prior, choose_threshold, mean_probability
from pipelines.learning.combat import Combat


@dataclass(frozen=True, eq=False)
class Fit:
    """Everything that was learnt from one set of cases."""

    combat: Combat
    columns: Indices
    bart: Bart
    posterior: Posterior
    threshold: float

    def inputs(self, cases: AltCohort) -> Floats:
        """The cases' features as the trees read them."""
        return self.combat.apply(cases.values, cases.sites)[:, self.columns]

    def probabilities(self, values: Floats) -> Floats:
        """From `inputs`. NaN for a case with no features."""
        known = ~np.isnan(values).any(axis=1)
        return np.where(known, mean_probability(self.posterior, np.nan_to_num(values)), np.nan)

    def refitted(self, cases: AltCohort, *, seed: int, **changes: Any) -> Fit:
        """The same prior and threshold, with another `combat` or other `columns`."""
        other = replace(self, **changes)
        posterior = self.bart.fit(other.inputs(cases), cases.is_positive, seed=seed)
        return replace(other, posterior=posterior)


def fit_combat(cases: AltCohort, *, harmonise: bool) -> Combat:
    """Fit ComBat, but not on size and shape: a site's larger tumours are no scanner bias."""
    exempt = np.array([not harmonise or "_shape_" in name.lower() for name in cases.names])
    if cases.volume is not None:
        exempt |= (cases.values == cases.volume[:, None]).all(axis=0)
    return Combat.fit(cases.values, cases.sites, exempt=exempt)


def ranked_columns(cases: AltCohort, combat: Combat, options: AltOptions, *, seed: int) -> Indices:
    """Rank the harmonised features by how often BART splits on them."""
    values = combat.apply(cases.values, cases.sites)
    return rank_features(options.priors()[0].shortened(), values, cases.is_positive, seed=seed)


def fit_model(cases: AltCohort, options: AltOptions, *, seed: int) -> Fit:
    """Fit ComBat, the feature ranking, the prior, the threshold and the trees."""
    combat = fit_combat(cases, harmonise=options.harmonise)
    columns = np.arange(len(cases.names))
    if options.features:
        columns = ranked_columns(cases, combat, options, seed=seed)[: options.features]
    values = combat.apply(cases.values, cases.sites)[:, columns]

    priors, wanted = options.priors(), options.sensitivity
    bart, fixed = priors[0], None if wanted or options.threshold == "youden" else options.threshold
    threshold = fixed or 0.5
    # Two patients of a class are the fewest that can be split again.
    can_split = min(len(set(cases.patients[cases.is_positive == c])) for c in (True, False)) > 1
    if can_split and (len(priors) > 1 or fixed is None):
        bart, held_out = choose_prior(priors, values, cases.is_positive, cases.patients, seed=seed)
        threshold = fixed or choose_threshold(cases.is_positive, held_out, sensitivity=wanted)
    return Fit(combat, columns, bart, bart.fit(values, cases.is_positive, seed=seed), threshold)
