"""Finds one T1-weighted sequence before and after contrast, over all series, from headers alone."""

import math
from collections.abc import Sequence
from datetime import datetime

from pipelines.imaging import Choice, Contrast, Kind, Stack
from pipelines.imaging.selection import AS_ACQUIRED, Prefer, Require, choice_of, choose, name_of

_SAME_SEQUENCE = 0.1
_MAX_RIVALS = 3


def delay_s(post: Stack) -> float | None:
    """The time from the injection to the scan."""
    scan = post.acquisition
    if scan.acquired and scan.contrast_started and scan.acquired > scan.contrast_started:
        return (scan.acquired - scan.contrast_started).total_seconds()
    return None


def interval_s(first: Stack, second: Stack) -> float | None:
    """The time between two scans, where the headers give it."""
    start, end = first.acquisition.acquired, second.acquisition.acquired
    return (end - start).total_seconds() if start and end else None


def sequence_difference(
    one: Stack, other: Stack, *, tolerance: float = _SAME_SEQUENCE
) -> str | None:
    """What makes two scans' signals incomparable, as far as both headers tell."""
    if one.fat_suppressed != other.fat_suppressed:
        return "fat suppression"
    first, second = one.acquisition, other.acquisition
    for name, a, b in (
        ("repetition time", first.repetition_time_ms, second.repetition_time_ms),
        ("echo time", first.echo_time_ms, second.echo_time_ms),
        ("flip angle", first.flip_angle_deg, second.flip_angle_deg),
        ("inversion time", first.inversion_time_ms, second.inversion_time_ms),
    ):
        if a and b and not math.isclose(a, b, rel_tol=tolerance):
            return name
    return None


def is_t1(stack: Stack) -> bool:
    """Whether a stack is T1-weighted, as a Dixon water image may be."""
    water = stack.kind is Kind.WATER and stack.weighting in (Kind.T1, Kind.OTHER)
    return stack.kind is Kind.T1 or water


def contrast_pair(
    stacks: Sequence[Stack], cover: dict[Stack, float], wanted_delay_s: float
) -> tuple[tuple[Stack, Stack] | str, tuple[Choice, ...]]:
    """One T1-weighted sequence before and after contrast, or what is missing."""
    t1 = [stack for stack in stacks if is_t1(stack)]
    plain = [stack for stack in t1 if stack.contrast is not Contrast.YES and stack.phase == 0]
    plain += [stack for stack in t1 if stack.contrast is Contrast.NO and stack.phase > 0]
    # Scanners also write "NONE" for an agent that nobody entered.
    denials_count = any(stack.contrast is Contrast.YES for stack in stacks)
    pres = {}
    for post in (s for s in t1 if not (denials_count and s.contrast is Contrast.NO)):
        if earlier := [s for s in plain if _precedes(s, post) and not _mismatch(s, post)]:
            pres[post] = _likeliest_pre(earlier, post, cover)

    def lateness(post: Stack) -> float:
        delay = delay_s(post) or interval_s(pres[post], post)
        return -abs(delay - wanted_delay_s) if delay else post.phase - 1e6

    best, choices = choose(
        [stack for stack in t1 if stack in pres or stack.contrast is Contrast.YES],
        Require(lambda stack: stack in pres, "no scan before contrast has the same sequence"),
        Prefer(lambda stack: min(cover[stack], cover[pres[stack]]), "it covers less of the tumour"),
        Prefer(lambda stack: stack.contrast is Contrast.YES, "it may not follow contrast"),
        Prefer(
            lambda stack: stack.contrast is not Contrast.NO, "it is said to be without contrast"
        ),
        Prefer(lambda stack: not (stack.gaps or pres[stack].gaps), "it has missing slices"),
        Prefer(lambda stack: stack.fat_suppressed, "it is not fat-suppressed"),
        AS_ACQUIRED,
        Prefer(lateness, f"it is further from {wanted_delay_s:g} s after the injection"),
        purpose="Post-contrast T1",
    )
    if best:
        reason = f"Pre-contrast T1: the same sequence as {name_of(best)}"
        return (pres[best], best), (*choices, choice_of(pres[best], True, reason))
    enhanced = [stack for stack in t1 if stack.contrast is Contrast.YES]
    if not enhanced:
        return f"{'' if plain else 'pre- or '}post-contrast T1-weighted series", choices
    missing = f"pre-contrast T1-weighted series that matches {name_of(enhanced[0])}"
    if nearest := next((s for s in plain if s.kind is enhanced[0].kind), None):
        missing += f": {name_of(nearest)} differs in {_mismatch(nearest, enhanced[0])}"
    return missing, choices


def _mismatch(pre: Stack, post: Stack) -> str | None:
    if pre.kind is not post.kind:
        return "kind"
    if pre.grid.plane != post.grid.plane:
        return "plane"
    return sequence_difference(pre, post)


def _precedes(pre: Stack, post: Stack) -> bool:
    """Where the headers are silent on contrast, order decides and the pixels must confirm it."""
    if pre is post:
        return False
    if post.contrast is Contrast.YES:
        return True
    if pre.series_uid == post.series_uid:
        return pre.phase < post.phase
    return (interval_s(pre, post) or (post.series_number or 0) - (pre.series_number or 0)) > 0


def _likeliest_pre(earlier: Sequence[Stack], post: Stack, cover: dict[Stack, float]) -> Stack:
    """The last that is known to be without contrast, or else the first of any series."""
    timed = all(stack.acquisition.acquired for stack in earlier)
    in_order = sorted(
        earlier,
        key=lambda stack: (
            (timed and stack.acquisition.acquired) or datetime.min,
            stack.series_number or 0,
            stack.phase,
        ),
    )

    def rank(pre: Stack) -> tuple[float, ...]:
        sure = pre.contrast is Contrast.NO and post.contrast is not Contrast.NO
        # A scan of the same series shares the receiver's gain.
        own_series = sure and pre.series_uid == post.series_uid
        place = -in_order.index(pre) if sure else in_order.index(pre)
        return -cover[pre], bool(pre.gaps), not sure, not own_series, not _in_step(pre, post), place

    return min(earlier, key=rank)


def _in_step(one: Stack, other: Stack) -> bool:
    return one.grid.matches(other.grid, tolerance_mm=0.5)


def rivals_of(pre: Stack, post: Stack, cover: dict[Stack, float]) -> tuple[Stack, ...]:
    """The first phases of the sequence's other series, any of which may prove to be the true pre.

    Times and series numbers are often rewritten, so the images have the last word.
    """
    rivals = [
        stack
        for stack in cover
        if stack not in (pre, post)
        and stack.phase == 0
        and stack.contrast is not Contrast.YES
        and cover[stack] >= cover[pre]
        and not (stack.gaps or _mismatch(stack, post))
    ]
    return tuple(sorted(rivals, key=lambda stack: stack.series_number or 0)[:_MAX_RIVALS])
