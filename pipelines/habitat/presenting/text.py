"""The summary, the text for a report, and the notes."""

from collections.abc import Iterator, Sequence

from pipelines.habitat.analysis import Division, Tumour
from pipelines.habitat.channels import MapKind, named
from pipelines.habitat.following.change import Change
from pipelines.habitat.following.response import Followed
from pipelines.habitat.habitats import FAT, HABITATS, NOVEL
from pipelines.habitat.method.contrast import UNKNOWN_GAIN, contrast_notes
from pipelines.imaging import Contrast
from pipelines.measuring import SizedLesion

_WORTH_A_WORD = 0.01
_NOTABLE = 0.05
_MUCH_NOVEL = 0.25
_WIDE_DOUBT = 0.12
"""An uncalled change that may be this large must not read as no change."""


def summary(followed: Sequence[Followed], prior_date: str, without_prior: str) -> str:
    """What a radiologist reads first. It speaks for the largest tumour."""
    first = followed[0]
    now, change = first.now, first.change
    if now.lesion.growth_problem:
        return f"The tumour could not be outlined, so it has no habitats. {now.withheld}"
    size = f"{_subject(followed)} measures {now.lesion.volume_text}"
    if now.withheld:
        return f"{size}. Habitats are withheld. {now.withheld}"
    lacking = [f"The {kind} map is left out. {why}" for kind, why in now.examined.left_out.items()]
    if change and first.before:
        earlier = f"{size}, from {first.before.lesion.volume_text} on {prior_date}."
        shifts = _shifts(change)
        return " ".join([earlier, f"{shifts[0].upper()}{shifts[1:]}.", *lacking])
    withheld = f"The change since {prior_date} is withheld: {first.why_no_change}."
    ending = withheld if first.why_no_change else without_prior
    return " ".join(
        [f"{size}: {_shares(now.division)}{_gain_doubt(first)}.", *lacking, ending]
    ).strip()


def report_text(followed: Sequence[Followed], sized: SizedLesion, prior_date: str) -> str:
    """The largest tumour's size, its habitats and their change, a sentence each."""
    first = followed[0]
    now, size = first.now, sized.sentence(_subject(followed))
    if now.withheld:
        return f"{size} Its habitats could not be mapped."
    lacking = now.examined.left_out
    basis = f" (no usable {named(lacking)} map)" if lacking else ""
    text = f"{size} By volume it is {_shares(now.division)}{basis}{_gain_doubt(first)}."
    if first.change and first.before:
        shifts, earlier = _shifts(first.change), first.before.lesion.volume_text
        return f"{text} Since {prior_date}, when it measured {earlier}, {shifts}."
    if first.why_no_change:
        return f"{text} Its habitats cannot be compared with those of {prior_date}."
    return text


def _gain_doubt(one: Followed) -> str:
    """A clause, unless the change's cautions say it."""
    gain, said = one.now.examined.gain, one.change and UNKNOWN_GAIN in one.change.cautions
    return f"; {UNKNOWN_GAIN}" if gain and not gain.is_measured and not said else ""


def _subject(followed: Sequence[Followed]) -> str:
    return "The tumour" if len(followed) == 1 else f"The largest of {len(followed)} tumours"


def _shares(division: Division) -> str:
    ranked = sorted(division.habitats.items(), key=lambda pair: -pair[1].share)
    causes = {"no diffusion signal": division.no_signal, "bright before contrast": division.bright}
    why = " or ".join(cause for cause, share in causes.items() if share >= _NOTABLE)
    why += ", perhaps fat" * bool(why and MapKind.FAT not in division.maps)
    return ", ".join(
        f"{part.share:.0%} {habitat.short}" + f" ({why})" * bool(why and habitat is HABITATS[NOVEL])
        for habitat, part in ranked
        if part.share >= _WORTH_A_WORD
    )


def _shifts(change: Change) -> str:
    """Clauses that make one sentence."""
    called = ", ".join(
        f"{habitat.short} {change.before.habitats[habitat].share:.0%} to {part.share:.0%}"
        for habitat, part in change.now.habitats.items()
        if change.is_beyond_doubt(habitat)
    )
    open_ones = ", ".join(
        f"{habitat.short} ({100 * low:+.0f} to {100 * high:+.0f} points)"
        for habitat, (low, high) in change.ranges.items()
        if not change.is_beyond_doubt(habitat) and max(-low, high) > _WIDE_DOUBT
    )
    clauses = [f"shares changed: {called}"] if called else []
    clauses += [f"the change is uncertain for {open_ones}"] if open_ones else []
    clauses = clauses or ["no share changed beyond doubt"]
    if len(change.now.maps) < len(MapKind):
        clauses[0] = f"on {named(change.now.maps)} alone, {clauses[0]}"
    if change.cautions:
        clauses.append(f"compare with caution, since {' and '.join(change.cautions)}")
    return "; ".join(clauses)


def notes(one: Followed, *, is_first: bool) -> Iterator[str]:
    """One tumour's notes. The summary has said the most important for the first."""
    now, change = one.now, one.change
    yield from (note for note in now.lesion.warnings if note != now.withheld)
    if now.lesion.growth_problem:
        yield from (now.lesion.growth_problem,) * (not is_first)
        return
    if now.withheld and not is_first:
        yield f"Habitats are withheld. {now.withheld}"
    elif not is_first:
        yield from (
            f"The {kind} map is left out. {why}" for kind, why in now.examined.left_out.items()
        )
        if one.why_no_change:
            yield f"The change is withheld: {one.why_no_change}."
    if change and (cautions := (*change.cautions, *change.lesser_cautions)):
        yield f"Compare with caution: {'; '.join(cautions)}."
    if change and one.before:
        for kind in sorted(now.examined.maps - change.now.maps):
            why = one.before.examined.left_out[kind].replace("The study has", "It has")
            yield f"The prior has no {kind} map. {why}"
    yield from _scan_notes(now)
    yield from _tissue_notes(now.division)


def _scan_notes(tumour: Tumour) -> Iterator[str]:
    examined = tumour.examined
    stacks, motions = examined.aligned.scans.series.measured, examined.aligned.motions
    if examined.gain:
        yield from contrast_notes(stacks.t1[1], examined.gain)
    if MapKind.FAT in examined.maps and stacks.dixon[0].contrast is Contrast.YES:
        yield "The Dixon series follows contrast, which lowers the fat fraction."
    if moved := [f"{one.name} by {one.found.shift_mm:.0f} mm" for one in motions if one.corrects]:
        yield f"Motion between series was corrected: {', '.join(moved)}."
    if doubtful := [one.name for one in motions if one.unconfirmed and not one.failed]:
        yield f"Alignment could not be confirmed ({', '.join(doubtful)}); check it on the maps."


def _tissue_notes(division: Division) -> Iterator[str]:
    if not division.habitats:
        return
    or_fat = "" if MapKind.FAT in division.maps else " or fat"
    if division.no_signal >= _WORTH_A_WORD:
        yield (
            f"{division.no_signal:.0%} of the tumour has too little diffusion signal for an ADC, "
            f"as in old blood, calcium or dense collagen{or_fat}. It counts as novel."
        )
    if division.bright >= _WORTH_A_WORD:
        yield (
            f"{division.bright:.0%} of the tumour is bright before contrast, as in blood or in "
            f"protein-rich fluid{or_fat}. It counts as novel."
        )
    if division.enhancing_at_high_adc >= _NOTABLE:
        yield (
            f"{division.enhancing_at_high_adc:.0%} of the tumour enhances and has a high ADC, "
            "as in myxoid tumour or granulation tissue. It counts as enhancing."
        )
    novel, fat = division.habitats[HABITATS[NOVEL]], division.habitats.get(HABITATS[FAT])
    if novel.share - division.no_signal - division.bright > _MUCH_NOVEL:
        yield "Much of the tumour is unlike any habitat: check the maps for artefact or motion."
    if fat and fat.share >= _WORTH_A_WORD:
        yield "ADC and enhancement in fat are mostly noise; its wedge has a fixed radius."
