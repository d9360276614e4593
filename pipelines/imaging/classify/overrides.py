"""A site's own word on what kind of image a series is, for when the headers mislead."""

import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.study import Contrast, Kind

_CONDITIONS = ("description", "protocol", "manufacturer", "model", "image_type")
_VERDICTS = ("kind", "fat_suppressed", "contrast", "b_value", "adc_unit_mm2_s")


class KindOverride(BaseModel):
    """A site's rule: conditions that must all hold, and what to believe of a series then.

    A condition is a regular expression, sought anywhere in the attribute, in any letter case.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    description: str | None = None
    protocol: str | None = None
    manufacturer: str | None = None
    model: str | None = None
    image_type: str | None = None

    kind: Kind | None = None
    fat_suppressed: bool | None = None
    contrast: Contrast | None = None
    b_value: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    adc_unit_mm2_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """What a rescaled value of 1 stands for, such as 1e-6."""

    @field_validator(*_CONDITIONS)
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @field_validator("kind", "contrast", mode="before")
    @classmethod
    def _any_spelling(cls, value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not any(getattr(self, name) for name in _CONDITIONS):
            raise ValueError(f"give at least one condition: {', '.join(_CONDITIONS)}")
        if not self.verdicts:
            raise ValueError(f"give at least one of {', '.join(_VERDICTS)}")
        return self

    @property
    def verdicts(self) -> dict[str, Any]:
        return self.model_dump(include=set(_VERDICTS), exclude_none=True)

    def matches(self, attributes: AcquisitionAttributes) -> bool:
        pairs = (
            (self.description, attributes.description),
            (self.protocol, attributes.protocol),
            (self.manufacturer, attributes.acquisition.manufacturer),
            (self.model, attributes.acquisition.model),
            (self.image_type, "\\".join(attributes.image_type)),
        )
        return all(re.search(pattern, text, re.IGNORECASE) for pattern, text in pairs if pattern)
