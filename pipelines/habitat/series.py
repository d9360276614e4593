"""Chooses the diffusion, Dixon and pre- and post-contrast stacks, from headers alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipelines.contract import Need, Waiting
from pipelines.habitat.channels import FEWEST_MAPS, Channels, MapKind
from pipelines.habitat.phases import (
    contrast_pair,
    delay_s,
    interval_s,
    rivals_of,
    sequence_difference,
)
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
from pipelines.losses import with_causes
from pipelines.regions import LesionSources

_NARROWEST_B_RANGE = 200
_HIGHEST_USUAL_B = 1500
"""Above it the signal is no longer one exponential, and nears the noise."""

Choices = tuple[Choice, ...]


@dataclass(frozen=True, kw_only=True)
class HabitatSeries:
    """The stacks from which one study's maps are made."""

    reference: Stack
    """The habitats lie on it: the series that the tumour was outlined on, or else a T1 scan."""
    measured: Channels[Stack]
    b_values: tuple[float, ...] = ()
    """Empty for a scanner's map whose source images are absent."""
    rivals: tuple[Stack, ...] = ()
    """Other scans that the images may show to be the one before contrast."""
    missing: Mapping[MapKind, str] = field(default_factory=dict)
    """For a map that has no series, a sentence that says so."""

    @property
    def instances(self) -> tuple[Instance, ...]:
        stacks = (self.reference, *self.measured, *self.rivals)
        return tuple(dict.fromkeys(one for stack in stacks for one in stack.instances))

    @property
    def delay_s(self) -> float | None:
        """The time from the injection to the post-contrast scan."""
        return delay_s(self.measured.t1[1]) if self.measured.t1 else None

    @property
    def is_fitted(self) -> bool:
        return any(stack.kind is Kind.DWI for stack in self.measured.diffusion)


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
    """Choose a stack for each map, or say which are missing if two are.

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
    no_adc = None if diffusion else "diffusion series with two b-values, or an ADC map"
    found = zip(MapKind, (no_adc, dixon, pair), strict=True)
    missing = {kind: what for kind, what in found if isinstance(what, str)}
    elsewhere = next((f" that can be used ({why})" for why in why_not.values() if why), "")
    if len(MapKind) - len(missing) < FEWEST_MAPS:
        return Waiting(
            Need.SERIES,
            f"The study has no {'; no '.join(missing.values())}{elsewhere}",
            "Send at least two of these, each covering the tumour: diffusion; Dixon water and fat; "
            "one T1-weighted sequence before and after contrast.",
            choices,
        )
    measured = Channels(diffusion, *(() if isinstance(one, str) else one for one in (dixon, pair)))
    usual = measured.t1[1] if measured.t1 else measured.dixon[0]
    drawn_on = [stack for stack in stacks if sources and sources.drawn_on(stack)]
    reference, reference_choices = choose(
        drawn_on or [usual],
        _covering(cover),
        COMPLETE,
        Prefer(lambda stack: stack is usual, f"it is not {name_of(usual)}"),
        Prefer(lambda stack: -(stack.b_value or 0), "it has a higher b-value"),
        THINNEST,
        purpose="Habitat grid",
    )
    series = HabitatSeries(
        reference=reference or usual,
        measured=measured,
        b_values=b_values,
        rivals=() if isinstance(pair, str) else rivals_of(*pair, cover),
        missing={
            kind: with_causes(f"The study has no {what}{elsewhere}.", study)
            for kind, what in missing.items()
        },
    )
    return series, (*choices, *reference_choices)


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
