"""Key images, and the three maps as Parametric Maps."""

import math
from dataclasses import replace

import numpy as np

from pipelines import codes
from pipelines.arrays import Values
from pipelines.findings import (
    LESION_COLOURS,
    KeyImage,
    Overlay,
    ParametricMap,
    PicturePanel,
    Region,
    SlicePanel,
)
from pipelines.habitat.analysis import HabitatAnalysis, Tumour
from pipelines.habitat.habitats import ADC_SCALE_MM2_S, HABITATS
from pipelines.habitat.method.maps import enhancement_fraction, fat_fraction
from pipelines.habitat.response import Followed
from pipelines.habitat.spie import spie_chart
from pipelines.imaging import Mask, Volume, resample

ENHANCEMENT_FRACTION = codes.private_code("enhancement", "Enhancement fraction")
OUTLINE_COLOUR = LESION_COLOURS[0]

_AIR_SHARE = 0.14
_NARROWEST_MM = 60
_EF_WINDOW = -0.1, 0.7
_SPIE = "Angle: share of volume. Radius: mean ADC"


class _Slice:
    """One slice of a tumour, cut to its surroundings."""

    def __init__(self, tumour: Tumour, depth: float, width_mm: float) -> None:
        """`depth` runs from 0 at the tumour's first slice to 1 at its last."""
        self.tumour, mask = tumour, tumour.lesion.mask
        self.index = mask.corner[0] + round(depth * (len(mask.voxels) - 1))
        # The page frames its focus, so one square for both visits gives them one scale.
        square = self._box(0.8 * width_mm)
        self.box = self._box(2 * max(width_mm, _NARROWEST_MM))
        self.reference = tumour.aligned.scans.reference.cropped(self.box)
        focus = np.ones([part.stop - part.start for part in square], bool)
        self.focus = self._cut(Mask.of(focus, mask.grid, tuple(part.start for part in square)))
        self.outline = Overlay(self._cut(mask), OUTLINE_COLOUR)

    def _box(self, width_mm: float) -> tuple[slice, ...]:
        mask, box = self.tumour.lesion.mask, [slice(self.index, self.index + 1)]
        for axis in (1, 2):
            middle = (mask.box[axis].start + mask.box[axis].stop) // 2
            half = math.ceil(width_mm / 2 / mask.grid.spacing_mm[axis])
            box.append(slice(max(middle - half, 0), min(middle + half, mask.grid.shape[axis])))
        return tuple(box)

    def _cut(self, mask: Mask) -> Mask:
        plane = np.zeros(mask.grid.shape[1:], bool)
        if 0 <= (within := self.index - mask.corner[0]) < len(mask.voxels):
            plane[mask.box[1:]] = mask.voxels[within]
        return Mask.of(plane[None, self.box[1], self.box[2]], self.reference.grid)

    def panel(
        self, values: Values, caption: str, window: tuple[float, float] | None = None
    ) -> SlicePanel:
        return SlicePanel(
            volume=Volume(values, self.reference.grid),
            index=0,
            overlays=(self.outline,),
            caption=caption,
            window=window,
            focus=self.focus,
        )

    def habitats(self, caption: str) -> SlicePanel:
        fills = tuple(
            Overlay(self._cut(part.mask), habitat.colour, filled=True)
            for part, habitat in zip(self.tumour.habitats, HABITATS, strict=False)
        )
        panel = self.panel(self.reference.values, caption)
        return replace(panel, overlays=fills) if fills else panel

    def maps(self) -> list[SlicePanel]:
        """The post-contrast scan, then the maps."""
        aligned = self.tumour.aligned
        signals = aligned.signals_on(self.reference.grid)
        maps, (water, fat, _, post) = aligned.scans.maps_of(signals), signals[-4:]
        # In air, a ratio of noise to noise would be the brightest thing in the picture.
        tissue = np.nan_to_num(water + fat)
        body = (tissue > _AIR_SHARE * np.quantile(tissue, 0.98)) | self.outline.mask.full()
        panels = [
            self.panel(np.where(body, values, np.float32("nan")), caption, window)
            for values, caption, window in (
                (maps.adc_mm2_s, "ADC, 0 to 3 ×10⁻³ mm²/s", (0, ADC_SCALE_MM2_S)),
                (maps.fat_fraction, "Fat fraction (FF), 0 to 100%", (0, 1)),
                (maps.enhancement_fraction, "Enhancement fraction (EF), −0.1 to 0.7", _EF_WINDOW),
            )
        ]
        if self.tumour.whole.enhancement_fraction is None:
            panels.pop()
        return [self.panel(np.nan_to_num(post), "T1 after contrast"), *panels]


def _best_depth(tumour: Tumour) -> float:
    mask = tumour.lesion.mask
    areas = np.zeros(mask.grid.shape[0])
    for part in tumour.habitats or (tumour.whole,):
        # The square root favours a slice through several habitats over one through the largest.
        areas[part.mask.box[0]] += np.sqrt(np.count_nonzero(part.mask.voxels, axis=(1, 2)))
    return (int(areas.argmax()) - mask.corner[0]) / max(len(mask.voxels) - 1, 1)


def key_images(
    followed: Followed, regions: tuple[Region, ...], *, prior_date: str
) -> list[KeyImage]:
    """The pages that show one tumour's habitats, maps and Spie chart."""
    now, before = followed.now, followed.compared
    width_mm = max(_width_mm(tumour) for tumour in (now, before or now))
    depth = _best_depth(now)
    shown, stack = _Slice(now, depth, width_mm), now.aligned.scans.series.reference
    where = stack.image_name(shown.index)
    subtitle = f"{now.lesion.label} on {stack.description or stack.label}, {where}"
    post, *maps = shown.maps()
    if not now.habitats:
        panels = (shown.habitats("Outline"), post, *maps)
        return [KeyImage(panels=panels, subtitle=subtitle, regions=regions)]
    chart = PicturePanel(spie_chart(now.habitats), _SPIE)
    page = KeyImage(
        panels=(shown.habitats("Habitats"), post, chart, *maps),
        subtitle=subtitle,
        regions=() if before else regions,
    )
    if before is None:
        return [page]
    change = KeyImage(
        panels=(
            _Slice(before, depth, width_mm).habitats(f"Prior, {prior_date}"),
            shown.habitats("Now"),
            PicturePanel(spie_chart(now.habitats, before.habitats), "Filled: now. Outlined: prior"),
        ),
        subtitle=f"{now.lesion.label}: change since {prior_date}",
        regions=regions,
    )
    return [change, page]


def _width_mm(tumour: Tumour) -> float:
    mask = tumour.lesion.mask
    return float(np.multiply(mask.voxels.shape, mask.grid.spacing_mm)[1:].max())


def parametric_maps(analysis: HabitatAnalysis) -> tuple[ParametricMap, ...]:
    """The ADC, fat and enhancement maps, each on the series that it was made from."""
    scans, series = analysis.scans, analysis.scans.series
    *diffusion, water, fat, _, post = (volume.values for volume in scans.measured)
    adc = ParametricMap(
        label="ADC",
        quantity=codes.ADC,
        unit=codes.UM2_PER_S,
        stack=series.diffusion[0],
        values=scans.adc_of(diffusion) * np.float32(1e6),
        window=(0, ADC_SCALE_MM2_S * 1e6),
    )
    fatness = ParametricMap(
        label="Fat fraction",
        quantity=codes.FAT_FRACTION,
        unit=codes.PERCENT,
        stack=series.water,
        values=fat_fraction(water, fat) * np.float32(100),
        window=(0, 100),
    )
    if not analysis.has_enhancement:
        return adc, fatness
    placed_pre, placed_post = analysis.tumours[0].aligned.volumes[-2:]
    pre = resample(placed_pre, placed_post.grid, outside=np.nan).values
    enhancement = ParametricMap(
        label="Enhancement fraction",
        quantity=ENHANCEMENT_FRACTION,
        unit=codes.RATIO,
        stack=series.post,
        values=enhancement_fraction(pre, post),
        window=_EF_WINDOW,
    )
    return adc, fatness, enhancement
