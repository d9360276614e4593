"""Series descriptions, which technologists type with any separator and letter case."""

import re

from pipelines.imaging.classify.acquisition import AcquisitionAttributes

_SEPARATORS = re.compile(r"[\s_\-.,:;()\[\]<>^]+")


def wording(attributes: AcquisitionAttributes) -> str:
    """The description in lower case, with spaces for separators."""
    return _SEPARATORS.sub(" ", attributes.description or attributes.protocol).lower().strip()


def words(pattern: str) -> re.Pattern[str]:
    """A pattern that matches in `wording`, but not inside a longer word. Digits may touch it."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")
