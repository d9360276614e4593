"""Gaussian naive Bayes on the unit cube, and the rule model that is shipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Values
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.habitat.habitats import ADC_SCALE_MM2_S, ENHANCING, NON_ENHANCING, NOVEL, TISSUES
from pipelines.habitat.settings import NAME
from pipelines.learning import Bundle, Card, CitedSource

PREPROCESSING: dict[str, Any] = {
    "adc": "least-squares fit of ln S, over 3e-3 mm2/s",
    "fat_fraction": "F / (F + W)",
    "enhancement_fraction": "(post - pre) / (post + pre), from -1..1 to 0..1",
    "version": 1,
}
PAPER = CitedSource(
    what="The five classes, and naive Bayes with a Markov random field",
    citation="Blackledge et al., Front Oncol 2019, doi:10.3389/fonc.2019.00941",
)
_NARROWEST_SD = 0.01


@dataclass(frozen=True, eq=False)
class NaiveBayes:
    """A Gaussian for each tissue and feature. `novel` is uniform on the cube, with density 1."""

    means: Floats
    """(tissues, features)"""
    sds: Floats

    @classmethod
    def fit(cls, features: NDArray[Any], classes: NDArray[Any]) -> NaiveBayes:
        """From (voxels, features). The classes are equally likely, however many were drawn."""
        groups = [features[classes == code].astype(float) for code in range(NOVEL)]
        sds = np.maximum([group.std(axis=0) for group in groups], _NARROWEST_SD)
        return cls(np.array([group.mean(axis=0) for group in groups]), sds)

    @classmethod
    def of(cls, bundle: Bundle) -> NaiveBayes:
        means, sds = bundle.array("means"), bundle.array("sds")
        shaped = all(a.shape == (NOVEL, 3) and a.dtype.kind == "f" for a in (means, sds))
        if not (shaped and np.isfinite([means, sds]).all() and (sds > 0).all()):
            raise InputError(f"The model {bundle.card.name} does not hold four tissues' Gaussians")
        return cls(means.astype(float), sds.astype(float))

    @property
    def enhancing_from(self) -> float:
        """The enhancement, on the cube, from which `enhancing` is likelier than `non-enhancing`."""
        pair = [NON_ENHANCING, ENHANCING]
        means, sds = self.means[pair, 2], self.sds[pair, 2]
        between = np.linspace(means[0], means[1], 500)
        costs = ((between[:, None] - means) / sds) ** 2 / 2 + np.log(sds)
        return float(between[np.abs(costs[:, 0] - costs[:, 1]).argmin()])

    def as_judged(self, features: Values) -> Values:
        """(3, ...) features in which what clearly enhances has the ADC of `enhancing`.

        Perfused tissue is not necrosis, however freely water diffuses in it.
        """
        judged = features.copy()
        judged[0, features[2] >= self.enhancing_from] = self.means[ENHANCING, 0]
        return judged

    @property
    def arrays(self) -> dict[str, Floats]:
        return {"means": self.means, "sds": self.sds}

    def readable(self) -> dict[str, Any]:
        """Each tissue's [mean, SD] in the maps' own units, for the card."""
        values = np.stack([self.means * _SPANS + _LOWS, self.sds * _SPANS], axis=-1).round(3)
        return {
            tissue: dict(zip(_NAMES, row.tolist(), strict=True))
            for tissue, row in zip(TISSUES, values, strict=True)
        }

    @classmethod
    def from_readable(cls, rows: Sequence[Sequence[tuple[float, float]]]) -> NaiveBayes:
        values = np.array(rows)
        return cls((values[..., 0] - _LOWS) / _SPANS, values[..., 1] / _SPANS)


_NAMES = ("adc_1e-3_mm2_s", "fat_fraction", "enhancement_fraction")
_LOWS = np.array([0, 0, -1.0])
_SPANS = np.array([ADC_SCALE_MM2_S * 1e3, 1, 2])

_CELLULAR_ADC, _HIGH_ADC, _FAT_ADC = (1.13, 0.40), (2.31, 0.51), (0.3, 0.7)
_LEAN, _FATTY = (0.04, 0.085), (0.83, 0.105)
_RULE = (
    (_CELLULAR_ADC, _LEAN, (0.38, 0.15)),
    (_CELLULAR_ADC, _LEAN, (0.04, 0.09)),
    (_HIGH_ADC, _LEAN, (0.10, 0.18)),
    (_FAT_ADC, _FATTY, (0.0, 0.25)),
)
_SOFT_TISSUE_ADC = (
    "Diffusion-weighted imaging of soft tissue tumors: usefulness of the apparent diffusion "
    "coefficient for differential diagnosis. Radiat Med 2008;26:287, PMID 18661213"
)
_FAT_TUMOURS = (
    "Soft-tissue fat tumours: differentiating malignant from benign using proton density fat "
    "fraction quantification MRI. Clin Radiol 2019;74:534, PMID 31000331"
)
_ASSUMED = "An assumption: no published value was found"
_SOURCES = (
    PAPER,
    CitedSource(
        what="The enhancement fraction's formula, and the scan 4 minutes after the injection",
        citation="Blackledge et al., Proc ISMRM 2017, abstract 1114",
    ),
    CitedSource(
        what="ADC of both cellular habitats, 1.13 ± 0.40e-3 mm²/s: non-myxoid tumours",
        citation=_SOFT_TISSUE_ADC,
    ),
    CitedSource(
        what="Mean ADC of the high-ADC habitat, 2.31e-3 mm²/s: soft-tissue cysts",
        citation="Subhawong et al., Skeletal Radiol 2013;42:1583, PMID 23974467",
    ),
    CitedSource(
        what="SD of ADC in the high-ADC habitat, 0.51e-3 mm²/s: myxoid tumours, mean 2.08",
        citation=_SOFT_TISSUE_ADC,
    ),
    CitedSource(
        what="Fat fraction of fat, 83%: atypical lipomatous tumours, range 62 to 91%. "
        "The SD is half the way to the farther end",
        citation=_FAT_TUMOURS,
    ),
    CitedSource(
        what="Fat fraction of the other habitats, 4%: myxoid liposarcomas, range 0 to 21%. "
        "The SD is half the way to the farther end",
        citation=_FAT_TUMOURS,
    ),
    CitedSource(
        what="Enhancement fraction: 0.38 ± 0.15 enhancing, 0.04 ± 0.09 non-enhancing, and "
        "0.10 ± 0.18 at high ADC",
        citation=_ASSUMED,
    ),
    CitedSource(
        what="ADC 0.3 ± 0.7e-3 mm²/s and enhancement 0 ± 0.25 in fat, where fat suppression "
        "leaves mostly noise",
        citation=_ASSUMED,
    ),
)


@cache
def shipped_model() -> Bundle:
    """The shipped model, made from published values and fitted to no cases."""
    model = NaiveBayes.from_readable(_RULE)
    card = Card(
        pipeline=NAME,
        name="habitat-rule",
        version="2",
        provenance=Provenance.RULE,
        method="Gaussian naive Bayes with a uniform novelty class",
        preprocessing=PREPROCESSING,
        parameters=model.readable(),
        sources=_SOURCES,
        limits=(
            "It was fitted to no cases, and has not been checked against histology.",
            "The maps cannot tell necrosis from myxoid tumour that enhances little.",
            "The spreads are those between tumours, and stand in for those between voxels.",
        ),
        basis="A fixed rule from published ADC and fat fractions and assumed enhancement values. "
        "It is not fitted to cases or checked against histology.",
    )
    return Bundle(card, model.arrays)
