"""Bounded types for what people and scripts send."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, model_validator

LARGEST_ID = 2**31 - 1

RowId = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Words = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=256, pattern=r"^[^\x00-\x1f]*$")
]
Name = Annotated[Words, Field(min_length=1)]


class Fields(BaseModel):
    """The base of every form and query; a blank value counts as not given."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """A form sends its empty boxes too."""
        return {k: v for k, v in given.items() if v != ""} if isinstance(given, dict) else given


class Named(Fields):
    """A user, token or destination, by name."""

    name: Name


class Paging(Fields):
    """Which page of a list is wanted."""

    before: RowId = Field(LARGEST_ID, description="The last id of the page before; newest first.")
    limit: int = Field(50, ge=1, le=500)
