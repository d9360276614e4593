"""One CT series with its organs and its phase."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pipelines.imaging import Contrast, Mask, Stack, Volume, meets_gap
from pipelines.imaging.selection import name_of
from pipelines.liver.anatomy.network import Organ
from pipelines.liver.anatomy.survey import Survey
from pipelines.liver.method.organs import organ_named
from pipelines.liver.method.parenchyma import Parenchyma, aorta_hu, spleen_hu
from pipelines.liver.method.phase import Phase, phase_of
from pipelines.liver.selection import LiverInputs
from pipelines.regions.annotation import Outline
from pipelines.regions.outlining import outline_masks


@dataclass(frozen=True, eq=False)
class SurveyedSeries:
    """It holds no full-size pixels, so a study's phases fit in memory together."""

    stack: Stack
    survey: Survey
    given: tuple[Outline, Mask] | None
    """The study's own outline of the liver."""

    @classmethod
    def of(cls, stack: Stack, volume: Volume, inputs: LiverInputs) -> SurveyedSeries:
        drawn = {
            Organ[organ_named(outline.label, outline.meaning).upper()]: (outline, mask)
            for outline, mask in outline_masks(inputs.organs_on(stack), stack)
            if not mask.is_empty
        }
        survey = Survey.of(volume, {organ: mask for organ, (_, mask) in drawn.items()})
        return cls(stack, survey, drawn.get(Organ.LIVER))

    @cached_property
    def parenchyma(self) -> Parenchyma | None:
        """None unless the liver was found."""
        return None if self.survey.why_no_liver else Parenchyma.of(self.survey)

    @cached_property
    def spleen_hu(self) -> float | None:
        return spleen_hu(self.survey) if self.parenchyma else None

    @cached_property
    def aorta_hu(self) -> float | None:
        return aorta_hu(self.survey) if self.parenchyma else None

    @cached_property
    def phase(self) -> Phase:
        liver_hu = self.parenchyma.mean_hu if self.parenchyma else None
        return phase_of(self.stack, self.aorta_hu, liver_hu, self.spleen_hu)

    @cached_property
    def why_no_volume(self) -> str | None:
        """As the end of a sentence."""
        if not self.survey.has_sure_border:
            return "its border could not be outlined with confidence"
        if meets_gap(Mask.of(self.survey.liver, self.survey.grid), self.stack):
            return "slices through it are missing"
        return "it is cut off by the edge of the series" if self.survey.is_cut_off else None

    @property
    def phase_note(self) -> str | None:
        """Where the image overrules the headers."""
        stated = {Contrast.YES: "with", Contrast.NO: "without"}.get(self.stack.contrast)
        if not stated or (self.phase is Phase.PLAIN) == (stated == "without"):
            return None
        return (
            f"The headers of {name_of(self.stack)} say {stated} contrast, but the aorta measures "
            f"{self.aorta_hu:.0f} HU, so it is taken as {self.phase}."
        )
