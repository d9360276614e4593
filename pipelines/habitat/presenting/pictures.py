"""Key images, and the three maps as Parametric Maps."""

import math
from collections.abc import Sequence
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
from pipelines.habitat.analysis import Division, HabitatAnalysis, Tumour
from pipelines.habitat.channels import MapKind
from pipelines.habitat.following.response import Followed
from pipelines.habitat.habitats import ADC_SCALE_MM2_S
from pipelines.habitat.method.maps import enhancement_fraction, fat_fraction
from pipelines.habitat.method.unreadable import NoiseFloor
from pipelines.habitat.presenting.spie import spie_chart
from pipelines.imaging import Mask, Volume, resample
from pipelines.measuring import SizedLesion, lesion_pages

ENHANCEMENT_FRACTION = codes.private_code("enhancement", "Enhancement fraction")
OUTLINE_COLOUR = LESION_COLOURS[0]

_AIR_SHARE = 0.14
_NARROWEST_MM = 60
_EF_WINDOW = -0.1, 0.7
_SPIE = "Angle: share. Radius: mean ADC"


class _Slice:
    """One slice of a tumour, cut to its surroundings."""

    def __init__(self, tumour: Tumour, depth: float, width_mm: float) -> None:
        """`depth` runs from 0 at the tumour's first slice to 1 at its last."""
        self.tumour, mask = tumour, tumour.lesion.mask
        self.index = mask.corner[0] + round(depth * (len(mask.voxels) - 1))
        self.width_mm = max(1.7 * width_mm, _NARROWEST_MM)
        self.box = self._box(1.3 * self.width_mm)
        self.reference = tumour.examined.aligned.scans.reference.cropped(self.box)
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
            focus=self.outline.mask,
            width_mm=self.width_mm,
        )

    def habitats(self, division: Division, caption: str) -> SlicePanel:
        fills = tuple(
            Overlay(self._cut(part.mask), habitat.colour, filled=True)
            for habitat, part in division.habitats.items()
        )
        panel = self.panel(self.reference.values, caption)
        return replace(panel, overlays=fills) if fills else panel

    def scans_and_maps(self) -> tuple[list[SlicePanel], list[SlicePanel]]:
        """The T1 scans and their subtraction; and the maps, or the image that a lost one shows."""
        examined = self.tumour.examined
        signals = examined.aligned.signals_on(self.reference.grid)
        maps = examined.aligned.scans.maps_of(signals)
        # In air, a ratio of noise to noise would be the brightest thing in the picture.
        tissue = np.nan_to_num(np.sum(signals.dixon or signals.t1[:1], axis=0))
        body = (tissue > _AIR_SHARE * np.quantile(tissue, 0.98)) | self.outline.mask.full()
        adc = _measured_adc(signals.diffusion, maps.adc_mm2_s, examined.floor)
        shown = {
            MapKind.ADC: (adc, "ADC, 0 to 3 ×10⁻³ mm²/s", (0, ADC_SCALE_MM2_S)),
            MapKind.FAT: (maps.fat_fraction, "Fat fraction (FF), 0 to 100%", (0, 1)),
            MapKind.ENHANCEMENT: (maps.enhancement_fraction, "EF, −0.1 to 0.7", _EF_WINDOW),
        }
        panels = [
            self.panel(np.where(body, values, np.float32("nan")), caption, window)
            for kind, (values, caption, window) in shown.items()
            if kind in examined.maps
        ]
        if signals.dixon and MapKind.FAT not in examined.maps:
            panels.append(self.panel(np.nan_to_num(signals.dixon[1]), "Dixon fat, not used"))
        if not signals.t1:
            return [self.panel(np.nan_to_num(signals.dixon[0]), "Dixon water")], panels
        pre, post = map(np.nan_to_num, signals.t1)
        white = float(np.quantile(np.maximum(pre, post)[body], 0.995)) or 1.0
        captions = ("T1 before contrast", "T1 after contrast", "Subtraction")
        if MapKind.ENHANCEMENT not in examined.maps:
            captions = ("Earlier T1, not used", "Later T1, not used", "Subtraction, not used")
        scans = zip((pre, post, post - pre), captions, (white, white, 0.6 * white), strict=True)
        return [self.panel(values, caption, (0, top)) for values, caption, top in scans], panels


def _measured_adc(diffusion: Sequence[Values], adc_mm2_s: Values, floor: NoiseFloor) -> Values:
    if not diffusion:
        return adc_mm2_s
    silent = floor.hides(diffusion, adc_mm2_s)
    return np.where(silent, np.float32("nan"), adc_mm2_s)


def _best_depth(tumour: Tumour) -> float:
    mask = tumour.lesion.mask
    areas = np.zeros(mask.grid.shape[0])
    for part in tumour.division.habitats.values() or (tumour.division.whole,):
        # The square root favours a slice through several habitats over one through the largest.
        areas[part.mask.box[0]] += np.sqrt(np.count_nonzero(part.mask.voxels, axis=(1, 2)))
    return (int(areas.argmax()) - mask.corner[0]) / max(len(mask.voxels) - 1, 1)


def key_images(
    followed: Followed,
    sized: SizedLesion,
    regions: tuple[Region, ...],
    compared: tuple[Region, ...],
    *,
    prior_date: str,
) -> list[KeyImage]:
    """The pages that show one tumour's habitats, scans, maps and Spie chart, and their change."""
    now, change = followed.now, followed.change
    if now.lesion.growth_problem:
        return list(lesion_pages([sized], regions))
    before = followed.before if change else None
    width_mm = max(_width_mm(tumour) for tumour in (now, before or now))
    depth, division = _best_depth(now), now.division
    shown, stack = _Slice(now, depth, width_mm), sized.stack
    where = stack.image_name(shown.index)
    scans, maps = shown.scans_and_maps()
    first = shown.habitats(division, "Habitats" if division.habitats else "Outline")
    panels: list[SlicePanel | PicturePanel] = [first, *scans, *maps]
    if division.habitats:
        by_adc = MapKind.ADC in division.maps
        chart = spie_chart(division.habitats, by_adc=by_adc)
        panels.append(PicturePanel(chart, _SPIE if by_adc else "Share of volume"))
    page = KeyImage(
        panels=tuple(panels),
        columns=4 if len(panels) > 6 else 3,
        subtitle=f"{now.lesion.label} on {stack.description or stack.label}, {where}",
        regions=() if change and compared is regions else regions,
    )
    if not (change and before):
        return [page]
    both = spie_chart(
        change.now.habitats, change.before.habitats, by_adc=MapKind.ADC in change.now.maps
    )
    comparison = KeyImage(
        panels=(
            _Slice(before, depth, width_mm).habitats(change.before, f"Prior, {prior_date}"),
            shown.habitats(change.now, "Now"),
            PicturePanel(both, "Filled: now. Outlined: prior"),
        ),
        subtitle=f"{now.lesion.label}: change since {prior_date}",
        regions=compared,
    )
    return [comparison, page]


def _width_mm(tumour: Tumour) -> float:
    mask = tumour.lesion.mask
    return float(np.multiply(mask.voxels.shape, mask.grid.spacing_mm)[1:].max())


def parametric_maps(analysis: HabitatAnalysis) -> tuple[ParametricMap, ...]:
    """Each map that is sound for every tumour, on the series that it was made from."""
    scans, examined = analysis.scans, analysis.tumours[0].examined
    sound = examined.maps.intersection(*(one.examined.maps for one in analysis.tumours))
    stacks, values = scans.series.measured, scans.measured.each(lambda volume: volume.values)
    maps = []
    if MapKind.ADC in sound:
        adc = _measured_adc(values.diffusion, scans.adc_of(values.diffusion), examined.floor)
        maps.append(
            ParametricMap(
                label="ADC",
                quantity=codes.ADC,
                unit=codes.UM2_PER_S,
                stack=stacks.diffusion[0],
                values=adc * np.float32(1e6),
                window=(0, ADC_SCALE_MM2_S * 1e6),
            )
        )
    if MapKind.FAT in sound:
        maps.append(
            ParametricMap(
                label="Fat fraction",
                quantity=codes.FAT_FRACTION,
                unit=codes.PERCENT,
                stack=stacks.dixon[0],
                values=fat_fraction(*values.dixon) * np.float32(100),
                window=(0, 100),
            )
        )
    if MapKind.ENHANCEMENT in sound:
        pre, post = examined.aligned.volumes.t1
        maps.append(
            ParametricMap(
                label="Enhancement fraction",
                quantity=ENHANCEMENT_FRACTION,
                unit=codes.RATIO,
                stack=stacks.t1[1],
                values=enhancement_fraction(
                    resample(pre, post.grid, outside=np.nan).values, post.values
                ),
                window=_EF_WINDOW,
            )
        )
    return tuple(maps)
