"""The public lipoma cohort, and the 100 splits that Vos et al. published with it."""

import re

import numpy as np

from pipelines.learning.metrics import Estimate
from pipelines.tables import YES_NO, read_table
from testbed import DATA


class Cohort:
    """The standardised PyRadiomics features, the labels and the splits."""

    def __init__(self) -> None:
        table = read_table(DATA / "lipoma-tables" / "pyradiomics_zscored.csv.gz")
        self.names = [name for name in table.columns if name not in ("ID", "Target")]
        self.values = table.matrix(self.names)
        self.is_alt = np.array(table.choices("Target", YES_NO))
        self.volume = self.values[:, self.names.index("MR_original_shape_VoxelVolume")]
        patients = [re.findall(r"Lipo-\d+", text)[0] for text in table.text("ID")]
        published = read_table(DATA / "lipoma-tables" / "splits.csv")

        def rows(column: str) -> np.ndarray:
            return np.flatnonzero(np.isin(patients, published.text(column)))

        self.splits = [(rows(f"{n}_train"), rows(f"{n}_test")) for n in range(100)]

    def mean_over_splits(self, values: list[float]) -> Estimate:
        """The splits share their cases, which Nadeau and Bengio's variance corrects for."""
        overlap = np.mean([len(test) / len(train) for train, test in self.splits])
        mean = float(np.mean(values))
        margin = 1.984 * np.sqrt((1 / len(values) + overlap) * np.var(values, ddof=1))
        return Estimate(mean, mean - margin, mean + margin)
