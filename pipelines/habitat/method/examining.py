"""Finds which of a study's maps can be trusted for one tumour."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pipelines.arrays import Flags, Values
from pipelines.habitat.channels import Channels, MapKind
from pipelines.habitat.method.contrast import Gain, judge_contrast
from pipelines.habitat.method.edges import REACH
from pipelines.habitat.method.maps import enhancement_fraction
from pipelines.habitat.method.scans import Aligned, Scans, align, part_near
from pipelines.habitat.method.swaps import is_swapped
from pipelines.habitat.method.unreadable import NoiseFloor
from pipelines.imaging import Mask, Volume, require_no_gap, resample
from pipelines.imaging.selection import name_of

_MAX_UNSEEN = 0.02
"""The share of a tumour that a series may miss; the other maps and the neighbours decide there."""
_SURROUNDINGS_MM = 10
_NOISE_WITHIN_MM = 60
_MAX_DARKENED = 0.05
_SWAPPED = "Fat and water appear to be swapped on the Dixon images at the tumour."


@dataclass(frozen=True, kw_only=True, eq=False)
class Examined:
    """The signals of a tumour and its surroundings, and the maps that they cannot give."""

    aligned: Aligned
    """With the gain taken out of the post-contrast scan."""
    mask: Mask
    corner: tuple[int, ...]
    """Where `inside` and `signals` begin on the mask's grid."""
    inside: Flags
    signals: Channels[Values]
    left_out: Mapping[MapKind, str]
    """A sentence for each map that is missing or unsound."""
    gain: Gain | None
    floor: NoiseFloor

    @property
    def maps(self) -> frozenset[MapKind]:
        return frozenset(MapKind) - self.left_out.keys()


def examine(scans: Scans, mask: Mask, *, correct_motion: bool) -> Examined:
    """Align the series around a mask, and check each map there."""
    stacks = scans.series.measured
    for stack in stacks:
        require_no_gap(mask, stack, "The tumour")
    aligned = align(scans, mask, correct_motion=correct_motion)
    gain, left_out = None, dict(scans.series.missing)
    if stacks.t1:
        judged = judge_contrast(stacks.t1, aligned.volumes.t1)
        if isinstance(judged, str):
            left_out[MapKind.ENHANCEMENT] = judged
        else:
            gain, (pre, post) = judged, aligned.volumes.t1
            t1 = pre, Volume(post.values / np.float32(gain.factor), post.grid)
            aligned = replace(aligned, volumes=replace(aligned.volumes, t1=t1))
    box = mask.box_with(max(REACH * float(aligned.blur_mm().max()), _SURROUNDINGS_MM))
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, box, strict=True)]
    inside, signals = np.pad(mask.voxels, margins), aligned.signals_on(mask.grid.cropped(box))
    for kind, why in _faults(aligned, mask, signals.each(lambda signal: signal[inside])):
        left_out.setdefault(kind, why)
    return Examined(
        aligned=aligned,
        mask=mask,
        corner=tuple(part.start for part in box),
        inside=inside,
        signals=signals,
        left_out=left_out,
        gain=None if MapKind.ENHANCEMENT in left_out else gain,
        floor=_noise_floor(aligned, mask),
    )


def _noise_floor(aligned: Aligned, mask: Mask) -> NoiseFloor:
    """Near the tumour, since the correction for the coils makes noise uneven."""
    series, around = aligned.scans.series, mask.grid.cropped(mask.box_with(_NOISE_WITHIN_MM))
    if not series.is_fitted:
        return NoiseFloor()
    lowest, highest = aligned.volumes.diffusion[0], aligned.volumes.diffusion[-1]
    if (near := part_near(highest, around)) is None:
        return NoiseFloor()
    unweighted = resample(lowest, near.grid, nearest=True).values
    return NoiseFloor.of(unweighted, near.values, series.b_values[-1] - series.b_values[0])


def _faults(aligned: Aligned, mask: Mask, own: Channels[Values]) -> Iterator[tuple[MapKind, str]]:
    stacks = aligned.scans.series.measured
    yield from aligned.failures.items()
    for kind, signals in own.by_kind.items():
        for stack, signal in zip(stacks.by_kind[kind], signals, strict=True):
            if (unseen := np.isnan(signal).mean()) > _MAX_UNSEEN:
                yield kind, f"{unseen:.0%} of the tumour lies outside {name_of(stack)}."
    if stacks.dixon and is_swapped(aligned, mask):
        yield MapKind.FAT, _SWAPPED
        if stacks.dixon[0] in stacks.t1:
            yield MapKind.ENHANCEMENT, _SWAPPED
    if own.t1:
        # Only the later Dixon water image may be swapped, and no fat image is read with that.
        pre, post = own.t1
        solid = pre > 0.5 * np.quantile(np.nan_to_num(pre), 0.9)
        if (solid & (enhancement_fraction(pre, post) < -0.4)).mean() > _MAX_DARKENED:
            why = "Part of the tumour darkens after contrast, as in a swap of fat and water."
            yield MapKind.ENHANCEMENT, why
