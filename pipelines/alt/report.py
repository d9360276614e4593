"""Measured lesions as findings, with the key slices that let a reader judge each outline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from pipelines import codes
from pipelines.findings import Findings, KeyImage, Overlay, Region, SlicePanel
from pipelines.wording import millilitres

if TYPE_CHECKING:
    from pipelines.alt.analysis import MeasuredLesion, MeasuredT1
    from pipelines.imaging.grid import Mask

_SIDES: dict[str, Literal["left", "right"]] = {"L": "left", "R": "right"}
_MAX_PAGES = 6


def region_of(measured: MeasuredT1, index: int) -> Region:
    """One measured lesion as a region."""
    item = measured.lesions[index]
    lesion = item.lesion
    return replace(
        lesion.as_region(measured.stack, index, codes.MASS),
        side=_SIDES.get(measured.stack.laterality),
        measurements=(codes.volume(lesion.mask), codes.longest_diameter(lesion.mask)),
        notes=(*lesion.warnings, *filter(None, [item.feature_problem])),
        details={"features": item.features} if item.features else {},
    )


def findings_of(
    measured: MeasuredT1, regions: tuple[Region, ...], nodules: Mapping[str, Region]
) -> Findings:
    """The summary, regions and key images of a measured series.

    `regions` has one for each of `measured.lesions`; `nodules` go by their tracking UIDs.
    """
    largest_first = sorted(
        zip(measured.lesions, regions, strict=True), key=lambda pair: -pair[0].lesion.mask.volume_ml
    )
    return Findings(
        summary=_summary(*largest_first[0], count=len(regions)),
        regions=(*regions, *nodules.values()),
        notes=measured.notes,
        key_images=tuple(
            _key_image(measured, item.lesion.mask, region, nodules.get(region.tracking_uid))
            for item, region in largest_first[:_MAX_PAGES]
        ),
    )


def _summary(largest: MeasuredLesion, region: Region, *, count: int) -> str:
    lesion = largest.lesion
    subject = "The lesion" if count == 1 else f"The largest of {count} lesions"
    if lesion.growth_problem:
        return f"{subject} could not be outlined reliably from its mark. Please draw its outline."
    volume_ml, diameter_mm = (measurement.value for measurement in region.measurements[:2])
    bound = "at least " if lesion.cut_off else "an estimated " if lesion.mark else ""
    diameter = f"a longest diameter of {diameter_mm:.0f} mm"
    return f"{subject} measures {bound}{millilitres(volume_ml)}, with {diameter}."


def _key_image(measured: MeasuredT1, mask: Mask, region: Region, nodule: Region | None) -> KeyImage:
    """The largest slice whole, then close up with two slices towards each end.

    The close-up nearest to a nodule moves to the nodule's largest slice.
    """
    largest, last = mask.largest_slice - mask.corner[0], len(mask.voxels) - 1
    offsets = np.interp([0.2, 0.6, 1, 1.4, 1.8], [0, 1, 2], [0, largest, last])
    if nodule and nodule.mask:
        at = nodule.mask.largest_slice - mask.corner[0]
        offsets[np.abs(offsets - at).argmin()] = at
    shown = (region, nodule) if nodule else (region,)

    def panel(offset: int, *, close: bool) -> SlicePanel:
        index = mask.corner[0] + offset
        name = measured.stack.image_name(index).capitalize()
        caption = name + (", largest" * (offset == largest and close))
        return SlicePanel(
            volume=measured.volume,
            index=index,
            overlays=tuple(Overlay(one.mask, one.colour) for one in shown if one.mask),
            caption=caption,
            focus=mask if close else None,
        )

    close_ups = (panel(at, close=True) for at in dict.fromkeys(map(round, offsets)))
    return KeyImage(
        panels=(panel(largest, close=False), *close_ups),
        subtitle=f"{region.label} on {measured.stack.description or 'T1'}",
        regions=shown,
    )
