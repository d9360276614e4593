"""A lesion as one visit shows it, and the same place in the other visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats
from pipelines.cno.method import rule
from pipelines.cno.method.marks import AROUND_MM, FAINTEST_RATIO, normal_of, smoothed
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.scan import sample
from pipelines.cno.method.stations import Pairing, Station
from pipelines.imaging import Mask, Volume

_MIN_COVERED_SHARE = 0.8
_PLAIN_OEDEMA_RATIO = 1.5
_FADED_SHARE = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """A lesion as one visit shows it."""

    station: Station
    place: Mask
    """Where the lesion is or was, on the station's grid."""
    mask: Mask
    """What is bright there; empty if nothing is."""
    signal_ratio: float
    """The median over reference tissue: of `mask`, or of `place` where that is empty."""

    @cached_property
    def centre_mm(self) -> Floats:
        return Patch.of_mask(self.place).centre_mm


def observe(station: Station, place: Mask, *, bright: bool = True) -> Observation:
    """Measure a place, all of which is bright or none."""
    values = station.read(place.box[0]).values[:, *place.box[1:]][place.voxels]
    mask = place if bright else Mask.of(np.zeros((1, 1, 1)), place.grid)
    return Observation(
        station=station, place=place, mask=mask, signal_ratio=float(np.median(values))
    )


def carry(
    seen: Observation, pairing: Pairing, side: int, gains: Sequence[Patch]
) -> Observation | None:
    """The place of a lesion on one side of a pairing, as the other side shows it.

    Outlining twice would differ by more than most real changes. So the outline is carried over,
    loses what has fallen to normal marrow, and takes in the `gains` of the other side, which are
    given in the fixed scan. None if the other side does not show the place.
    """
    pair, station = pairing.difference, pairing.stations[1 - side]
    own = Patch.of_mask(seen.place)
    fixed_mm = pairing.to_fixed(side, own).points_mm
    if pair.covers(fixed_mm).mean() < _MIN_COVERED_SHARE:
        return None
    grid = station.stack.grid
    place = pairing.to_other(side, own).on(grid)
    if place.is_empty:
        return None
    added = [pairing.from_fixed(1 - side, gain).on(grid) for gain in gains]
    whole = _union([place, *added])
    box = whole.box_with(AROUND_MM)
    corner = tuple(part.start for part in box)
    crop = station.read(box[0]).cropped((slice(None), *box[1:]))
    gain = float(np.median(sample(pair.gain, fixed_mm)))
    crop = Volume(crop.values * np.float32(1 / gain if side else gain), crop.grid)
    inside = place.full()[box]
    bright = np.zeros_like(inside)
    if not seen.mask.is_empty:
        bright = _still_bright(seen, crop, inside, pairing, side)
    for mask in added:
        bright |= mask.full()[box]
    if Mask.of(bright, grid, corner).volume_ml < min(rule.SMALLEST_ML, place.volume_ml / 2):
        bright[:] = False
    return Observation(
        station=station,
        place=whole,
        mask=Mask.of(bright, grid, corner),
        signal_ratio=float(np.median(crop.values[bright if bright.any() else inside])),
    )


def _still_bright(
    seen: Observation, crop: Volume, inside: Flags, pairing: Pairing, side: int
) -> Flags:
    values = smoothed(crop)
    normal = normal_of(values[inside.any(axis=(1, 2))])
    halfway = (normal + seen.signal_ratio) / 2
    oedema = values > np.clip(halfway, FAINTEST_RATIO * normal, _PLAIN_OEDEMA_RATIO * normal)
    pair, points_mm = pairing.difference, crop.grid.to_patient(np.argwhere(inside))
    fixed_mm = points_mm if side else pair.alignment.inverse(points_mm)
    loss, deviation = (sample(pair.raster(one), fixed_mm) for one in (pair.excess, pair.deviation))
    loss *= 1 - 2 * side
    # Only a loss that the pair's noise cannot explain takes anything out of the outline.
    sure = (loss / deviation).mean() > rule.EDGE_DEVIATIONS
    if not sure or loss.mean() < _FADED_SHARE * seen.signal_ratio:
        lost = np.zeros_like(inside)
        lost[inside] = loss > np.maximum(rule.NOISE_DEVIATIONS * deviation, rule.MIN_SIGNAL_CHANGE)
        return np.asarray(inside & (oedema | ~lost))
    return np.asarray(ndimage.binary_opening(inside & oedema, np.ones((1, 2, 2))))


def _union(masks: Sequence[Mask]) -> Mask:
    return Mask.of(np.logical_or.reduce([mask.full() for mask in masks]), masks[0].grid)
