"""A capture's lesions in the order for review, each with all that is said about it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipelines.codes import Code, private_code
from pipelines.errors import InputError
from pipelines.findings import Colour
from pipelines.skin.analysis import Scored, score_lesions
from pipelines.skin.capture import Capture, CapturedLesion, read_tile_of
from pipelines.skin.method.body import Placement, place
from pipelines.skin.method.matching import UNMATCHED, Changes, compare
from pipelines.skin.method.standouts import standouts
from pipelines.skin.model import Model
from pipelines.skin.selection import SkinInputs

OVER_80 = private_code("skin-over-80", "Over 80% threshold")
OVER_90 = private_code("skin-over-90", "Over 90% threshold")
NOT_FLAGGED = private_code("skin-under", "Not flagged, not cleared")
NOT_SCORED = private_code("skin-unscored", "Not scored: examine it")
UNCLEAR = private_code("skin-unclear", "Tile unclear: examine it")
CHILD = private_code("skin-child", "Not scored in a child")

NEW = private_code("skin-new", "New, or missed before")
GROWN = private_code("skin-grown", "Grown")
MATCHED = private_code("skin-matched", "Matched")
NOT_MATCHED = private_code("skin-unmatched", "Not matched")

_FLAGS = {0.8: OVER_80, 0.9: OVER_90}
_RED, _AMBER, _BLUE = (255, 84, 84), (255, 176, 0), (86, 180, 233)
_WHITE, _GREY = (240, 240, 240), (150, 150, 150)
_COLOURS = {OVER_80: _RED, OVER_90: _AMBER, NOT_SCORED: _WHITE, UNCLEAR: _WHITE}
_LEAST_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class ReviewedLesion:
    """One lesion as the report tells of it."""

    row: int
    number: int
    """Its place in the order for review, by which the pictures name it."""
    entry: CapturedLesion
    triage: Code
    change: Code | None
    earlier: CapturedLesion | None
    problems: tuple[str, ...]
    standouts: tuple[str, ...] = ()

    @property
    def has_changed(self) -> bool:
        return self.change in (NEW, GROWN)

    @property
    def needs_examining(self) -> bool:
        return self.triage in (NOT_SCORED, UNCLEAR)

    @property
    def is_flagged(self) -> bool:
        """Whether the clinician is asked to look at it."""
        return self.triage == OVER_80 or self.has_changed or self.needs_examining

    @property
    def is_shown(self) -> bool:
        return self.is_flagged or self.number <= _LEAST_SHOWN

    @property
    def colour(self) -> Colour:
        is_blue = self.has_changed and self.triage != OVER_80
        return _BLUE if is_blue else _COLOURS.get(self.triage, _GREY)


@dataclass(frozen=True, kw_only=True)
class Review:
    """Everything that was worked out for one capture."""

    inputs: SkinInputs
    model: Model
    scored: Scored
    placement: Placement
    changes: Changes | None
    lesions: list[ReviewedLesion]

    @property
    def is_compared(self) -> bool:
        return self.changes is not None

    @property
    def is_child(self) -> bool:
        return bool(self.scored.triage.is_too_young.any())

    def count(self, *codes: Code) -> int:
        return sum(one.triage in codes or one.change in codes for one in self.lesions)


def review_of(inputs: SkinInputs, model: Model) -> Review:
    """Score a capture, compare it with the last one, and put its lesions in order."""
    capture, prior = inputs.capture, inputs.prior if isinstance(inputs.prior, Capture) else None
    entries = capture.entries
    tiled = [row for row, entry in enumerate(entries) if entry.tile]
    scored = score_lesions(model, capture.lesions, tiled, lambda row: read_tile_of(entries[row]))
    triage = scored.triage
    if np.isnan(triage.scores).all() and not (triage.is_too_young.any() or scored.spoiled):
        reasons = Counter(_why_unscored(entry, scored, row) for row, entry in enumerate(entries))
        raise InputError(f"No lesion could be scored. {reasons.most_common(1)[0][0]}")
    changes = compare(capture.lesions, prior.lesions) if prior else None
    placement = place(capture.lesions)

    def reviewed(row: int, number: int) -> ReviewedLesion:
        entry, flag = entries[row], _flag(scored, row)
        problems = list(_problems(entry, scored, row))
        if flag == NOT_SCORED:
            problems = [_why_unscored(entry, scored, row)]
        if placement.on_other_side[row]:
            problems.append(f"The scanner calls it {entry.place.side}, but its position is not.")
        earlier_row = changes.earlier_rows[row] if changes else UNMATCHED
        return ReviewedLesion(
            row=row,
            number=number,
            entry=entry,
            triage=flag,
            change=_change(changes, row) if changes else None,
            earlier=prior.entries[earlier_row] if prior and earlier_row != UNMATCHED else None,
            problems=tuple(problems),
        )

    # NaN sorts last. A child's lesions have no scores, and go by how unusual they are.
    oddness = np.where(np.isnan(triage.scores), scored.ugly_duckling_ranks, 0)
    keys = capture.lesions.ids, oddness, -triage.scores, triage.flagged_at != 0.8
    lesions = [reviewed(row, number) for number, row in enumerate(np.lexsort(keys).tolist(), 1)]
    shown = [one.row for one in lesions if one.is_shown]
    apart = standouts(capture.lesions.without_measures(triage.is_far), shown)
    return Review(
        inputs=inputs,
        model=model,
        scored=scored,
        placement=placement,
        changes=changes,
        lesions=[replace(one, standouts=tuple(apart.get(one.row, ()))) for one in lesions],
    )


def _flag(scored: Scored, row: int) -> Code:
    triage = scored.triage
    if triage.is_too_young[row]:
        return CHILD
    if math.isnan(triage.scores[row]):
        return NOT_SCORED
    flag = _FLAGS.get(triage.flagged_at[row], NOT_FLAGGED)
    # The scanner measured the lesion in that same picture, so a low score says little.
    return UNCLEAR if row in scored.spoiled and flag != OVER_80 else flag


def _change(changes: Changes, row: int) -> Code:
    if changes.earlier_rows[row] == UNMATCHED:
        return NEW if changes.is_new[row] else NOT_MATCHED
    return GROWN if changes.is_grown[row] else MATCHED


def _problems(entry: CapturedLesion, scored: Scored, row: int) -> Iterator[str]:
    if entry.problem:
        yield entry.problem
    if problem := scored.tile_problems.get(row):
        yield f"Its tile is not used: {problem[0].lower()}{problem[1:]}."
    if scored.triage.is_far[row]:
        yield "Its measurements are not used: they are unlike any that the model was trained on."


def _why_unscored(entry: CapturedLesion, scored: Scored, row: int) -> str:
    problems = " ".join(_problems(entry, scored, row))
    if problems or not entry.tile:
        return problems or "It has no tile, and too few measurements for the model."
    return "It has only a tile, and the model was trained without tiles."
