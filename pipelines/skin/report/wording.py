"""The sentences of a skin result: its summary, the text to dictate, and its limits."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.stats import betabinom

from pipelines.contract import NoPrior
from pipelines.skin.method.sizes import BANDS
from pipelines.skin.model import InputMix
from pipelines.skin.report import review as said
from pipelines.skin.report.review import Review
from pipelines.skin.vocabulary import SKIN_TONE, SMALLEST_MM
from pipelines.wording import counted

_NOT_CLEARED = "No lesion is cleared."
_FEWEST_CANCERS = 10


def usual_range(count: int, share: float, correlation: float) -> tuple[int, int]:
    """The flags that 9 in 10 people get among `count` benign lesions."""
    weight = 1 / max(correlation, 1e-6) - 1
    low, high = betabinom.ppf([0.05, 0.95], count, share * weight, (1 - share) * weight)
    return int(low), int(high)


def expected_flags(review: Review) -> tuple[float, tuple[int, int] | None]:
    """How many lesions would pass the first threshold if all were benign, and the usual range."""
    chances = review.scored.triage.chance_if_benign
    chances = chances[~np.isnan(chances)]
    if not (sized := review.model.sized_variant(_main_variant(review))):
        return float(chances.sum()), None
    correlation = review.model.sizes[sized].correlation
    return float(chances.sum()), usual_range(len(chances), float(chances.mean()), correlation)


def summary(review: Review) -> str:
    """The count of flags against what a healthy person gets, then what else needs a look."""
    return " ".join(filter(None, [_count(review), _others(review), _NOT_CLEARED]))


def report_text(review: Review) -> str:
    """Two or three sentences for the clinician's own report."""
    first, closing = review.lesions[0], "No lesion is cleared by this analysis."
    if first.triage == said.OVER_80:
        size = "" if np.isnan(mm := first.entry.measures[0]) else f", {mm:.1f} mm"
        closing = (
            f"The highest ranked is {first.entry.label} ({str(first.entry.place).lower()}{size}), "
            "and no lesion is cleared by this analysis."
        )
    opening = f"Total-body photography: {_count(review)}"
    return " ".join(filter(None, [opening, _others(review), closing]))


def _count(review: Review) -> str:
    scored = int((~np.isnan(review.scored.triage.scores)).sum())
    if not scored:
        why = "the model knows only adults" if review.is_child else "no tile is clear enough"
        return f"{counted(len(review.lesions), 'lesion')} listed and none scored, since {why}."
    expected, usual = expected_flags(review)
    about = f"about {expected:.0f}" if expected >= 0.5 else "usually none"
    spread = f" ({usual[0]} to {usual[1]})" if usual and usual[1] else ""
    return (
        f"{review.count(said.OVER_80)} of {counted(scored, 'lesion')} over the first threshold, "
        f"where a person without skin cancer would have {about}{spread}."
    )


def _others(review: Review) -> str:
    parts = []
    if review.is_compared:
        parts.append(
            f"Since {review.inputs.prior_date}, {review.count(said.NEW)} possibly new and "
            f"{review.count(said.GROWN)} grown, with {review.count(said.NOT_MATCHED)} not matched"
        )
    if unclear := review.count(said.NOT_SCORED, said.UNCLEAR):
        parts.append(f"{unclear} could not be judged and must be examined")
    return "; ".join(parts) + "." * bool(parts)


def notes(review: Review) -> Iterator[str]:
    """The limits that the reader must know."""
    capture, triage = review.inputs.capture, review.scored.triage
    if review.is_child:
        yield "A child's lesions get no score. They are in order of how unlike the others they are."
    elif not np.isnan(triage.scores).all():
        yield _sensitivity(review)
        if np.isnan(triage.probabilities).all():
            yield "A score is not a probability, but the share of benign lesions that score lower."
        else:
            yield "A probability holds only where cancer is as common as in the training captures."
        if np.isnan(capture.lesions.age_years).all() and not review.model.knows_children:
            yield "The patient's age is not given, and the model knows only adults."
    yield f"A usual count excludes no cancer, and the scanner may miss lesions. {SKIN_TONE}"
    yield _comparison(review)
    if unscored := [one.entry for one in review.lesions if one.triage == said.NOT_SCORED]:
        names = "; ".join(f"{entry.label}, {entry.place}" for entry in unscored[:5])
        more = f" and {len(unscored) - 5} more" if len(unscored) > 5 else ""
        yield f"Not scored, so examine them: {names}{more}."
    if small := int((capture.lesions.diameter_mm < SMALLEST_MM).sum()):
        yield f"Performance is unknown for the {small} measured as under {SMALLEST_MM} mm."
    if capture.other_photographs:
        yield f"Photographs left out as not total-body tiles: {capture.other_photographs}."


def _main_variant(review: Review) -> InputMix:
    counts = Counter(filter(None, review.scored.triage.inputs))
    return max(counts, key=lambda one: (counts[one], one.value), default=InputMix(0))


def _sensitivity(review: Review) -> str:
    variant = _main_variant(review)
    sized = review.model.sized_variant(variant)
    if not sized or review.model.sizes[sized].cancers.sum() < _FEWEST_CANCERS:
        return (
            "The first (80%) threshold found 4 in 5 held-out cancers of all sizes together. "
            "Its sensitivity by size is unknown here; expect it to be far lower for small cancers."
        )
    rule = review.model.sizes[sized]
    bands = ", ".join(
        f"{found}/{cancers} {band}"
        for band, found, cancers in zip(BANDS, rule.found, rule.cancers, strict=True)
    )
    how = "" if sized == variant else ", tested without tiles"
    return f"Held-out cancers that the first (80%) threshold found{how}: {bands}."


def _comparison(review: Review) -> str:
    prior = review.inputs.prior
    if isinstance(prior, NoPrior):
        return f"Change is not assessed. {prior.reason}"
    if not (changes := review.changes):
        return (
            f"Change is not assessed: too few lesions match the capture of "
            f"{review.inputs.prior_date}. Check that both are this patient's."
        )
    tested = "Matching was tested only on simulated captures, and change is no part of the score."
    if not (changes.is_new.any() and changes.vanished):
        return tested
    return (
        f"This capture lacks {changes.vanished} of the last one's lesions. Lesions seldom vanish, "
        f"so about as many of the possibly new ones may have been missed last time. {tested}"
    )
