"""Series descriptions, which technologists type with any separator and letter case."""

import re

from pipelines.imaging.classify.acquisition import AcquisitionAttributes

_SEPARATORS = re.compile(r"[\s_\-.,:;()\[\]<>^]+")


def wording(traits: AcquisitionAttributes) -> str:
    """The description in lower case, with spaces for separators."""
    return _SEPARATORS.sub(" ", traits.description or traits.protocol).lower().strip()


def words(pattern: str) -> re.Pattern[str]:
    """Matches in `wording`, but not inside a longer word. Digits may touch it."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")
