"""What a label says: which pipeline it asks for, and whether it names a lesion."""

from __future__ import annotations

import re
from functools import cache

from pydantic import BaseModel, ConfigDict, field_validator

from pipelines.identity import PRODUCT
from pipelines.imaging.scanning import Buffer
from pipelines.registry import pipeline_names

_LONGEST_LABEL = 1024


def _word(pattern: str) -> str:
    """Unlike `\\b`, this ends a word at a digit or an underscore, as in `GTV_1`."""
    return f"(?<![a-z])(?:{pattern})(?![a-z])"


class LesionNames(BaseModel):
    """Regular expressions, sought in any letter case in an outline's label and coded type."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    include: tuple[str, ...] = (
        "gtv|lesion|tumou?r|neoplas|nodule|lipoma|sarcoma|carcinoma|angioma|metasta",
        _word("mass|cyst|alt|wdlp?s|hcc"),
    )
    exclude: tuple[str, ...] = (
        "edema|peri.?tumou?r|minus",
        _word("[cp]tv[a-z]?|ring|margin|normal|background|bed|cavity"),
        _word("(muscle|bone|body|lean|fat).?mass"),
        r"^(body|external|skin|outer contour)$|^(body|brain|liver|lungs?|limb) ?- ?gtv",
    )
    """These win over `include`."""
    unnamed: tuple[str, ...] = (
        r"^(new )?(segment|segmentation|roi|voi|region|label|contour|structure|mask)?[ _#-]*\d*$",
    )
    """Editors' default labels. They count only on an ask, when no outline is named a lesion."""

    @field_validator("include", "exclude", "unnamed")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
        return patterns

    def is_lesion(self, label: str, meaning: str = "") -> bool:
        return _any(self.include, label, meaning) and not _any(self.exclude, label, meaning)

    def is_unnamed(self, label: str, meaning: str = "") -> bool:
        """A default label on a segment whose type says nothing either."""
        return _any(self.unnamed, label) and meaning.lower() in ("", "tissue", "organ", "none")


DEFAULT_NAMES = LesionNames()


def pipelines_named(label: str) -> frozenset[str]:
    """The installed pipelines that a label asks for with `coread <pipeline>`."""
    return frozenset(name.lower() for name in _ask().findall(label[:_LONGEST_LABEL]))


def may_hold_ask(content: Buffer, start: int) -> bool:
    """In a file's bytes, where any letter may stand before and after a value."""
    return re.compile(_ask_words().encode(), re.IGNORECASE).search(content, start) is not None


def without_ask(label: str) -> str:
    return " ".join(_ask().sub(" ", label[:_LONGEST_LABEL]).split()).strip(" ,;:-")


@cache
def _ask() -> re.Pattern[str]:
    return re.compile(_word(_ask_words()), re.IGNORECASE)


def _ask_words() -> str:
    names = "|".join(map(re.escape, sorted(pipeline_names(), key=len, reverse=True)))
    return rf"{PRODUCT}[\s_:-]+({names})"


def _any(patterns: tuple[str, ...], *texts: str) -> bool:
    return any(
        re.search(pattern, text[:_LONGEST_LABEL], re.IGNORECASE)
        for pattern in patterns
        for text in texts
    )
