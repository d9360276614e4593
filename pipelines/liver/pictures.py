"""The key images: the liver in three planes, then the lesions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipelines.findings import Colour, KeyImage, Overlay, Region, SlicePanel
from pipelines.imaging import Mask, Volume
from pipelines.liver.analysis import MeasuredCt, MeasuredRegion
from pipelines.liver.whole_liver import COLOUR, WholeLiver
from pipelines.measuring import lesion_pages, measured_panel
from pipelines.measuring.diameters import centre_mm
from pipelines.measuring.reformat import reformatted

WINDOW_HU = (-50.0, 150.0)

_ENHANCED_WINDOW_HU = (-30.0, 220.0)
_SPLEEN: Colour = (150, 200, 90)
_AORTA: Colour = (240, 228, 66)
_ON_A_SHEET = 6
_MOST_IN_PHASES = 3

Pairs = Sequence[tuple[MeasuredRegion, Region]]


def window_of(measured: MeasuredCt) -> tuple[float, float]:
    """One that suits the brightest phase."""
    is_bright = any(parenchyma.mean_hu > 85 for _, parenchyma in measured.phases)
    return _ENHANCED_WINDOW_HU if is_bright else WINDOW_HU


def key_images(
    measured: MeasuredCt, liver: WholeLiver | None, pairs: Pairs
) -> tuple[KeyImage, ...]:
    """`pairs` are in the order to show them."""
    window = window_of(measured)
    marked = [pair for pair in pairs if not pair[0].is_candidate]
    items, regions = [item.sized for item, _ in marked], [region for _, region in marked]
    return (
        *([_liver_page(liver)] if liver else ()),
        *lesion_pages(items, regions, window=window),
        *(_phases_page(*pair, window) for pair in marked[:_MOST_IN_PHASES] if pair[0].samples[1:]),
        *_candidate_sheets([pair for pair in pairs if pair[0].is_candidate], window),
    )


def _liver_page(liver: WholeLiver) -> KeyImage:
    """On the coarse slices that the organs were measured on, with the outline that is reported."""
    series = liver.measured.series
    survey, whole = series.survey, Mask.of(series.survey.liver, series.survey.grid)
    organs = ((survey.spleen, _SPLEEN, series.spleen_hu), (survey.aorta, _AORTA, series.aorta_hu))
    overlays = [Overlay(whole, COLOUR)]
    overlays += [Overlay(Mask.of(at, survey.grid), c) for at, c, hu in organs if hu is not None]
    panel = SlicePanel(
        volume=Volume(survey.hu, survey.grid),
        index=whole.largest_slice,
        overlays=tuple(overlays),
        window=(-160, 240),
    )
    extent_mm = np.multiply(survey.grid.shape, survey.grid.spacing_mm)
    middle_mm = survey.grid.to_patient((np.array(survey.grid.shape) - 1) / 2)
    liver_mm, width_mm = centre_mm(whole), float(extent_mm[1:].max())
    middle_mm[2] = liver_mm[2]
    left, back, up = np.eye(3)
    planes = {"Axial": (back, left), "Coronal": (up, left), "Sagittal": (up, back)}
    panels = []
    for name, axes in planes.items():
        normal = np.cross(*axes)
        through_mm = middle_mm + (liver_mm - middle_mm) @ normal * normal
        panels.append(replace(reformatted(panel, through_mm, axes, width_mm), caption=name))
    subtitle = f"Liver, spleen and aorta on {series.stack.description or 'the CT'} ({series.phase})"
    return KeyImage(panels=tuple(panels), subtitle=subtitle, regions=(liver.region,))


def _phases_page(item: MeasuredRegion, region: Region, window: tuple[float, float]) -> KeyImage:
    panels = tuple(
        SlicePanel(
            volume=one.volume,
            index=one.core.corner[0],
            overlays=(Overlay(one.mask, region.colour),),
            caption=f"{one.series.phase.capitalize()}, {round(one.mean_hu)} HU",
            window=window,
            focus=one.mask,
        )
        for one in item.samples
    )
    subtitle = f"{region.label} in each phase, after registration"
    return KeyImage(panels=panels, columns=len(panels), subtitle=subtitle, regions=(region,))


def _candidate_sheets(pairs: Pairs, window: tuple[float, float]) -> Iterator[KeyImage]:
    for first in range(0, len(pairs), _ON_A_SHEET):
        sheet = pairs[first : first + _ON_A_SHEET]
        panels = tuple(
            replace(
                measured_panel(item.sized, region.colour, window),
                caption=f"{region.label}, {item.sized.stack.image_name(item.sized.index)}",
            )
            for item, region in sheet
        )
        regions = tuple(region for _, region in sheet)
        yield KeyImage(panels=panels, subtitle="Candidates, found automatically", regions=regions)
