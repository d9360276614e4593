"""The measured liver and its regions as findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipelines import codes
from pipelines.codes import private_code
from pipelines.errors import InputError
from pipelines.findings import Findings, Measurement, Region
from pipelines.liver.analysis import MOST_CANDIDATES, NOT_IN_LIVER, MeasuredCt, MeasuredRegion
from pipelines.liver.method.cyst import cyst_note
from pipelines.liver.method.phase import Phase
from pipelines.liver.method.sampling import values_in
from pipelines.liver.pictures import key_images
from pipelines.liver.whole_liver import LIVER, WholeLiver, in_phase
from pipelines.wording import counted

_NEARBY_LIVER = private_code("liver-hu", "Attenuation of nearby liver")
_CONTRAST = private_code("liver-contrast", "Attenuation relative to nearby liver")
_CYST_PHASES = (Phase.PORTAL, Phase.ENHANCED, Phase.DELAYED, Phase.PLAIN)
_ENHANCING_HU = 20
_AS_DRAWN = "Attenuation is that of the drawn area on its one slice."
_CANDIDATE = "Found automatically, and not confirmed by a reader. Mark it to confirm it."
_SEARCHED = (
    "The search for candidates misses lesions, and seeks only those of 10 mm or more that are "
    "darker than the liver. It does not show that the rest of the liver is clear."
)
_NOT_SEARCHED = (
    "No search for lesions was made: the measured series is not in a venous phase of contrast."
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


def region_of(item: MeasuredRegion, index: int, *, asked: bool) -> Region:
    """One measured lesion as a region."""
    region, cyst = item.sized.as_region(index), _cyst_note(item) if asked else None
    notes = (
        cyst,
        item.is_candidate and _CANDIDATE,
        not item.in_liver and NOT_IN_LIVER,
        item.area and _AS_DRAWN,
        *region.notes,
    )
    details: dict[str, object] = {"in_liver": item.in_liver, "meets_cyst_criteria": bool(cyst)}
    for own in item.samples[:1]:
        details["core_hu"] = float(values_in(own.volume, own.core).mean())
    return replace(
        region,
        site=LIVER if item.in_liver else None,
        measurements=(*region.measurements, *_attenuation(item)),
        notes=tuple(note for note in notes if note),
        details={**region.details, **details},
    )


def _cyst_note(item: MeasuredRegion) -> str | None:
    """A venous phase comes first, since a lesion that enhances there is no cyst."""
    one = next(filter(None, map(item.sample_in, _CYST_PHASES)), None)
    if not one or one.liver_hu is None or item.why_not_judged:
        return None
    if any(other.mean_hu - one.mean_hu > _ENHANCING_HU for other in item.samples):
        return None
    return cyst_note(one.volume, one.core, one.mask, one.liver_hu)


def _attenuation(item: MeasuredRegion) -> Iterator[Measurement]:
    unit, concept = codes.HOUNSFIELD_UNIT, codes.ATTENUATION
    for own in item.samples[:1]:
        yield Measurement("mean_hu", "Mean", own.mean_hu, concept, unit, codes.MEAN)
        yield Measurement("sd_hu", "SD", own.sd_hu, concept, unit, codes.STANDARD_DEVIATION)
        if own.liver_hu is not None:
            yield Measurement("liver_hu", "Liver", own.liver_hu, _NEARBY_LIVER, unit)
            difference_hu = own.mean_hu - own.liver_hu
            yield Measurement("contrast_hu", "Minus liver", difference_hu, _CONTRAST, unit)
    if len(item.samples) > 1:
        yield from (in_phase(one.series.phase, one.mean_hu) for one in item.samples)


def findings_of(measured: MeasuredCt, regions: Sequence[Region], *, asked: bool) -> Findings:
    """The text, regions and key images. `regions` has one for each of `measured.regions`."""
    pairs = list(zip(measured.regions, regions, strict=True))
    pairs.sort(key=lambda pair: (pair[0].is_candidate, -pair[0].lesion.mask.volume_ml))
    marked = [pair for pair in pairs if not pair[0].is_candidate]
    liver = WholeLiver(measured) if asked and measured.phases else None
    of_lesions = _of_marked(marked) if marked else ""
    of_liver = liver.sentences if liver else ""
    notes = list(measured.notes)
    if liver:
        notes.append(_NOT_SEARCHED if measured.candidates_found is None else _SEARCHED)
    elif asked:
        of_liver = f"{measured.series.survey.why_no_liver or 'No liver was found'}."
    said = " ".join(filter(None, (of_lesions, of_liver)))
    series = measured.series
    return Findings(
        summary=" ".join(filter(None, (said, _of_candidates(measured, pairs[len(marked) :])))),
        # A candidate is not for a report until a reader has confirmed it.
        report_text=said,
        regions=(*regions, *([liver.region] if liver else ())),
        notes=tuple(notes),
        key_images=key_images(measured, liver, pairs),
        details={"phase": series.phase.value, "aorta_hu": series.aorta_hu},
    )


def _of_marked(pairs: Sequence[tuple[MeasuredRegion, Region]]) -> str:
    """One sentence, so that a report has room for the liver and the change."""
    item, count = pairs[0][0], len(pairs)
    subject = "The region" if count == 1 else f"The largest of {count} marked regions"
    if item.area and not item.sized.diameters:
        said = f"{subject} ({item.sized.image_text}) has no border to measure to"
    else:
        said = item.sized.sentence(subject).removesuffix(".")
    for own in item.samples[:1]:
        liver = "" if own.liver_hu is None else f" (nearby liver {round(own.liver_hu)} HU)"
        values = [f"{round(one.mean_hu)} HU {one.series.phase}" for one in item.samples]
        listed = ", ".join(values) if len(values) > 1 else f"{round(own.mean_hu)} HU{liver}"
        said += f", with an attenuation of {listed}"
    if not item.in_liver:
        said += "; it could not be confirmed to lie in the liver"
    return f"{said}{_cysts(pairs)}."


def _of_candidates(measured: MeasuredCt, pairs: Sequence[tuple[MeasuredRegion, Region]]) -> str:
    if not (found := measured.candidates_found):
        return ""
    sized = pairs[0][0].sized
    shown = f" ({MOST_CANDIDATES} are shown)" * (found > MOST_CANDIDATES)
    return (
        f"Please check {counted(found, 'candidate lesion')}{shown}"
        f"{', the largest' * (found > 1)} of {sized.size_text} ({sized.image_text}){_cysts(pairs)}."
    )


def _cysts(pairs: Sequence[tuple[MeasuredRegion, Region]]) -> str:
    cysts = sum(region.details["meets_cyst_criteria"] for _, region in pairs)
    who = "it meets" if len(pairs) == 1 else "one meets" if cysts == 1 else f"{cysts} meet"
    return f"; {who} the attenuation criteria for a simple cyst" if cysts else ""
