"""How a tumour's habitats changed, and how much of that an error of measuring could explain."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pipelines.habitat.analysis import Division, Tumour, divide
from pipelines.habitat.channels import FEWEST_MAPS, MapKind
from pipelines.habitat.comparing import protocol_differences
from pipelines.habitat.following.injection import Injection
from pipelines.habitat.habitats import HabitatClass
from pipelines.habitat.method.contrast import UNKNOWN_GAIN, UNKNOWN_GAIN_DOUBT
from pipelines.habitat.method.examining import Examined
from pipelines.habitat.model import NaiveBayes
from pipelines.habitat.settings import HabitatSettings

_GAIN_DOUBT, _ASSUMED_GAIN_DOUBT = 1.04, 1.06
"""The factor by which two visits' gains may still differ once each has been taken out."""
_UNLIKE_UPTAKE = 1.08
_REPEATABILITY = 0.02
"""What noise and the placing of slices alone may do to a share."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """Both visits' habitats, by the maps that both have."""

    now: Division
    before: Division
    ranges: Mapping[HabitatClass, tuple[float, float]]
    """The least and the most that each share may have changed by."""
    cautions: tuple[str, ...]
    """Of the contrast, which the summary must give."""
    lesser_cautions: tuple[str, ...]

    def is_beyond_doubt(self, habitat: HabitatClass) -> bool:
        low, high = self.ranges[habitat]
        return low > 0 or high < 0


def change_between(
    now: Tumour, before: Tumour, model: NaiveBayes, settings: HabitatSettings
) -> Change | str:
    """The change from one visit to the next, or why there is none to give."""
    visits = now.examined, before.examined
    maps = visits[0].maps & visits[1].maps
    series = [visit.aligned.scans.series for visit in visits]
    reasons, slight = protocol_differences(series[0], series[1], maps, settings)
    if before.withheld:
        reasons.append(f"the prior has no habitats ({before.withheld.rstrip('.')})")
    if now.withheld:
        reasons.append("this study has no habitats")
    if not reasons and len(maps) < FEWEST_MAPS:
        reasons.append("the two studies have only one sound map in common")
    if reasons:
        return "; ".join(reasons)
    if now.lesion.mark or before.lesion.mark:
        slight.append("an outline was grown from a mark")
    doubt = _Doubt.between(*visits) if MapKind.ENHANCEMENT in maps else _Doubt()
    # The visit whose normal tissue rose more is the one that was too bright.
    gains = min(1 / doubt.mismatch, 1), min(doubt.mismatch, 1)

    def divided(visit: int, gain: float = 1, dose: float = 1) -> Division:
        tumour, gain = (now, before)[visit], gain * gains[visit]
        if gain == dose == 1 and tumour.division.maps == maps:
            return tumour.division
        return divide(_with(tumour.examined, gain, dose), maps, model, settings)

    ours, theirs = divided(0), divided(1)
    pairs = [(ours, theirs)]
    for gain, dose in doubt.extremes:
        # The fault could lie with either visit.
        pairs += [(divided(0, 1 / gain, 1 / dose), theirs), (ours, divided(1, gain, dose))]
    ranges, astray = {}, (_outline_doubts(now, ours), _outline_doubts(before, theirs))
    for habitat in ours.habitats:
        shifts = [a.habitats[habitat].share - b.habitats[habitat].share for a, b in pairs]
        slack = _REPEATABILITY + math.hypot(*(doubts[habitat] for doubts in astray))
        ranges[habitat] = min(shifts) - slack, max(shifts) + slack
    return Change(
        now=ours,
        before=theirs,
        ranges=ranges,
        cautions=doubt.cautions,
        lesser_cautions=tuple(slight),
    )


def _outline_doubts(tumour: Tumour, division: Division) -> dict[HabitatClass, float]:
    """How far each share moves if a grown outline is peeled to the least volume it allows."""
    mask, margins = tumour.lesion.mask, tumour.lesion.margins
    if margins is None:
        return dict.fromkeys(division.habitats, 0.0)
    padded_mm = ndimage.distance_transform_edt(np.pad(mask.voxels, 1), mask.grid.spacing_mm)
    depths_mm = padded_mm[1:-1, 1:-1, 1:-1]
    core = depths_mm >= np.quantile(depths_mm[mask.voxels], 1 - margins.volume.low)
    return {
        habitat: abs(float(part.mask.full()[mask.box][core].mean()) - part.share)
        for habitat, part in division.habitats.items()
    }


@dataclass(frozen=True)
class _Doubt:
    """How the present post-contrast scan may differ from the prior's, the tumour apart."""

    mismatch: float = 1.0
    """A gain over the prior's that only their normal tissue reveals."""
    extremes: tuple[tuple[float, float], ...] = ()
    """The least and the most gain and dose that may remain once that is taken out."""
    cautions: tuple[str, ...] = ()

    @classmethod
    def between(cls, now: Examined, before: Examined) -> _Doubt:
        assert now.gain and before.gain
        ours, theirs = (Injection.of(v.aligned.scans.series.measured.t1[1]) for v in (now, before))
        other, least_dose, most_dose = ours.against(theirs)
        # After the same injection, normal tissue should enhance alike at both visits.
        uptake = now.gain.uptake / before.gain.uptake
        is_known = now.gain.is_measured and before.gain.is_measured
        unknown = () if is_known else (UNKNOWN_GAIN,)
        if not other and max(uptake, 1 / uptake) > _UNLIKE_UPTAKE:
            caution = (
                f"a difference of {abs(uptake - 1):.0%} in normal tissue was taken out as gain"
            )
            doubt = _ASSUMED_GAIN_DOUBT if is_known else UNKNOWN_GAIN_DOUBT
            return cls(uptake, ((1 / doubt, 1), (doubt, 1)), (caution, *unknown))
        doubt = _GAIN_DOUBT if is_known else UNKNOWN_GAIN_DOUBT
        extremes = (min(uptake, 1) / doubt, least_dose), (max(uptake, 1) * doubt, most_dose)
        return cls(1.0, extremes, (other, *unknown) if other else unknown)


def _with(examined: Examined, gain: float, dose: float) -> Examined:
    """The same tumour, had its post-contrast scan had that much more gain and contrast."""
    if gain == dose == 1:
        return examined
    pre, post = examined.signals.t1
    changed = np.asarray(gain * (pre + dose * (post - pre)), np.float32)
    return replace(examined, signals=replace(examined.signals, t1=(pre, changed)))
