"""Whether an outline holds the whole of a fatty tumour, which alone may get a figure or a class."""

from dataclasses import dataclass

import numpy as np

from pipelines.alt.method.fat import Composition, composition_of
from pipelines.alt.method.suppression import Suppression, suppression_of
from pipelines.alt.method.surroundings import Surroundings, surroundings_of
from pipelines.imaging import Mask, Volume

_MOST_OPEN = 0.1
_MOST_UNEXPLAINED = 0.28
"""Of the ring round the outline: what is neither muscle, bone nor subcutaneous fat."""
_LEAST_SIGNAL = 0.7
"""From 0 at muscle to 1 at fat."""
_MOST_BRIGHT_AROUND = 0.15
_NOT_EXCLUDED = "another tumour, including a sarcoma, is not excluded."


@dataclass(frozen=True)
class Doubt:
    """Why a lesion gets no figure and no class, as a sentence."""

    reason: str
    is_grave: bool = False
    """Whether it leaves a sarcoma open, which the summary must then say."""


@dataclass(frozen=True)
class Scope:
    """What a lesion is made of, and what lies round it."""

    composition: Composition
    surroundings: Surroundings | None = None
    signal: float = 0.0
    """Its median, from 0 at muscle to 1 at fat."""
    suppression: Suppression | None = None

    @property
    def doubt(self) -> Doubt | None:
        around, suppression = self.surroundings, self.suppression
        if reason := self.composition.why_no_class:
            return Doubt(reason, is_grave=around is not None)
        if suppression and not suppression.is_fat:
            reason = "It is bright on T1 but does not darken with fat suppression, and may be blood"
        elif suppression and suppression.bright_around > _MOST_BRIGHT_AROUND:
            reason = "Tissue beside it is bright with fat suppression, so it may be part of a mass"
        elif around is None:
            return None
        elif around.open_border > _MOST_OPEN and around.subcutaneous > around.unexplained:
            return Doubt(
                "The outlined fat has no border with the fat around it, and may be normal."
            )
        elif around.open_border > _MOST_OPEN or around.unexplained > _most_unexplained(around):
            reason = (
                "Fatty or mixed tissue goes on beyond the outline, so this may be normal fat or "
                "part of a larger mass"
            )
        elif self.signal < _LEAST_SIGNAL:
            reason = "It is darker than the fat in the same images"
        else:
            return None
        return Doubt(f"{reason}; {_NOT_EXCLUDED}", is_grave=True)


def _most_unexplained(around: Surroundings) -> float:
    """Fat behind a superficial lesion, or past a septum, is not traced to the skin."""
    return 0.5 if around.subcutaneous >= _MOST_UNEXPLAINED else _MOST_UNEXPLAINED


def scope_of(corrected: Volume, lesion: Mask, suppressed: Volume | None = None) -> Scope:
    """Judge a lesion on T1 after N4, and on a fat-suppressed series if the study has one."""
    composition = composition_of(corrected, lesion)
    if (levels := composition.levels) is None:
        return Scope(composition)
    muscle, fat = levels
    own = float(np.median(corrected.values[lesion.box][lesion.voxels]))
    return Scope(
        composition,
        surroundings_of(corrected, lesion, levels),
        (own - muscle) / (fat - muscle),
        suppression_of(corrected, lesion, levels, suppressed) if suppressed else None,
    )
