"""Whether what looks like fat on T1 is fat, by a fat-suppressed or Dixon water series.

Blood and protein are bright on T1 too, but stay bright when fat is suppressed. So does the solid
part of a tumour, which on T1 may look like muscle.
"""

from dataclasses import dataclass

import numpy as np

from pipelines.alt.method.surroundings import middle_slices, ring_and_near
from pipelines.arrays import Values
from pipelines.imaging import Mask, Volume, resample
from pipelines.parallel import in_threads

_NEARBY_MM = 40
"""Suppression is uneven over a large field, so fat and muscle are taken from near the lesion."""
_LEAST_COVERED = 0.7
_LEAST_PIXELS = 50
_LEAST_SUPPRESSED = 0.6
_FAT_MARGIN = 1.5
_BRIGHT = 1.8
"""Times the brighter of muscle and suppressed fat."""


@dataclass(frozen=True)
class Suppression:
    """Shares of a lesion, and of the ring round it, on the fat-suppressed series."""

    suppressed: float
    """Of the lesion: as dark as fat, or darker than muscle."""
    bright_around: float

    @property
    def is_fat(self) -> bool:
        return self.suppressed >= _LEAST_SUPPRESSED


def suppression_of(
    corrected: Volume, lesion: Mask, levels: tuple[float, float], other: Volume
) -> Suppression | None:
    """None if `other` misses the lesion, or shows no muscle and suppressed fat near it.

    `levels` is the signal of muscle and of fat in `corrected`.
    """
    muscle, fat = levels
    _, *in_plane = lesion.box_with(_NEARBY_MM)
    whole, pixel_mm = lesion.full(), lesion.grid.spacing_mm[1:]

    def samples_in(index: int) -> list[Values]:
        box = (slice(index, index + 1), *in_plane)
        seen = resample(other, lesion.grid, box=box, outside=np.nan).values[0]
        signal, inside = (corrected.values[box][0] - muscle) / (fat - muscle), whole[box][0]
        around, near = ring_and_near(inside, pixel_mm)
        places = (inside, around, ~near & (abs(signal) < 0.15), ~near & (signal > 0.8))
        return [seen[place] for place in places]

    samples = zip(*in_threads(samples_in, middle_slices(lesion)), strict=True)
    own, ring, muscles, fats = (np.concatenate(sample) for sample in samples)
    if np.isfinite(own).mean() < _LEAST_COVERED:
        return None
    own, ring, muscles, fats = (one[np.isfinite(one)] for one in (own, ring, muscles, fats))
    if len(muscles) < _LEAST_PIXELS or not len(ring):
        return None
    # Some of what passes for muscle on T1 may be tumour, and fat is suppressed unevenly.
    dark_muscle, muscle_level = np.quantile(muscles, [0.25, 0.5])
    fat_level, bright_fat = np.quantile(fats, [0.5, 0.75]) if len(fats) >= _LEAST_PIXELS else (0, 0)
    found = Suppression(
        suppressed=float(np.mean(own <= max(dark_muscle, _FAT_MARGIN * bright_fat))),
        bright_around=float(np.mean(ring > _BRIGHT * max(muscle_level, bright_fat))),
    )
    # Where suppression failed, to be as bright as fat proves nothing; to be brighter still does.
    return None if found.is_fat and fat_level > _FAT_MARGIN * muscle_level else found
