"""Turns a capture's review into findings."""

import math
from collections import Counter

from pipelines.codes import LONG_AXIS, MILLIMETRE, NO_UNITS, Code, private_code
from pipelines.findings import Evaluation, Findings, Measurement, Probability, Region
from pipelines.learning import Bundle
from pipelines.skin.model import model_of
from pipelines.skin.report import wording
from pipelines.skin.report.key_images import key_images
from pipelines.skin.report.review import OVER_80, Review, ReviewedLesion, review_of
from pipelines.skin.selection import SkinInputs
from pipelines.skin.vocabulary import SKIN_LESION

_RANK = private_code("skin-rank", "Rank for review in this capture")
_SCORE = private_code("skin-score", "Triage score (a rank, not a probability)")
_UGLY_DUCKLING = private_code("ugly-duckling", "Ugly-duckling rank (1 is least like the others)")
_EARLIER = private_code("skin-earlier-long-axis", "Long axis at the last capture")
_TRIAGE = private_code("skin-triage", "Sensitivity flag")
_CHANGE = private_code("skin-change", "Since the last capture")
_CANCER = Code("86049000", "SCT", "Malignant neoplasm")


def findings_of(inputs: SkinInputs, bundle: Bundle) -> Findings:
    """Score a capture's lesions, and report them in the order for review."""
    review = review_of(inputs, model_of(bundle))
    regions = {one.row: _region(review, one) for one in review.lesions}
    expected, usual = wording.expected_flags(review)
    return Findings(
        summary=wording.summary(review),
        report_text=wording.report_text(review),
        conclusion="flagged" if any(one.is_flagged for one in review.lesions) else None,
        model=bundle.evidence(),
        regions=tuple(regions.values()),
        notes=tuple(wording.notes(review)),
        key_images=tuple(key_images(review, regions)),
        details={
            "variants": dict(Counter(one.words for one in review.scored.triage.inputs if one)),
            "over_first_threshold": review.count(OVER_80),
            "expected_if_healthy": round(expected, 1),
            "usual_range_if_healthy": usual and list(usual),
        },
    )


def _region(review: Review, one: ReviewedLesion) -> Region:
    entry, row, triage = one.entry, one.row, review.scored.triage
    numbers = (
        ("rank", "Rank", one.number if triage.inputs[row] else math.nan, _RANK, NO_UNITS),
        ("score", "Score", triage.scores[row], _SCORE, NO_UNITS),
        ("ugly_duckling_rank", "Ugly duckling", review.scored.ugly_duckling_ranks[row],
         _UGLY_DUCKLING, NO_UNITS),
        ("longest_diameter_mm", "Diameter", entry.measures[0], LONG_AXIS, MILLIMETRE),
        ("prior_diameter_mm", "Before", one.earlier.measures[0] if one.earlier else math.nan,
         _EARLIER, MILLIMETRE),
    )  # fmt: skip
    probability = triage.probabilities[row]
    evaluations = [Evaluation("triage", _TRIAGE, one.triage)]
    if one.change:
        evaluations.append(Evaluation("change", _CHANGE, one.change))
    notes = list(one.problems)
    if one.standouts:
        notes.append(f"No. {one.number} stands out by (usual value): {', '.join(one.standouts)}.")
    details = {"site": str(entry.place), "scored_from": triage.inputs[row].words}
    if one.earlier:
        details["prior_label"] = one.earlier.label
    return Region(
        label=entry.label,
        description=f"{entry.label}, {entry.place.location}" if entry.place.location else "",
        tracking_uid=entry.tracking_uid,
        finding=SKIN_LESION,
        site=entry.place.site,
        side=entry.place.side,
        colour=one.colour,
        image=entry.tile,
        flagged=one.is_flagged,
        measurements=tuple(Measurement(*number) for number in numbers if not math.isnan(number[2])),
        probabilities=(
            () if math.isnan(probability) else (Probability("malignant", _CANCER, probability),)
        ),
        evaluations=tuple(evaluations),
        notes=tuple(notes),
        details=details,
    )
