"""The liver itself as a region: its volume, its attenuation and what that says of steatosis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pipelines import codes
from pipelines.codes import Code, private_code
from pipelines.findings import Colour, Measurement, Origin, Region
from pipelines.identity import derived_uid
from pipelines.imaging import Mask, Stack
from pipelines.liver.analysis import MeasuredCt
from pipelines.liver.anatomy.network import Organ
from pipelines.liver.method.phase import Phase
from pipelines.liver.method.steatosis import steatosis_grade, steatosis_note, why_not_graded
from pipelines.wording import millilitres

LIVER = Code("10200004", "SCT", "Liver")
COLOUR: Colour = (221, 110, 90)

_ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
_SPLEEN = private_code("spleen-hu", "Attenuation of the spleen")
_VOLUME_ERROR = 0.1
"""Assumed: it is wider than any error on the few scans with experts' labels."""


def in_phase(phase: Phase, mean_hu: float) -> Measurement:
    """An attenuation in one of several phases."""
    concept = private_code(f"hu-{phase.name.lower()}", f"Attenuation, {phase}")
    return Measurement(phase.key, phase.capitalize(), mean_hu, concept, codes.HOUNSFIELD_UNIT)


@dataclass(frozen=True)
class WholeLiver:
    """Of a CT whose liver was found."""

    measured: MeasuredCt

    @cached_property
    def mask(self) -> Mask:
        series = self.measured.series
        return series.given[1] if series.given else series.survey.mask_of(Organ.LIVER)

    @cached_property
    def region(self) -> Region:
        series = self.measured.series
        return Region(
            label="Liver",
            tracking_uid=derived_uid(series.stack.series_uid, "liver"),
            finding=LIVER,
            category=_ANATOMICAL_STRUCTURE,
            colour=COLOUR,
            origin=series.given[0].origin if series.given else Origin.AUTOMATIC,
            stack=series.stack,
            mask=self.mask if series.survey.has_sure_border else None,
            measurements=tuple(self._measurements()),
            notes=tuple(self._notes()),
            details={"phase": series.phase.value, "steatosis": self._steatosis[0]},
        )

    @property
    def sentences(self) -> str:
        series, parenchyma = self.measured.phases[0]
        size = "" if series.why_no_volume else f"{self._volume_text} and "
        spleen = "" if series.spleen_hu is None else f" (spleen {round(series.spleen_hu)} HU)"
        phase = "" if series.phase is Phase.UNKNOWN else f" on {series.phase} CT"
        said = f"The liver measures {size}{round(parenchyma.mean_hu)} HU{phase}{spleen}"
        if grade := self._steatosis[0]:
            if series.phase is not Phase.PLAIN:
                plain = next(one for at, one in self.measured.phases if at.phase is Phase.PLAIN)
                said += f" and {round(plain.mean_hu)} HU without contrast"
            said += f", in the range of {grade} steatosis"
        return f"{said}." if size else f"{said}; no volume is given, as {series.why_no_volume}."

    @property
    def _volume_text(self) -> str:
        if self.measured.series.given:
            return millilitres(self.mask.volume_ml)
        return f"about {millilitres(round(self.mask.volume_ml, -2))}"

    def _measurements(self) -> Iterator[Measurement]:
        (series, parenchyma), unit = self.measured.phases[0], codes.HOUNSFIELD_UNIT
        if not series.why_no_volume:
            volume = codes.volume(self.mask)
            ends = (volume.value * (1 - _VOLUME_ERROR), volume.value * (1 + _VOLUME_ERROR))
            yield replace(volume, interval=None if series.given else ends)
        yield Measurement(
            "mean_hu", "Mean", parenchyma.mean_hu, codes.ATTENUATION, unit, codes.MEAN
        )
        if series.spleen_hu is not None:
            yield Measurement("spleen_hu", "Spleen", series.spleen_hu, _SPLEEN, unit)
        if len(self.measured.phases) > 1:
            yield from (in_phase(at.phase, one.mean_hu) for at, one in self.measured.phases)

    def _notes(self) -> Iterator[str]:
        series = self.measured.series
        if note := self._steatosis[1]:
            yield note
        if series.why_no_volume:
            yield f"No volume is given: {series.why_no_volume}."
        if series.given:
            yield "The outline is the one that the study already holds."

    @cached_property
    def _steatosis(self) -> tuple[str | None, str | None]:
        """The grade and the note."""
        for series, parenchyma in self.measured.phases:
            if series.phase is Phase.PLAIN:
                if reason := why_not_graded(_kvp(series.stack), is_even=parenchyma.is_even):
                    return None, reason
                return steatosis_grade(parenchyma.mean_hu), steatosis_note(parenchyma.mean_hu)
        return None, None


def _kvp(stack: Stack) -> float | None:
    """An enhanced CT object states it in its shared functional groups (PS3.3 C.8.15.3.9)."""
    header = stack.frames[0].instance.header()
    for group in header.get("SharedFunctionalGroupsSequence") or ():
        header = (group.get("CTXRayDetailsSequence") or [header])[0]
    try:
        return float(header.get("KVP"))
    except (TypeError, ValueError):
        return None
