"""What a pre- and post-contrast pair shows of the contrast's arrival, and of the scanner's gain."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter
from skimage.measure import block_reduce

from pipelines.arrays import Values
from pipelines.habitat.phases import delay_s
from pipelines.imaging import Contrast, Stack, Volume, resample

_USABLE_DELAY_S = 30, 1800
_USUAL_DELAY_S = 60, 600
_SLICES, _PIXEL_MM, _BLOCK = 24, 1.3, (1, 1, 3, 3)
_DARKEST = 0.1
"""The share of the field that is taken for noise, if it is dark enough."""
_BANDS = 10
"""Of brightness. Each holds mostly one tissue."""
_LEAST_UPTAKE, _USUAL_UPTAKE, _MOST_UPTAKE = 0.95, 1.12, 1.4
"""The rise of the tissue that enhances least. In a late phase of a real breast it was 1.3."""
_WORTH_A_NOTE = 0.06
"""Ghosts of enhancing tissue raise the air by up to this."""
_USABLE_GAIN = 0.25, 4.0
_ARRIVAL, _ARRIVAL_IF_STATED = 1.5, 1.3
"""Contrast raises vessels by more than this. From one later phase to the next, little does."""
_LEAST_RISEN, _RISEN_PER_FALLEN = 0.001, 5
UNKNOWN_GAIN_DOUBT = 1.22
"""How far normal tissue's own uptake may put off a gain that rests on it: 0.1 in EF."""
UNKNOWN_GAIN = "the scanner's gain is unknown, so EF may be off by 0.1"


@dataclass(frozen=True)
class Gain:
    """How much brighter the scanner alone made the post-contrast scan."""

    factor: float
    uptake: float
    """The rise that is then left in the tissue that enhances least."""
    is_measured: bool
    """False if it rests on that tissue alone, whose own uptake is assumed."""


@dataclass(frozen=True, eq=False)
class Brightening:
    """Two scans over the whole field of view, as means of blocks about 4 mm wide."""

    before: Values
    after: Values
    """On the scale of `before`."""
    tissue: Values
    """The earlier scan's blocks that are well above the noise."""
    gain: Gain

    @classmethod
    def of(cls, pre: Volume, post: Volume) -> Brightening | None:
        """None if the two share too little tissue to tell."""
        wanted = (post.grid.shape[0] // _SLICES, *np.divide(_PIXEL_MM, post.grid.spacing_mm[1:]))
        sampled = post.cropped(tuple(slice(None, None, max(round(step), 1)) for step in wanted))
        # Interpolation would smooth the noise of only one of them.
        earlier = resample(pre, sampled.grid, nearest=True, outside=np.nan)
        before, after = block_reduce(
            np.stack([earlier.values, sampled.values]), _BLOCK, np.mean, np.nan
        )
        seen = (before > 0) & (after > 0)
        if seen.sum() < 20 * _BANDS:
            return None
        # Sorting by either scan alone would pick out its noise, and bias the ratios.
        level = np.sqrt(before[seen] * after[seen])
        order = np.argsort(level)
        level, ratios = level[order], (after[seen] / before[seen])[order]
        dark = round(_DARKEST * len(level))
        # Air is evenly dark. Where it is blanked, the darkest blocks are a mixture of tissues.
        bright, air = np.quantile(level, 0.98), level[dark // 2]
        has_noise = level[dark] < min(0.15 * bright, 1.25 * air)
        in_tissue = level > (2.5 * air if has_noise else 0.1 * bright)
        if in_tissue.sum() < 5 * _BANDS:
            return None
        least = min(float(np.median(band)) for band in np.array_split(ratios[in_tissue], _BANDS))
        noise = float(after[seen][order[:dark]].sum() / before[seen][order[:dark]].sum())
        is_measured = bool(has_noise) and _LEAST_UPTAKE <= least / noise <= _MOST_UPTAKE
        factor = noise if is_measured else least / _USUAL_UPTAKE
        gain = Gain(factor, least / factor, is_measured)
        tissue = before[seen][order][in_tissue]
        # Scans in the wrong order give too low a gain, which must not pass for enhancement.
        typical = float(np.median(ratios[in_tissue]))
        scale = factor if is_measured else max(typical, noise if has_noise else 1.0)
        return cls(np.nan_to_num(before), np.nan_to_num(after) / np.float32(scale), tissue, gain)

    def shows_arrival(self, rise: float = _ARRIVAL) -> bool:
        """Whether some tissue brightens by `rise`, and next to none fades as blood does later."""
        risen = self._outshining(self.after, self.before, rise)
        fallen = self._outshining(self.before, self.after, rise)
        return risen > max(_LEAST_RISEN * len(self.tissue), _RISEN_PER_FALLEN * fallen)

    def _outshining(self, one: Values, other: Values, rise: float) -> int:
        """A block must exceed all its neighbours too, which an edge that has moved does not."""
        nearby = maximum_filter(other, (1, 3, 3))
        return int(((one > rise * nearby) & (one > np.median(self.tissue)) & (other > 0)).sum())


def ordered_by_images(
    pre: Stack, post: Stack, *, rivals: Sequence[Stack], load: Callable[[Stack], Volume]
) -> tuple[Stack, ...]:
    """The headers' pair, unless contrast is seen to arrive between another scan and their pre."""
    unsure_post = () if post.contrast is Contrast.YES else (post,)
    for rival in (*rivals, *unsure_post):
        found = Brightening.of(load(rival), load(pre))
        if found and found.shows_arrival():
            pre, post = rival, pre if rival is post else post
    return pre, post


def judge_contrast(stacks: Sequence[Stack], volumes: Sequence[Volume]) -> Gain | str:
    """The gain between a pre- and a post-contrast scan, or why they give no enhancement."""
    pre, post = stacks
    delay, found = delay_s(post), Brightening.of(*volumes)
    if delay and not _USABLE_DELAY_S[0] <= delay <= _USABLE_DELAY_S[1]:
        return f"{_timing(delay)}, which is the wrong phase."
    if found is None:
        return "The pre- and post-contrast scans share too little tissue to be compared."
    if not _USABLE_GAIN[0] <= found.gain.factor <= _USABLE_GAIN[1]:
        return (
            "The pre- and post-contrast scans are not on one intensity scale: they differ by a "
            f"factor of {found.gain.factor:.2f}."
        )
    stated = pre.contrast is Contrast.NO and post.contrast is Contrast.YES
    if not found.shows_arrival(_ARRIVAL_IF_STATED if stated else _ARRIVAL):
        return (
            "No contrast is seen to arrive between the T1 scans: the true pre-contrast scan is "
            "absent, or no contrast was given."
        )
    least = found.gain.factor * found.gain.uptake
    contradicted = found.gain.is_measured and abs(found.gain.factor - 1) > _WORTH_A_NOTE
    if (
        pre.series_uid == post.series_uid
        and not contradicted
        and _LEAST_UPTAKE <= least <= _MOST_UPTAKE
    ):
        return Gain(1.0, least, is_measured=True)  # One series has one gain.
    return found.gain


def contrast_notes(post: Stack, gain: Gain) -> list[str]:
    """What a reader should know of a pair that does give the enhancement."""
    notes, delay = [], delay_s(post)
    if delay and not _USUAL_DELAY_S[0] <= delay <= _USUAL_DELAY_S[1]:
        notes.append(f"{_timing(delay)}; the method was developed at 240 s.")
    if post.contrast is not Contrast.YES:
        notes.append("No header marks contrast; the T1 scans were ordered by their images.")
    if not gain.is_measured:
        notes.append(
            f"The post-contrast scan's gain, {gain.factor:.2f}, was judged from normal tissue "
            "alone and taken out. EF may be off by 0.1."
        )
    elif abs(gain.factor - 1) > _WORTH_A_NOTE:
        notes.append(f"The post-contrast scan's gain, {gain.factor:.2f}, was taken out.")
    return notes


def _timing(delay: float) -> str:
    return f"The post-contrast scan began {delay:.0f} s after the injection"
