"""Whether a pre- and post-contrast pair can give an enhancement fraction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from skimage.measure import block_reduce

from pipelines.habitat.series import HabitatSeries, delay_s
from pipelines.imaging import Contrast, Volume, resample

_USABLE_DELAY_S = 30, 1800
_USUAL_DELAY_S = 60, 600
_SAMPLES = 24, 96, 96
_BLOCK = 1, 1, 3, 3


@dataclass(frozen=True)
class Brightening:
    """The ratios of post- to pre-contrast signal over the whole field of view."""

    least: float
    """Of the tissue that enhances least, which should be near 1."""
    typical: float
    most: float
    noise: float | None
    """Of the air, which only the scanner's gain can change; None if the air is blanked."""

    @classmethod
    def of(cls, pre: Volume, post: Volume) -> Brightening | None:
        """None if the two share too little tissue to tell."""
        steps = np.maximum(np.floor_divide(post.grid.shape, _SAMPLES), 1).tolist()
        after = post.cropped(tuple(slice(None, None, step) for step in steps))
        # Interpolation would smooth the noise of only one of them.
        before = resample(pre, after.grid, nearest=True, outside=np.nan)
        both = np.stack([before.values, after.values])
        blocks = block_reduce(both, _BLOCK, np.mean, np.nan)
        blocks = blocks[:, np.isfinite(blocks).all(axis=0)]
        if blocks.shape[1] < 50:
            return None
        bright = np.quantile(blocks, 0.98, axis=1, keepdims=True)
        tissue = blocks[:, (blocks[0] > 0.3 * bright[0]) & (blocks[1] > 0)]
        air = blocks[:, (blocks < 0.1 * bright).all(axis=0) & (blocks > 0).all(axis=0)]
        if tissue.shape[1] < 20:
            return None
        least, typical, most = np.quantile(tissue[1] / tissue[0], [0.1, 0.5, 0.995]).tolist()
        noise = float(np.median(air[1] / air[0])) if air.shape[1] >= 50 else None
        return cls(least, typical, most, noise)

    @property
    def scales_differ(self) -> bool:
        """Contrast does not darken the body, nor brighten all of it and the air too."""
        noise = self.noise or 1.0
        return (
            self.typical < 0.85
            or (self.typical < 1 and noise < 0.85)
            or self.least > 1.6
            or min(self.least, noise) > 1.2
        )

    @property
    def enhances(self) -> bool:
        return self.most > 1.2


def judge_contrast(
    series: HabitatSeries, pre: Volume, post: Volume
) -> tuple[str | None, list[str]]:
    """Why enhancement cannot be measured, if so, and what else the reader should know."""
    delay, found, notes = delay_s(series.post), Brightening.of(pre, post), []
    timing = f"The post-contrast scan began {delay or 0:.0f} s after the injection"
    if delay and not _USABLE_DELAY_S[0] <= delay <= _USABLE_DELAY_S[1]:
        return f"{timing}, which is the wrong phase.", []
    if delay and not _USUAL_DELAY_S[0] <= delay <= _USUAL_DELAY_S[1]:
        notes.append(f"{timing}; the method was developed at 240 s.")
    if found and found.scales_differ:
        return (
            "The pre- and post-contrast scans are not on one intensity scale: normal tissue "
            f"differs by a factor of {found.typical:.2f}.",
            [],
        )
    if series.post.contrast is not Contrast.YES:
        if not (found and found.enhances):
            return "Neither the headers nor the images show that contrast was given.", []
        notes.append("No header marks contrast; the later T1 scan enhances and was taken as post.")
    elif found and not found.enhances:
        notes.append("Almost no tissue enhances; check that the contrast was given.")
    return None, notes
