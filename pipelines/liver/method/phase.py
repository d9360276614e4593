"""Names a CT's contrast phase from the attenuation of its aorta, and from its headers."""

from enum import StrEnum

from pipelines.imaging.classify.words import words
from pipelines.imaging.study import Contrast, Stack

DENSEST_PLAIN_LIVER_HU = 80

_SURELY_PLAIN_HU = 62
_SURELY_ENHANCED_HU = 85
_LEAST_PORTAL_HU = 125
_LEAST_ARTERIAL_HU = 180
_ARTERIAL_ABOVE_LIVER_HU = 120
_VENOUS_ABOVE_ORGANS_HU = 85
_FATTY_PORTAL_HU = 85
_LATEST_PORTAL_S = 120
_PORTAL = words("portale?|pvp?|venous|ven[oö]e?s")
_ARTERIAL = words("arteri[ae]ll?e?|art|cta|angio[a-z]*")
_DELAYED = words(r"delay(ed)?|equilibrium|excretory|sp[aä]e?t[a-z]*|tardi[a-z]*|\d+ ?min[a-z]*")


class Phase(StrEnum):
    """As it reads before "CT", in the order of how well each shows the liver."""

    PORTAL = "portal venous"
    ENHANCED = "contrast-enhanced"
    """In a phase that cannot be named."""
    DELAYED = "delayed"
    PLAIN = "non-enhanced"
    ARTERIAL = "arterial"
    UNKNOWN = "unknown phase"

    @property
    def is_venous(self) -> bool:
        """Whether the liver may be taken as enhanced, so that a lesion is darker."""
        return self in (Phase.PORTAL, Phase.DELAYED, Phase.ENHANCED)

    @property
    def key(self) -> str:
        """That of an attenuation in this phase."""
        return f"{self.replace(' ', '_').replace('-', '_')}_hu"


def phase_of(
    stack: Stack, aorta_hu: float | None, liver_hu: float | None, spleen_hu: float | None
) -> Phase:
    """The image decides where it is clear, and the headers where it is not."""
    return phase_by_image(aorta_hu, liver_hu, spleen_hu, _stated(stack))


def phase_by_image(
    aorta_hu: float | None,
    liver_hu: float | None,
    spleen_hu: float | None,
    stated: Phase = Phase.UNKNOWN,
) -> Phase:
    """Portal and delayed phases differ too little in the aorta, so the headers part them."""
    if aorta_hu is not None and aorta_hu <= _SURELY_PLAIN_HU:
        return Phase.PLAIN
    if aorta_hu is None or liver_hu is None or aorta_hu < _SURELY_ENHANCED_HU:
        return stated
    is_venous = aorta_hu - max(liver_hu, spleen_hu or liver_hu) < _VENOUS_ABOVE_ORGANS_HU
    if is_venous and stated in (Phase.PORTAL, Phase.DELAYED):
        return stated
    if aorta_hu >= _LEAST_ARTERIAL_HU and aorta_hu - liver_hu >= _ARTERIAL_ABOVE_LIVER_HU:
        # A fatty liver lags behind the aorta in every phase, but the spleen does not.
        may_be_fatty = is_venous and liver_hu < _FATTY_PORTAL_HU and stated is not Phase.ARTERIAL
        return Phase.ENHANCED if may_be_fatty else Phase.ARTERIAL
    if stated is Phase.ARTERIAL:
        return Phase.ENHANCED if is_venous else stated
    return Phase.PORTAL if is_venous and aorta_hu >= _LEAST_PORTAL_HU else Phase.ENHANCED


def _stated(stack: Stack) -> Phase:
    if stack.contrast is not Contrast.YES:
        return Phase.PLAIN if stack.contrast is Contrast.NO else Phase.UNKNOWN
    text = stack.description.lower().replace("_", " ")
    patterns = {Phase.ARTERIAL: _ARTERIAL, Phase.PORTAL: _PORTAL, Phase.DELAYED: _DELAYED}
    named = [phase for phase, pattern in patterns.items() if pattern.search(text)]
    if len(named) == 1 and stack.phases == 1:
        return named[0]
    acquired, started = stack.acquisition.acquired, stack.acquisition.contrast_started
    is_late = acquired and started and (acquired - started).total_seconds() > _LATEST_PORTAL_S
    return Phase.DELAYED if is_late else Phase.ENHANCED
