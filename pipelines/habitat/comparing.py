"""Whether two studies show one site, and whether their habitats compare. Headers only."""

import math
import re

import numpy as np

from pipelines.habitat.series import (
    HabitatSeries,
    StudyInputs,
    delay_s,
    interval_s,
    sequence_difference,
)
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Study
from pipelines.regions.emptied import Source

# Body parts that share a line may show the same tumour.
_REGIONS = (
    "thigh femur hip knee leg lowerlimb lowerextremity extremity",
    "calf lowerleg tibia fibula knee ankle leg lowerlimb lowerextremity extremity",
    "foot ankle leg lowerlimb lowerextremity extremity",
    "upperarm humerus shoulder elbow axilla arm upperlimb upperextremity extremity",
    "forearm radius ulna radiusulna elbow wrist arm upperlimb upperextremity extremity",
    "hand wrist finger thumb arm upperlimb upperextremity extremity",
    "abdomen abdomenpelvis pelvis retroperitoneum kidney liver back chestabdomen chestabdpelvis",
    "pelvis hip buttock gluteal groin sacrum thigh",
    "chest thorax breast axilla shoulder scapula back chestabdomen chestabdpelvis",
    "head neck headneck face",
)
_ANYWHERE = ("", "wholebody", "body", "unknown", "other")
_SIDE_WORDS = {
    "left": "left|lt|links|gauche|izquierd[oa]",
    "right": "right|rechts|droite?|derech[oa]",  # "RT" is as often radiotherapy
}
_SURELY_LATERAL_MM = 50
_LOW_B_TOLERANCE = 100
"""Perfusion raises the ADC of a fit that starts low."""
_ALIKE_SEQUENCES = 0.35


def side_of(study: Study, visit: StudyInputs) -> str | None:
    """The side of the body that a study shows, where its headers say."""
    series = visit.series
    stated = {stack.laterality for stack in (series.reference, *series.measured)} & {"L", "R"}
    if len(stated) == 1:
        return "left" if stated == {"L"} else "right"
    text = f"{study.description} {series.reference.description}".lower()
    said = [
        s for s, words in _SIDE_WORDS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", text)
    ]
    return said[0] if len(said) == 1 else None


def why_other_site(
    study: Study, visit: StudyInputs, earlier: Study, before: StudyInputs
) -> str | None:
    """Why two studies seem to show different parts of the body; None if they do not."""
    ours, theirs = _body_part(visit.series), _body_part(before.series)
    if not (
        ours == theirs
        or ours in _ANYWHERE
        or theirs in _ANYWHERE
        or any({ours, theirs} <= set(region.split()) for region in _REGIONS)
    ):
        return f"it shows the {theirs}, not the {ours}"
    side, earlier_side = side_of(study, visit), side_of(earlier, before)
    if side and earlier_side and side != earlier_side:
        return f"it shows the {earlier_side} side, not the {side}"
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


def _body_part(series: HabitatSeries) -> str:
    stated = (stack.body_part for stack in (series.reference, *series.measured) if stack.body_part)
    return re.sub("[^a-z]", "", next(stated, "").lower())


def protocol_differences(
    now: HabitatSeries, before: HabitatSeries, settings: HabitatSettings
) -> tuple[list[str], list[str]]:
    """The differences that rule a comparison out, and those that only call for caution."""
    found = (
        *_b_values(now, before, settings.b_value_tolerance),
        *_scanner(now, before),
        *_contrast(now, before, settings.delay_tolerance_s),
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
    ours, theirs = now.post.acquisition, before.post.acquisition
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
    if what := sequence_difference(now.post, before.post, tolerance=_ALIKE_SEQUENCES):
        found.append((f"the T1-weighted sequences differ in {what}", True))
    then_s, now_s, since = delay_s(before.post), delay_s(now.post), "the injection"
    if then_s is None or now_s is None:
        found.append(("the time of an injection is not recorded", False))
        # The pre-contrast scan is only a rough guide to it.
        then_s, now_s = (interval_s(one.pre, one.post) for one in (before, now))
        since, tolerance_s = "the pre-contrast scan", 2 * tolerance_s
    if then_s and now_s and abs(then_s - now_s) > tolerance_s:
        timing = f"{then_s:.0f} s after {since} then, {now_s:.0f} s now"
        found.append((f"the contrast timing differs ({timing})", True))
    return found
