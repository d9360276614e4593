"""Measured regions as findings, with a picture of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipelines import codes
from pipelines.codes import Code, private_code
from pipelines.errors import InputError
from pipelines.findings import Findings, KeyImage, Measurement, Overlay, Region, SlicePanel
from pipelines.liver.analysis import NOT_IN_LIVER, MeasuredCt, MeasuredRegion
from pipelines.liver.method.cyst import cyst_note
from pipelines.liver.method.sampling import values_in

LIVER = Code("10200004", "SCT", "Liver")

_NEARBY_LIVER = private_code("liver-hu", "Attenuation of nearby liver")
_CONTRAST = private_code("liver-contrast", "Attenuation relative to nearby liver")
_WINDOW_HU = (-50.0, 150.0)
_REGIONS_A_PAGE = 3
_AS_DRAWN = (
    "Attenuation is that of the drawn area on its one slice. Volume and diameter are those of the "
    "lesion grown from it through the neighbouring slices."
)
_ONE_SLICE = (
    "No border was found to grow to, so everything is measured on the drawn area. The volume is "
    "only that area times the slice spacing, and not the lesion's."
)


def in_liver_only(measured: MeasuredCt) -> MeasuredCt:
    """Drop the regions that are not confirmed to lie in the liver.

    Nobody asked, so an outline of anything else is not this pipeline's to report.
    """
    kept = tuple(item for item in measured.regions if item.in_liver)
    if not kept:
        raise InputError("No outlined lesion could be confirmed to lie in the liver")
    others = len(measured.regions) - len(kept)
    note = f"Outlines left out, as not confirmed to lie in the liver: {others}."
    return replace(measured, regions=kept, notes=(*measured.notes, *[note] * bool(others)))


def region_of(measured: MeasuredCt, index: int, *, asked: bool) -> Region:
    """One measured lesion as a region."""
    item = measured.regions[index]
    lesion, cyst = item.lesion, None
    if asked and not item.why_out_of_scope and item.liver_hu is not None:
        cyst = cyst_note(measured.volume, item.core, item.area or lesion.mask, item.liver_hu)
    on_outline = lesion.warnings
    if item.area:
        on_outline = (_ONE_SLICE,) if lesion.growth_problem else (_AS_DRAWN, *on_outline)
    notes = (cyst, None if item.in_liver else NOT_IN_LIVER, *on_outline)
    return replace(
        lesion.as_region(measured.stack, index),
        site=LIVER if item.in_liver else None,
        measurements=tuple(_measurements(item)),
        notes=tuple(note for note in notes if note),
        details={
            "in_liver": item.in_liver,
            "core_hu": float(values_in(measured.volume, item.core).mean()),
            "meets_cyst_criteria": bool(cyst),
        },
    )


def _measurements(item: MeasuredRegion) -> Iterator[Measurement]:
    unit = codes.HOUNSFIELD_UNIT
    yield codes.volume(item.lesion.mask)
    yield codes.longest_diameter(item.lesion.mask)
    yield Measurement("mean_hu", "Mean", item.mean_hu, codes.ATTENUATION, unit, codes.MEAN)
    yield Measurement("sd_hu", "SD", item.sd_hu, codes.ATTENUATION, unit, codes.STANDARD_DEVIATION)
    if item.liver_hu is not None:
        yield Measurement("liver_hu", "Liver", item.liver_hu, _NEARBY_LIVER, unit)
        yield Measurement(
            "contrast_hu", "Minus liver", item.mean_hu - item.liver_hu, _CONTRAST, unit
        )


def findings_of(measured: MeasuredCt, regions: Sequence[Region]) -> Findings:
    """The summary, regions and key images of a measured series.

    `regions` has one for each of `measured.regions`.
    """
    pairs = list(zip(measured.regions, regions, strict=True))
    pairs.sort(key=lambda pair: -pair[0].lesion.mask.volume_ml)
    pages = (pairs[at : at + _REGIONS_A_PAGE] for at in range(0, len(pairs), _REGIONS_A_PAGE))
    return Findings(
        summary=_summary(*pairs[0], regions),
        regions=tuple(regions),
        notes=measured.notes,
        key_images=tuple(_key_image(measured, page) for page in pages),
    )


def _summary(item: MeasuredRegion, largest: Region, regions: Sequence[Region]) -> str:
    subject = "The region" if len(regions) == 1 else f"The largest of {len(regions)} regions"
    if item.lesion.growth_problem and not item.area:
        return f"{subject} could not be outlined from its mark. Please draw an ellipse or outline."
    size = f"{largest.measurements[1].value:.0f} mm and "
    liver = "" if item.liver_hu is None else f" (nearby liver {round(item.liver_hu)} HU)"
    summary = f"{subject} measures {size}{round(item.mean_hu)} HU{liver}."
    if not item.in_liver:
        summary += " It could not be confirmed to lie in the liver."
    if cysts := sum(region.details["meets_cyst_criteria"] for region in regions):
        who = "It meets" if len(regions) == 1 else "One meets" if cysts == 1 else f"{cysts} meet"
        summary += f" {who} the attenuation criteria for a simple cyst."
    return summary


def _key_image(measured: MeasuredCt, page: Sequence[tuple[MeasuredRegion, Region]]) -> KeyImage:
    """Each region's slice whole, and below it close up."""

    def panel(item: MeasuredRegion, region: Region, *, close: bool) -> SlicePanel:
        index, mask = item.core.corner[0], item.lesion.mask
        return SlicePanel(
            volume=measured.volume,
            index=index,
            overlays=(Overlay(item.area or mask if close else mask, region.colour),),
            caption=f"{region.label}, "
            + ("as drawn" if close and item.area else measured.stack.image_name(index)),
            window=_WINDOW_HU,
            focus=mask if close else None,
        )

    return KeyImage(
        panels=tuple(panel(*pair, close=close) for close in (False, True) for pair in page),
        columns=max(len(page), 2),
        subtitle=measured.stack.description or "Non-enhanced CT",
        regions=tuple(region for _, region in page),
    )
