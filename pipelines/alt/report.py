"""Measured lesions as findings, with the pictures that let a reader check each number."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from pipelines import codes
from pipelines.alt.analysis import MeasuredT1
from pipelines.alt.place import Place
from pipelines.findings import Findings, KeyImage, Overlay, Region, SlicePanel
from pipelines.measuring import SizedLesion, lesion_pages


class Gravity(IntEnum):
    """The order in which lesions claim the summary."""

    LIPOMA = 0
    CONTEXT = 1
    WITHHELD = 2
    INDETERMINATE = 3
    ALT = 4
    SARCOMA_NOT_EXCLUDED = 5


@dataclass(frozen=True)
class Reading:
    """One lesion, with what may be said of it."""

    item: SizedLesion
    region: Region
    place: Place = field(default_factory=Place)
    nodule: Region | None = None
    opinion: str = ""
    """One sentence."""
    gravity: Gravity = Gravity.CONTEXT
    is_withheld: bool = False


def readings_of(measured: MeasuredT1, place: Place) -> list[Reading]:
    """The lesions with their sizes alone."""
    readings = []
    for index, (one, item) in enumerate(zip(measured.lesions, measured.sized, strict=True)):
        region = place.added_to(item.as_region(index, codes.MASS))
        if item.diameters:
            region = replace(
                region,
                notes=(*region.notes, *filter(None, [one.feature_problem])),
                details={**region.details, **({"features": one.features} if one.features else {})},
            )
        readings.append(Reading(item, region, place))
    return readings


def findings_of(measured: MeasuredT1, readings: Sequence[Reading]) -> Findings:
    """The gravest lesion leads the summary and the pictures; of equals, the largest does."""
    ranked = sorted(readings, key=_rank, reverse=True)
    # An ALT is not left out for a sarcoma, since each would be treated.
    also = [one for one in ranked if one.gravity is Gravity.ALT and ranked[0].gravity > one.gravity]
    said = [ranked[0], *also[:1]]
    regions = {id(one): _noted(one, any(one is other for other in said)) for one in readings}
    sizes = _sizes(ranked[0], readings)
    others = [f"{one.region.label}: {one.opinion}" for one in said[1:]]
    withheld = "The class is withheld." * ranked[0].is_withheld

    shown = [regions[id(one)] for one in ranked]
    pages = lesion_pages(
        [one.item for one in ranked], shown, lines=[one.place.lines for one in ranked]
    )
    return Findings(
        summary=" ".join(filter(None, [sizes, withheld, ranked[0].opinion, *others])),
        report_text=" ".join(filter(None, [sizes, ranked[0].opinion, *others])),
        regions=(*regions.values(), *(one.nodule for one in readings if one.nodule)),
        notes=measured.notes,
        key_images=tuple(_with_nodule(page, one) for page, one in zip(pages, ranked, strict=False)),
    )


def _rank(reading: Reading) -> tuple[object, ...]:
    likeliest = max((one.value for one in reading.region.probabilities), default=0)
    item = reading.item
    return reading.gravity, bool(item.diameters), likeliest, item.lesion.mask.volume_ml


def _noted(reading: Reading, in_summary: bool) -> Region:
    """What the summary says of a lesion, its notes need not."""
    region, opinion = reading.region, reading.opinion
    if in_summary or not opinion:
        return replace(region, notes=tuple(note for note in region.notes if note != opinion))
    if reading.is_withheld:
        return region.withheld(opinion)
    return replace(region, notes=(opinion, *region.notes))


def _sizes(leading: Reading, readings: Sequence[Reading]) -> str:
    item, side, count = leading.item, leading.region.side, len(readings)
    if count == 1:
        subject = f"The {side}-sided lesion" if side else "The lesion"
    else:
        largest = item.lesion.mask.volume_ml >= max(o.item.lesion.mask.volume_ml for o in readings)
        name = leading.region.label + (f" on the {side}" if side else "")
        subject = (
            f"The largest of {count} lesions, {name}" if largest else f"Of {count} lesions, {name}"
        )
        subject += "," * largest
    sizes = item.sentence(subject)
    return f"{sizes[:-1]}, and lies {leading.place.text}." if leading.place.text else sizes


def _with_nodule(page: KeyImage, reading: Reading) -> KeyImage:
    """A lesion's own page outlines its nodule, and shows the slice where that is largest."""
    nodule = reading.nodule
    if not (nodule and nodule.mask and page.regions and len(page.regions) == 1):
        return page
    if page.regions[0].tracking_uid != reading.region.tracking_uid:
        return page
    overlay, index = Overlay(nodule.mask, nodule.colour), nodule.mask.largest_slice
    panels = [
        replace(panel, overlays=(*panel.overlays, overlay))
        if isinstance(panel, SlicePanel) and panel.volume is reading.item.volume
        else panel
        for panel in page.panels
    ]
    if isinstance(close := panels[0], SlicePanel) and close.index != index:
        caption = f"The nodule, {reading.item.stack.image_name(index)}"
        panels.append(replace(close, index=index, lines=(), caption=caption))
    columns = 4 if len(panels) > 6 else 3
    return replace(page, panels=tuple(panels), columns=columns, regions=(*page.regions, nodule))
