"""The volumes of a patient's or a station's lesions, added up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pipelines.cno.method.response import GAINS, LOSSES, FollowedLesion


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Sums in mL. One that nothing was measured for is None, which is not the same as 0."""

    oedema_ml: float | None
    """Of all marked oedema in this study."""
    prior_oedema_ml: float | None
    oedema_change_ml: float | None
    """This and the prior's sum cover only the lesions that both studies show."""
    signal_gain_ml: float | None
    """Of the unmarked places that became brighter."""
    signal_loss_ml: float | None

    @classmethod
    def of(cls, lesions: Sequence[FollowedLesion], *, compared: bool) -> Self:
        oedema = [one for one in lesions if one.is_oedema]
        now_ml = [one.now.mask.volume_ml for one in oedema if one.before or one.now.mask.volume_ml]
        paired = [
            (one.before.mask.volume_ml, one.now.mask.volume_ml) for one in oedema if one.before
        ]
        unmarked = [one for one in lesions if not one.source]
        gains = (one.now.mask.volume_ml for one in unmarked if one.change in GAINS)
        losses = (
            one.before.mask.volume_ml for one in unmarked if one.before and one.change in LOSSES
        )
        return cls(
            oedema_ml=sum(now_ml) if now_ml else None,
            prior_oedema_ml=sum(before for before, _ in paired) if paired else None,
            oedema_change_ml=sum(now - before for before, now in paired) if paired else None,
            signal_gain_ml=sum(gains, 0.0) if compared else None,
            signal_loss_ml=sum(losses, 0.0) if compared else None,
        )
