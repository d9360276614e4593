"""What a study yields: figures, each with its data, patients and interval."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import quantile_test

from pipelines.learning.metrics import Estimate, proportion


@dataclass(frozen=True)
class DataSet:
    """A set of scans or tables. Anything simulated counts as a phantom, real anatomy or not."""

    name: str
    credit: str = ""
    is_phantom: bool = False


class Used(StrEnum):
    """Whether a figure's patients were used in developing the method."""

    YES = "Yes"
    PARTLY = "Some"
    NO = "No"


@dataclass(frozen=True)
class Figure:
    """One row of the page. `spec` formats the estimate, as in `.2f` or `.0%`."""

    what: str
    estimate: Estimate
    data: DataSet
    patients: int
    used: Used
    spec: str = ".2f"


SARCOMAS = DataSet(
    "Sarcomas",
    "T1 MRI with outlines, TCIA Soft-tissue-Sarcoma (Vallières et al. 2015), cropped and "
    "bias-corrected by IBSI. CC BY 3.0",
)
THIGH = DataSet(
    "Thigh",
    "One uncropped T1 and T2 study with outlines, TCIA Soft-tissue-Sarcoma (Vallières et al. "
    "2015). CC BY 3.0",
)
LITS = DataSet(
    "LiTS", "Contrast CT with experts' liver and lesion labels (Bilic et al.). Non-commercial"
)
LIPOMAS = DataSet(
    "Lipo tables",
    "Features of lipomas and ALTs with MDM2-confirmed labels (Vos et al. 2019; Starmans et al., "
    "WORC; Demircioğlu, radMLBench). MIT and Apache-2.0",
)
SLICE_3D = DataSet(
    "SLICE-3D",
    "A sample of the SLICE-3D 2024 Permissive Challenge Dataset (International Skin Imaging "
    "Collaboration, doi:10.34970/2024-slice-3d-permissive). CC BY 4.0 and CC0",
)


def median(values: ArrayLike) -> Estimate:
    """The median of one value for each patient, with its interval from the order statistics.

    Fewer than six values have no 95% interval.
    """
    values = np.asarray(values, dtype=float)
    low, high = quantile_test(values).confidence_interval()
    return Estimate(float(np.median(values)), float(low), float(high))


def share(outcomes: ArrayLike) -> Estimate:
    """The share of outcomes that are true, with its exact interval."""
    return proportion(np.count_nonzero(outcomes), np.size(outcomes))


def single(value: float) -> Estimate:
    """A value from one patient, which has no interval."""
    return Estimate(float(value), np.nan, np.nan)
