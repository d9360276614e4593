"""The `[routing]` and `[[rules]]` tables."""

from typing import Annotated

from pydantic import (
    BeforeValidator,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)

from node.config.section import Section
from pipelines.contract import Need

Patterns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
"""One or several wildcard patterns, matched in any letter case. Empty matches everything."""


class Rule(Section):
    """Sends the studies that match all of its fields to a pipeline."""

    pipeline: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
    modality: Patterns = ()
    body_part: Patterns = ()
    description: Patterns = ()
    """Of the study or of any series."""
    sender: Patterns = ()
    """The calling AE title."""
    ask: bool = True
    """False gives measurements only, and silence where there is no outline."""
    urgent: bool = False


class RoutingSettings(Section):
    """How long a study settles, and how long its jobs wait for missing input."""

    settle_s: NonNegativeFloat = 10
    default_rules: bool = True
    """Whether a study that merely arrives with a lesion outline is measured."""
    wait_for_mark_s: NonNegativeFloat = 24 * 3600
    say_unmarked_after_s: NonNegativeFloat = 60
    """When a person who asked is told how to mark the study. The wait goes on."""
    wait_for_series_s: NonNegativeFloat = 1800
    wait_for_images_s: NonNegativeFloat = 600
    wait_for_prior_s: NonNegativeFloat = 1800
    first_poll_s: PositiveFloat = 2
    longest_poll_s: PositiveFloat = 120
    priors_tried: PositiveInt = 5
    """How many earlier studies are fetched, at most, to find a comparable one."""

    def wait_s(self, need: Need) -> float:
        return {
            Need.MARK: self.wait_for_mark_s,
            Need.SERIES: self.wait_for_series_s,
            Need.IMAGES: self.wait_for_images_s,
            Need.PRIOR: self.wait_for_prior_s,
        }[need]
