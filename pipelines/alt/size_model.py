"""How many fatty tumours of a given volume were ALT: counts for a result, a curve for `score`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from pipelines.arrays import Flags, Floats
from pipelines.learning import Bundle, load_bundle

SHIPPED_PATH = Path(__file__).with_name("volume_context.bundle")
PREPROCESSING = {"input": "volume_ml"}

BAND_EDGES_ML = (20, 50, 100, 200, 400, 800)

_PRIOR_SD = 5.0
"""Of each coefficient on the standardised input: wide, but finite where the classes separate."""


@dataclass(frozen=True, eq=False)
class Logistic:
    """A logistic curve of one input, with the covariance of its coefficients."""

    coefficients: Floats
    """Intercept and slope."""
    covariance: Floats

    def predict(self, inputs: Floats) -> Floats:
        """(3, cases): the share, and the ends of its 95% interval."""
        design = np.column_stack([np.ones(len(inputs)), inputs])
        error = np.sqrt(np.einsum("ij,jk,ik->i", design, self.covariance, design))
        return np.asarray(expit(design @ self.coefficients + np.outer([0, -1.96, 1.96], error)))


def fit_logistic(inputs: Floats, positive: Flags) -> Logistic:
    """Fit a logistic curve by Newton's method, under a wide Gaussian prior."""
    centre, scale = inputs.mean(), inputs.std() or 1.0
    design = np.column_stack([np.ones(len(inputs)), (inputs - centre) / scale])
    weights = np.zeros(2)
    for _ in range(25):
        shares = expit(design @ weights)
        precision = design.T * (shares * (1 - shares)) @ design + np.eye(2) / _PRIOR_SD**2
        gradient = design.T @ (positive - shares) - weights / _PRIOR_SD**2
        weights += np.linalg.solve(precision, gradient)
    unscale = np.array([[1, -centre / scale], [0, 1 / scale]])
    return Logistic(unscale @ weights, unscale @ np.linalg.inv(precision) @ unscale.T)


@cache
def shipped_model() -> Bundle:
    """The shipped curve, fitted on a public surgical cohort."""
    return load_bundle(SHIPPED_PATH)


def is_size_model(bundle: Bundle) -> bool:
    """Whether a bundle holds a curve by volume, and no classifier."""
    return bundle.card.preprocessing == PREPROCESSING


def cohort_shares(bundle: Bundle, volumes_ml: Floats) -> Floats:
    """The share of each volume that was ALT, and its 95% interval, as (3, cases)."""
    curve = Logistic(bundle.array("coefficients"), bundle.array("covariance"))
    return curve.predict(np.log(volumes_ml))


@dataclass(frozen=True)
class Band:
    """The cohort's tumours within a range of volumes."""

    sizes: str
    """Such as "of 50 to 200 mL"."""
    tumours: int
    alts: int


def counted_near(bundle: Bundle, range_ml: tuple[float, float]) -> Band:
    """Count the cohort's tumours in every band of volumes that a range meets."""
    first, last = np.searchsorted(BAND_EDGES_ML, range_ml, side="right").tolist()
    low, high = (0, *BAND_EDGES_ML)[first], (*BAND_EDGES_ML, 0)[last]
    if low and high:
        sizes = f"of {low} to {high} mL"
    else:
        sizes = f"under {high} mL" if high else f"over {low} mL" if low else "of any size"
    tumours, alts = (int(bundle.array(key)[first : last + 1].sum()) for key in ("tumours", "alts"))
    return Band(sizes, tumours, alts)


def why_no_share(bundle: Bundle, volume_ml: float) -> str | None:
    """Why the curve says nothing of this volume; None if it does."""
    smallest, largest = bundle.array("range_ml")
    if smallest <= volume_ml <= largest:
        return None
    return f"The cohort had no tumour of this size: it spans {smallest:.1f} to {largest:.0f} mL."
