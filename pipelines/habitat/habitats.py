"""The five habitats, and those that merge where a map is missing: labels, codes and colours."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from pipelines.codes import Code, private_code
from pipelines.findings import Colour
from pipelines.habitat.channels import MapKind

ADC_SCALE_MM2_S = 3e-3
"""The ADC that is 1 on the unit cube, where the habitats are told apart."""


@dataclass(frozen=True)
class HabitatClass:
    """One habitat's label, wording, codes and colour."""

    label: str
    colour: Colour
    measured: str
    """How it reads under a rule model, which knows values and not tissues."""
    learnt: str
    """How it reads under a model trained on labelled regions."""
    short: str
    """For a sentence or a chart."""
    tissue: Code
    shown: str = ""
    """Its name in the viewer, where `label` would claim more than the maps can tell."""

    def finding(self, *, by_rule: bool) -> Code:
        return private_code(self.label, self.measured) if by_rule else self.tissue


HABITATS = (
    HabitatClass(
        "enhancing",
        (240, 80, 60),
        "enhancing, at any ADC",
        "enhancing tumour",
        "enhancing",
        Code("C113842", "NCIt", "Enhancing Lesion"),
    ),
    HabitatClass(
        "non-enhancing",
        (0, 200, 150),
        "low ADC, little or no enhancement",
        "non-enhancing cellular tumour",
        "non-enhancing",
        Code("C81175", "NCIt", "Non-Enhancing Lesion"),
    ),
    HabitatClass(
        "necrotic",
        (70, 140, 255),
        "high ADC, little or no enhancement (necrotic, cystic or myxoid)",
        "necrotic, cystic or myxoid",
        "high ADC",
        private_code("necrotic", "Necrotic, cystic or myxoid tissue"),
        shown="high ADC, little enhancement",
    ),
    HabitatClass(
        "fat",
        (245, 220, 70),
        "high fat fraction",
        "fat",
        "fatty",
        Code("55603005", "SCT", "Adipose tissue"),
    ),
    HabitatClass(
        "novel",
        (215, 130, 245),
        "novel (unlike any habitat)",
        "novel (unlike the training regions)",
        "novel",
        private_code("novel", "Unlike any habitat"),
    ),
)
ENHANCING, NON_ENHANCING, NECROTIC, FAT, NOVEL, OUTSIDE = range(6)
"""The values of a label map; the first five index `HABITATS`."""
LABELS = tuple(habitat.label for habitat in HABITATS)
TISSUES = LABELS[:NOVEL]


def _merged(into: int, label: str, words: str, short: str) -> HabitatClass:
    return HabitatClass(
        label, HABITATS[into].colour, words, words, short, private_code(label, words)
    )


_LOW_ADC = replace(
    _merged(ENHANCING, "low-adc", "low ADC, enhancement unknown", "low ADC"), colour=(245, 140, 50)
)
_HIGH_ADC = _merged(NECROTIC, "high-adc", "high ADC, enhancement unknown", "high ADC")
_NO_UPTAKE = replace(
    _merged(
        NON_ENHANCING,
        "non-enhancing-or-necrotic",
        "little or no enhancement, ADC unknown",
        "poorly enhancing",
    ),
    shown="little enhancement",
)
_LEAN_OR_FAT = _merged(
    NON_ENHANCING,
    "non-enhancing-or-fat",
    "low ADC, little or no enhancement, fat unknown",
    "non-enhancing or fatty",
)
_WITHOUT = {
    MapKind.ADC: {NON_ENHANCING: _NO_UPTAKE, NECROTIC: _NO_UPTAKE},
    MapKind.FAT: {NON_ENHANCING: _LEAN_OR_FAT, FAT: _LEAN_OR_FAT},
    MapKind.ENHANCEMENT: {ENHANCING: _LOW_ADC, NON_ENHANCING: _LOW_ADC, NECROTIC: _HIGH_ADC},
}


def habitats_by(maps: Collection[MapKind]) -> tuple[HabitatClass, ...]:
    """What each of `HABITATS` counts as with two or three maps. Those that merge are one class."""
    merged = next((_WITHOUT[kind] for kind in MapKind if kind not in maps), {})
    return tuple(merged.get(code, habitat) for code, habitat in enumerate(HABITATS))


# "Non-enhancing necrosis" is necrosis, and "non-enhancing" holds "enhancing": the order matters.
_SPELLINGS = {
    NECROTIC: r"ne[ck]ro|cyst|myxoid|high adc|class ?3",
    FAT: r"(?<![a-z])(?<!non )fat(ty)?(?![a-z])|adipose|class ?4",
    NON_ENHANCING: r"(non?|not|un|poorly|low) ?enhanc|class ?2",
    ENHANCING: r"enhanc|class ?1",
}


def tissue_named(label: str) -> int | None:
    """The tissue class that an outline's label names, if any."""
    words = re.sub(r"[\W_]+", " ", label.lower())
    if re.search("gtv|sarcoma", words):  # "myxoid liposarcoma" is a whole tumour
        return None
    return next((code for code, pattern in _SPELLINGS.items() if re.search(pattern, words)), None)
