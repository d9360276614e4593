"""A lesion's change as a word, which follows from its measurements, and the response overall."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from pipelines.cno.method import rule
from pipelines.cno.method.known import Known
from pipelines.cno.method.observation import Observation


class Change(StrEnum):
    """How a lesion changed, in the order that a report lists them."""

    NEW = "new"
    INCREASED = "larger or brighter"
    DECREASED = "smaller or fainter"
    RESOLVED = "resolved"
    UNCHANGED = "unchanged"
    NOT_ASSESSED = "not assessed"


GAINS = (Change.NEW, Change.INCREASED)
LOSSES = (Change.DECREASED, Change.RESOLVED)


class Response(StrEnum):
    """The response to treatment over all lesions."""

    IMPROVED = "improved"
    STABLE = "stable"
    WORSE = "worse"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowedLesion:
    """A marked lesion or an unmarked signal change, in this study and at its place in the prior."""

    now: Observation
    before: Observation | None = None
    mark: Known | None = None
    """The reader's, on this study."""
    earlier: Known | None = None
    among_changed_organs: bool = False
    """It lies in a trunk whose bowel or bladder has changed too."""

    @property
    def source(self) -> Known | None:
        """The mark that the outline comes from; None for a signal change."""
        return self.mark or (self.earlier if self.earlier and self.earlier.marked else None)

    @property
    def is_oedema(self) -> bool:
        return bool(self.source and not self.source.doubt)

    @property
    def may_be_bowel(self) -> bool:
        """A loop that fills has the signal and size of oedema, so only a mark tells them apart."""
        return self.among_changed_organs and not self.source

    @property
    def change(self) -> Change:
        if self.before is None:
            return Change.NOT_ASSESSED
        before, now = ((one.mask.volume_ml, one.signal_ratio) for one in (self.before, self.now))
        return change_of(before, now)


def change_of(before: tuple[float, float], now: tuple[float, float]) -> Change:
    """The word for two pairs of volume in mL and signal ratio."""
    (before_ml, before_ratio), (now_ml, now_ratio) = before, now
    if not (before_ml and now_ml):
        return Change.NEW if now_ml else Change.RESOLVED if before_ml else Change.UNCHANGED
    least_ml = max(rule.VOLUME_CHANGE * max(before_ml, now_ml), rule.SMALLEST_ML)
    least_ratio = rule.RATIO_CHANGE * max(before_ratio, now_ratio)
    least_ratio *= 2 if max(before_ml, now_ml) < rule.SMALL_ML else 1
    if abs(now_ml - before_ml) <= least_ml and abs(now_ratio - before_ratio) <= least_ratio:
        return Change.UNCHANGED
    # Where size and signal went opposite ways, the summed signal decides.
    return Change.INCREASED if now_ml * now_ratio > before_ml * before_ratio else Change.DECREASED


def response_of(lesions: Iterable[FollowedLesion]) -> Response:
    """The response, unless it depends on a change that may be bowel."""
    lesions = list(lesions)
    response = _summed({one.change for one in lesions})
    without = _summed({one.change for one in lesions if not one.may_be_bowel})
    return response if response is without else Response.INDETERMINATE


def _summed(changes: set[Change]) -> Response:
    """As in Bhat et al. 2020, a new or brighter lesion outweighs the rest."""
    if changes.intersection(GAINS):
        return Response.WORSE
    if changes.intersection(LOSSES):
        return Response.IMPROVED
    return Response.INDETERMINATE if changes == {Change.NOT_ASSESSED} else Response.STABLE
