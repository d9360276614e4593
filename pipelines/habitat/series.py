"""Chooses the diffusion, Dixon and pre- and post-contrast stacks, from headers alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.contract import Need, Waiting
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Choice, Contrast, Instance, Kind, Stack, Study
from pipelines.imaging.selection import (
    AS_ACQUIRED,
    COMPLETE,
    THINNEST,
    Prefer,
    Require,
    choice_of,
    choose,
    name_of,
)
from pipelines.regions import LesionSources

_NARROWEST_B_RANGE = 200
_HIGHEST_USUAL_B = 1500
"""Above it the signal is no longer one exponential, and nears the noise."""
_SAME_SEQUENCE = 0.1

Choices = tuple[Choice, ...]


@dataclass(frozen=True, kw_only=True)
class HabitatSeries:
    """The stacks from which one study's maps are made."""

    reference: Stack
    """The habitats lie on it: the series that the tumour was outlined on, or else `post`."""
    diffusion: tuple[Stack, ...]
    """A stack for each b-value, ascending, or the scanner's ADC map alone."""
    b_values: tuple[float, ...]
    """Empty for a scanner's map whose source images are absent."""
    water: Stack
    fat: Stack
    pre: Stack
    post: Stack

    @property
    def measured(self) -> tuple[Stack, ...]:
        return (*self.diffusion, self.water, self.fat, self.pre, self.post)

    @property
    def instances(self) -> tuple[Instance, ...]:
        stacks = (self.reference, *self.measured)
        return tuple(dict.fromkeys(one for stack in stacks for one in stack.instances))

    @property
    def is_fitted(self) -> bool:
        return self.diffusion[0].kind is Kind.DWI


@dataclass(frozen=True)
class StudyInputs:
    """One study's chosen series, and what marks its tumours."""

    series: HabitatSeries
    sources: LesionSources
    choices: Choices

    @property
    def instances(self) -> tuple[Instance, ...]:
        return (*self.series.instances, *self.sources.instances)


def choose_series(
    study: Study, sources: LesionSources | None, settings: HabitatSettings
) -> tuple[HabitatSeries, Choices] | Waiting:
    """Choose a stack for each map, or say which are missing.

    With `sources`, only stacks that show them count.
    """
    why_not = {stack: sources.why_not_on(stack) if sources else None for stack in study.stacks}
    stacks = [stack for stack in study.stacks if stack.modality == "MR" and not why_not[stack]]
    cover = {stack: sources.coverage(stack) if sources else 1.0 for stack in stacks}
    diffusion, b_values, diffusion_choices = _diffusion(stacks, cover, settings)
    dixon, dixon_choices = _dixon(stacks, cover)
    pair, pair_choices = contrast_pair(stacks, cover, settings.contrast_delay_s)
    choices = (*diffusion_choices, *dixon_choices, *pair_choices)
    choices += tuple(choice_of(stack, False, why) for stack, why in why_not.items() if why)
    if not diffusion or isinstance(dixon, str) or isinstance(pair, str):
        no_adc = None if diffusion else "diffusion series with two b-values, or an ADC map"
        missing = [one for one in (no_adc, dixon, pair) if isinstance(one, str)]
        elsewhere = next((f" that can be used ({why})" for why in why_not.values() if why), "")
        return Waiting(
            Need.SERIES,
            f"The study has no {'; no '.join(missing)}{elsewhere}",
            "Send diffusion, Dixon water and fat, and the same T1-weighted sequence before and "
            "after contrast, each covering the tumour.",
            choices,
        )
    pre, post = pair
    drawn_on = [stack for stack in stacks if sources and sources.drawn_on(stack)]
    reference, reference_choices = choose(
        drawn_on or [post],
        _covering(cover),
        COMPLETE,
        Prefer(lambda stack: stack is post, "it is not the post-contrast scan"),
        Prefer(lambda stack: -(stack.b_value or 0), "it has a higher b-value"),
        THINNEST,
        purpose="Habitat grid",
    )
    series = HabitatSeries(
        reference=reference or post,
        diffusion=diffusion,
        b_values=b_values,
        water=dixon[0],
        fat=dixon[1],
        pre=pre,
        post=post,
    )
    return series, (*choices, *reference_choices)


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


def _covering(cover: dict[Stack, float]) -> Prefer:
    return Prefer(lambda stack: cover[stack], "it covers less of the tumour")


def b_value_set(lowest: Stack, stacks: Sequence[Stack]) -> tuple[Stack, ...]:
    """The stacks to fit with this one, by ascending b-value; empty unless it is their lowest.

    They come from its own series, or from several if each series holds one b-value.
    """
    alike = [
        stack
        for stack in stacks
        if stack.kind is Kind.DWI
        and stack.b_value is not None
        and not stack.computed
        and stack.grid.matches(lowest.grid, tolerance_mm=0.5)
        and not sequence_difference(stack, lowest, tolerance=0.02)
    ]
    sizes = Counter(stack.series_uid for stack in alike)
    members = [stack for stack in alike if stack.series_uid == lowest.series_uid]
    if len(members) == 1:
        members = [stack for stack in alike if sizes[stack.series_uid] == 1]
    # Where a b-value is repeated, the repeat nearest in the order of series stands.
    members.sort(key=lambda stack: -abs((stack.series_number or 0) - (lowest.series_number or 0)))
    by_b = {stack.b_value or 0: stack for stack in members}
    usual = [b for b in by_b if b <= _HIGHEST_USUAL_B]
    for b_values in (sorted(usual), sorted(by_b)):
        if b_values and b_values[-1] - b_values[0] >= _NARROWEST_B_RANGE:
            return tuple(by_b[b] for b in b_values) if by_b[b_values[0]] is lowest else ()
    return ()


def _diffusion(
    stacks: Sequence[Stack], cover: dict[Stack, float], settings: HabitatSettings
) -> tuple[tuple[Stack, ...], tuple[float, ...], Choices]:
    weighted = [stack for stack in stacks if stack.kind is Kind.DWI]
    sets = {stack: found for stack in weighted if (found := b_value_set(stack, weighted))}
    maps = [stack for stack in stacks if stack.kind is Kind.ADC]
    wanted = Kind.DWI if settings.adc == "fitted" else Kind.ADC
    best, choices = choose(
        [*sets, *maps],
        _covering(cover),
        COMPLETE,
        Prefer(lambda stack: stack.kind is wanted, f"the setting asks for the {settings.adc} ADC"),
        AS_ACQUIRED,
        Prefer(lambda stack: len(sets.get(stack, ())), "it has fewer b-values"),
        purpose="ADC",
    )
    if best is None:
        return (
            (),
            (),
            tuple(choice_of(s, False, "ADC: no second b-value fits it") for s in weighted),
        )
    if best in sets:
        used = sets[best]
        choices += tuple(choice_of(s, True, f"ADC: fitted with {name_of(best)}") for s in used[1:])
        return used, tuple(stack.b_value or 0 for stack in used), choices
    source = next((found for one, found in sets.items() if one.grid.matches(best.grid)), ())
    return (best,), tuple(stack.b_value or 0 for stack in source), choices


def _dixon(
    stacks: Sequence[Stack], cover: dict[Stack, float]
) -> tuple[tuple[Stack, Stack] | str, Choices]:
    """Water and fat of one acquisition, or what is missing."""
    waters, fats = ([s for s in stacks if s.kind is kind] for kind in (Kind.WATER, Kind.FAT))

    def fat_of(water: Stack) -> Stack | None:
        alike = [
            fat
            for fat in fats
            if fat.grid.matches(water.grid, tolerance_mm=0.5)
            and {fat.contrast, water.contrast} != {Contrast.YES, Contrast.NO}
            and not {fat.weighting, water.weighting} >= {Kind.T1, Kind.T2}
        ]
        return min(alike, key=lambda fat: _distance(water, fat), default=None)

    water, choices = choose(
        waters,
        Require(lambda stack: fat_of(stack) is not None, "no fat image goes with it"),
        _covering(cover),
        COMPLETE,
        Prefer(lambda stack: stack.contrast is not Contrast.YES, "it was acquired after contrast"),
        Prefer(lambda stack: stack.weighting is not Kind.T2, "it is T2-weighted"),
        AS_ACQUIRED,
        Prefer(lambda stack: -stack.phase, "it is a later phase"),
        Prefer(
            lambda stack: -(stack.series_number or 0) * (stack.contrast is Contrast.UNKNOWN),
            "it is later, and so likelier to follow contrast",
        ),
        purpose="Fat fraction",
    )
    if water and (fat := fat_of(water)):
        reason = f"Fat fraction: the fat image of {name_of(water)}"
        return (water, fat), (*choices, choice_of(fat, True, reason))
    if waters:
        return "Dixon fat image that goes with its water image", choices
    return "Dixon water image" if fats else "Dixon water and fat series", choices


def _distance(one: Stack, other: Stack) -> tuple[float, ...]:
    """How far apart two stacks lie in the examination."""
    return (
        one.series_uid != other.series_uid,
        abs(one.phase - other.phase),
        abs(interval_s(one, other) or 0),
        abs((one.series_number or 0) - (other.series_number or 0)),
    )


def contrast_pair(
    stacks: Sequence[Stack], cover: dict[Stack, float], wanted_delay_s: float
) -> tuple[tuple[Stack, Stack] | str, Choices]:
    """One T1-weighted sequence before and after contrast, or what is missing."""
    t1 = [
        stack
        for stack in stacks
        if stack.kind is Kind.T1
        or (stack.kind is Kind.WATER and stack.weighting in (Kind.T1, Kind.OTHER))
    ]
    plain = [stack for stack in t1 if stack.contrast is not Contrast.YES and stack.phase == 0]
    plain += [stack for stack in t1 if stack.contrast is Contrast.NO and stack.phase > 0]
    pres = {}
    for post in t1:
        if earlier := [s for s in plain if _precedes(s, post) and not _mismatch(s, post)]:
            pres[post] = min(earlier, key=lambda pre: _pre_rank(pre, post, cover))

    def lateness(post: Stack) -> float:
        delay = delay_s(post) or interval_s(pres[post], post)
        return -abs(delay - wanted_delay_s) if delay else post.phase - 1e6

    best, choices = choose(
        [stack for stack in t1 if stack in pres or stack.contrast is Contrast.YES],
        Require(lambda stack: stack in pres, "no scan before contrast has the same sequence"),
        Prefer(lambda stack: min(cover[stack], cover[pres[stack]]), "it covers less of the tumour"),
        Prefer(lambda stack: stack.contrast is Contrast.YES, "it may not follow contrast"),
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
    if pre is post or post.contrast is Contrast.NO:
        return False
    if post.contrast is Contrast.YES:
        return True
    if pre.series_uid == post.series_uid:
        return pre.phase < post.phase
    return (interval_s(pre, post) or (post.series_number or 0) - (pre.series_number or 0)) > 0


def _pre_rank(pre: Stack, post: Stack, cover: dict[Stack, float]) -> tuple[float, ...]:
    """A scan of the same series shares the receiver's gain. Of unsure ones, the first is safest."""
    sure = pre.contrast is Contrast.NO
    order = (pre.series_number or 0, pre.phase)
    return (
        -cover[pre],
        bool(pre.gaps),
        pre.series_uid != post.series_uid,
        not sure,
        not pre.grid.matches(post.grid),
        *(-part if sure else part for part in order),
    )
