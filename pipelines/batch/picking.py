"""Which of a mask's structures a row of the table of cases asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.errors import InputError
from pipelines.regions.labels import DEFAULT_NAMES


@dataclass(frozen=True)
class Structure:
    """A value of a mask file, a segment of a SEG, or a structure of an RTSTRUCT."""

    number: int
    name: str = ""
    meaning: str = ""
    channel: int = 0

    def __str__(self) -> str:
        return f"{self.number} {self.name!r}" if self.name else str(self.number)


@dataclass(frozen=True, kw_only=True)
class StructureQuery:
    """A row's cells under Segment, Label and Label_channel."""

    segment: str = ""
    label: str = ""
    number: int | None = None
    """What `label` says, if that is a whole number."""
    may_be_diagnosis: bool = False
    """Whether the Label column holds a 0 or a word in any row."""
    channel: int | None = None


@dataclass(frozen=True)
class Pick:
    """The structure to measure."""

    index: int
    label_unused: bool = False
    """Whether the row's Label was taken for a diagnosis."""


def pick(
    query: StructureQuery,
    structures: Sequence[Structure],
    *,
    default_number: int | None = None,
    hides_numbers: bool = False,
) -> Pick:
    """Chooses the structure that a row asks for.

    Every cell is honoured or refused, but for a diagnosis where the choice is plain without it.

    `default_number` settles a row that asks for nothing. With `hides_numbers`, the mask's editors
    show only names, so a Label may never have been meant for it.
    """
    offered = [one for one in structures if query.channel in (None, one.channel)]
    if not offered:
        raise InputError(f"the mask has no structure in channel {query.channel}")
    choices = f"choose from {', '.join(map(str, offered[:20]))}"
    labelled = _named(query.label, offered) or _numbered(query.number, offered)
    if query.label and not labelled and not query.may_be_diagnosis:
        raise InputError(f"the mask has no value {query.label}; {choices}")

    if query.segment:
        number = (
            int(query.segment) if query.segment.isdecimal() and len(query.segment) < 10 else None
        )
        if not (named := _named(query.segment, offered) or _numbered(number, offered)):
            raise InputError(f"the mask has no segment named {query.segment!r:.60}; {choices}")
        found = [one for one in named if one in labelled] or named
        if labelled and found[0] not in labelled and not query.may_be_diagnosis:
            raise InputError(f"Segment and Label pick different structures; {choices}")
    elif labelled:
        found, plain = labelled, _plain_choice(offered)
        unsure = (query.may_be_diagnosis or hides_numbers) and not _named(query.label, offered)
        if unsure and plain and plain[0] not in labelled:
            raise InputError(
                f"Label picks {labelled[0]}, but the lesion is {plain[0]}. Name the one to measure "
                "in Segment, or rename the column if it holds a diagnosis"
            )
    else:
        found = _plain_choice(offered)
        if not found and query.label:
            raise InputError(
                f"Label {query.label!r:.60} picks no structure; {choices}, "
                "or rename the column if it holds a diagnosis"
            )
        found = found or _numbered(default_number, offered)
    if len(found) != 1:
        raise InputError(f"the mask has several structures; {choices} in Segment or Label")
    return Pick(structures.index(found[0]), bool(query.label) and found[0] not in labelled)


def _named(name: str, structures: list[Structure]) -> list[Structure]:
    """The very spelling, or else any letter case and spacing."""
    if not name:
        return []
    return [one for one in structures if one.name == name] or [
        one for one in structures if one.name.casefold().split() == name.casefold().split()
    ]


def _numbered(number: int | None, structures: list[Structure]) -> list[Structure]:
    """Those of the first channel that has the number."""
    found = [one for one in structures if one.number == number]
    return [one for one in found if one.channel == min(other.channel for other in found)]


def _plain_choice(structures: list[Structure]) -> list[Structure]:
    """The only structure, or the only one named as a lesion; else none."""
    if len(structures) > 1:
        structures = [s for s in structures if DEFAULT_NAMES.is_lesion(s.name, s.meaning)]
    return structures if len(structures) == 1 else []
