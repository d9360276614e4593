"""Whether two studies show one site, and whether their habitats compare. Headers only."""

import math
import re
from collections.abc import Collection

import numpy as np

from pipelines import measuring
from pipelines.habitat.channels import FEWEST_MAPS, MapKind, named
from pipelines.habitat.phases import interval_s, sequence_difference
from pipelines.habitat.series import HabitatSeries, StudyInputs
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Study
from pipelines.regions.emptied import Source

_SURELY_LATERAL_MM = 50
_LOW_B_TOLERANCE = 100
"""Perfusion raises the ADC of a fit that starts low."""
_ALIKE_SEQUENCES = 0.35


def why_other_site(
    study: Study, visit: StudyInputs, earlier: Study, before: StudyInputs
) -> str | None:
    """Why two studies seem to show different parts of the body; None if they do not."""
    ours, theirs = ([one.series.reference, *one.series.measured] for one in (visit, before))
    if stated := measuring.why_other_site(study, ours, earlier, theirs):
        return stated
    side, earlier_side = measuring.stated_side(study, ours), measuring.stated_side(earlier, theirs)
    pairs = [(one, other) for one in _leftward_mm(visit) for other in _leftward_mm(before)]
    if not (side and earlier_side) and all(are_opposite(*pair) for pair in pairs):
        return "its tumour lies on the other side"
    return None


def are_opposite(leftward_mm: float, other_leftward_mm: float) -> bool:
    """Whether two positions lie on opposite sides of the body.

    A limb is often moved towards the middle of the magnet, but not far beyond it.
    """
    nearest_mm = min(abs(leftward_mm), abs(other_leftward_mm))
    return leftward_mm * other_leftward_mm < 0 and nearest_mm > _SURELY_LATERAL_MM


def _leftward_mm(visit: StudyInputs) -> list[float]:
    sources: tuple[Source, ...] = (*visit.sources.outlines, *visit.sources.marks)
    return [float(np.mean(source.extent_mm[:, 0])) for source in sources]


def why_other_maps(now: HabitatSeries, before: HabitatSeries) -> str | None:
    """Why two studies have too few maps in common; None if they have enough."""
    shared = now.measured.by_kind.keys() & before.measured.by_kind.keys()
    return None if len(shared) >= FEWEST_MAPS else f"it shares only the {named(shared)} map"


def protocol_differences(
    now: HabitatSeries, before: HabitatSeries, maps: Collection[MapKind], settings: HabitatSettings
) -> tuple[list[str], list[str]]:
    """The differences that rule out a comparison on `maps`, and those that call for caution."""
    found = (
        *(_b_values(now, before, settings.b_value_tolerance) if MapKind.ADC in maps else ()),
        *_scanner(now, before),
        *(
            _contrast(now, before, settings.delay_tolerance_s)
            if MapKind.ENHANCEMENT in maps
            else ()
        ),
    )
    return [what for what, grave in found if grave], [what for what, grave in found if not grave]


def _b_values(
    now: HabitatSeries, before: HabitatSeries, tolerance: float
) -> list[tuple[str, bool]]:
    ours, theirs = now.b_values, before.b_values
    if not (ours and theirs):
        return [("the b-values behind a scanner's ADC map are unknown", False)]
    if ours == theirs:
        return []
    grave = abs(ours[0] - theirs[0]) > _LOW_B_TOLERANCE or not math.isclose(
        ours[-1], theirs[-1], rel_tol=tolerance
    )
    then, today = ("/".join(f"{b:g}" for b in values) for values in (theirs, ours))
    return [(f"the b-values differ ({then} then, {today} s/mm² now)", grave)]


def _scanner(now: HabitatSeries, before: HabitatSeries) -> list[tuple[str, bool]]:
    ours, theirs = ([*one.measured][-1].acquisition for one in (now, before))
    makers = [re.sub("[^a-z].*", "", scan.manufacturer.lower()) for scan in (theirs, ours)]
    if all(makers) and makers[0] != makers[1]:
        return [
            (f"the scanner differs ({theirs.manufacturer} then, {ours.manufacturer} now)", True)
        ]
    then_t, now_t = theirs.field_strength_t, ours.field_strength_t
    if then_t and now_t and not math.isclose(then_t, now_t, rel_tol=0.1):
        return [(f"the scanner's field differs ({then_t:g} T then, {now_t:g} T now)", True)]
    if ours.model and theirs.model and ours.model.casefold() != theirs.model.casefold():
        return [(f"the scanner model differs ({theirs.model} then, {ours.model} now)", False)]
    return []


def _contrast(
    now: HabitatSeries, before: HabitatSeries, tolerance_s: float
) -> list[tuple[str, bool]]:
    found = []
    if what := sequence_difference(
        now.measured.t1[1], before.measured.t1[1], tolerance=_ALIKE_SEQUENCES
    ):
        found.append((f"the T1-weighted sequences differ in {what}", True))
    then_s, now_s, since = before.delay_s, now.delay_s, "the injection"
    if then_s is None or now_s is None:
        found.append(("the time of an injection is not recorded", False))
        # The pre-contrast scan is only a rough guide to it.
        then_s, now_s = (interval_s(*one.measured.t1) for one in (before, now))
        since, tolerance_s = "the pre-contrast scan", 2 * tolerance_s
    if then_s and now_s and abs(then_s - now_s) > tolerance_s:
        timing = f"{then_s:.0f} s after {since} then, {now_s:.0f} s now"
        found.append((f"the contrast timing differs ({timing})", True))
    return found
