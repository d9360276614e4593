"""The base of every table in the configuration file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """The base of every table of the configuration file."""

    # A misspelt key must stop the start, and a rejected value may be a password.
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False
    )
