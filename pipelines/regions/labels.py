"""What a label says: which pipeline it asks for, and whether it names a lesion."""

import re
from collections.abc import Iterable
from functools import cache

from pydantic import BaseModel, ConfigDict, field_validator

from pipelines.dicom.parser import Buffer
from pipelines.identity import PRODUCT, pipeline_entry_points

_LONGEST_LABEL = 1024


def _word(pattern: str) -> str:
    """Unlike `\\b`, this ends a word at a digit or an underscore, as in `GTV_1`."""
    return f"(?<![a-z])(?:{pattern})(?![a-z])"


_QUALIFIERS = (
    r"\d*|[a-z]\d?|left|right|[lr]t|pre|post|new|old|primary|nodal|node|boost|final|auto|manual"
    "|mri?|ct|cbct|pet|t[12]w?|dwi|adc|stir|flair|4d|3d"
)
"""What may stand before a hyphen and a lesion's name without being a structure to subtract from."""
_DERIVED = (
    # Margins: GTV+5mm, Tumour + 1 cm, GTV_5mm, GTV-3mm, GTV_exp. `Lesion 12 mm` only gives a size.
    r"(gtv[\w ]*|lesion|tumou?r|mass|nodule) ?(\+|plus)[ _]?\.?\d|\+ ?[\d.,]+ ?[cm]m",
    r"gtv.*\d ?[cm]m(?![a-z])|\d ?[cm]m[ _-]?gtv",
    r"(gtv[a-z]?|lesion|tumou?r)[\d _+-]*"
    r"(exp(and|ans|(?![a-z]))|dilat|erod|shr[iu]nk|marg(?!inal))",
    # Rings, and the planner's helpers, which AAPM TG-263 begins with z or an underscore.
    r"(?:(?<![a-z])|gtv[a-z]?|tumou?r)(ring|rim|shell|rind|halo|opti?|avoid)(gtv|(?![a-z]|.?enhanc))",
    "^(z+[ _]?|_)gtv|^(avoidance|control|dose_region|irrad_volume|treated_volume)$",
    # Subtractions: Kidney_R-GTV, Lung_sub_GTV, Liver without tumour, non-tumour.
    rf"^(?!({_QUALIFIERS}) ?[-\u2013\u2212])((?!gtv|lesion|tumou?r|mass).)*[-\u2013\u2212][ _]?gtv",
    r"(?<![a-z])(sub|excl?|excluding|without|w/?o|less|not?|non)[ _.-]*(gtv|lesion|tumou?r)",
    "(?<=[a-z])subgtv",
)


class LesionNames(BaseModel):
    """The regular expressions that tell a lesion by its label or coded type, in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    include: tuple[str, ...] = (
        "gtv|lesion|tumou?r|neoplas|nodule|lipoma|sarcoma|carcinoma|angioma|metasta",
        _word("mass|cyst|alt|wdlp?s|hcc"),
    )
    exclude: tuple[str, ...] = (
        "edema|peri.?(tumou?r|lesion)|minus",
        _word("[cip]tv[a-z]?|prv|margin|normal|background|bed|cavity"),
        _word("(muscle|bone|body|lean|fat).?mass"),
        "^(body|external|skin|outer contour)$",
        *_DERIVED,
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
        return self.mentions_lesion(label, meaning) and not _any(self.exclude, label, meaning)

    def mentions_lesion(self, label: str, meaning: str = "") -> bool:
        """True of a lesion's margin or oedema too."""
        return _any(self.include, label, meaning)

    def is_unnamed(self, label: str, meaning: str = "") -> bool:
        """A default label on a segment whose type says nothing either."""
        return _any(self.unnamed, label) and meaning.lower() in ("", "tissue", "organ", "none")


DEFAULT_NAMES = LesionNames()


def pipelines_named(label: str) -> frozenset[str]:
    """The installed pipelines that a label asks for with `coread <pipeline>`."""
    return frozenset(name.lower() for name in _ask().findall(label[:_LONGEST_LABEL]))


def is_subtraction(label: str, others: Iterable[str]) -> bool:
    """Tells whether a label reads like `Liver-Tumour`, where one of the others is `Tumour`."""
    whole, hyphen, part = label[:_LONGEST_LABEL].casefold().rpartition("-")
    is_structure = hyphen and not re.fullmatch(_QUALIFIERS, whole.strip())
    return bool(is_structure) and part.strip() in map(str.casefold, others)


def is_named_after(label: str, other: str) -> bool:
    """Tells whether a label extends another, as `GTV_05` and `big GTV` do `GTV`."""
    return 0 < len(other) < len(label) and other.casefold() in label.casefold()


def may_hold_ask(content: Buffer, start: int) -> bool:
    """Tells whether a file's bytes hold `coread <pipeline>`, even between other letters."""
    return re.compile(_ask_words().encode(), re.IGNORECASE).search(content, start) is not None


def without_ask(label: str) -> str:
    """Returns a label with any `coread <pipeline>` taken out."""
    return " ".join(_ask().sub(" ", label[:_LONGEST_LABEL]).split()).strip(" ,;:-")


@cache
def _ask() -> re.Pattern[str]:
    return re.compile(_word(_ask_words()), re.IGNORECASE)


def _ask_words() -> str:
    names = "|".join(map(re.escape, sorted(pipeline_entry_points().names, key=len)[::-1]))
    return rf"{PRODUCT}[\s_:-]+({names})"


def _any(patterns: tuple[str, ...], *texts: str) -> bool:
    return any(
        re.search(pattern, text[:_LONGEST_LABEL], re.IGNORECASE)
        for pattern in patterns
        for text in texts
    )
