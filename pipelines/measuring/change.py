"""How one lesion's size has changed, and whether by more than measuring twice could give."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from pipelines import codes
from pipelines.findings import Evaluation, Measurement
from pipelines.measuring.sized import SizedLesion, whole_millimetres
from pipelines.wording import millilitres, rounded_within

PRIOR_LONG_AXIS = codes.private_code("prior-long-axis", "Long axis in the prior study")
PRIOR_VOLUME = codes.private_code("prior-lesion-volume", "Volume in the prior study")
LONG_AXIS_CHANGE = codes.private_code("long-axis-change", "Change in the long axis")
VOLUME_CHANGE = codes.private_code("lesion-volume-change", "Change in volume")

# What a reader's own line or outline may be off by. Two lengths then differ from 20% and 5 mm.
_LENGTH_SHARE, _LENGTH_MM, _VOLUME_SHARE = 1 / 11, 2.5, 0.15
_MEASURABLE_MM = 10
"""A lesion that stays under this lies in too few slices for its change to be told."""

Range = tuple[float, float]


class Trend(StrEnum):
    """What the sizes show, the gravest first."""

    LARGER = "Larger"
    UNCLEAR = "No measurable change"
    SMALLER = "Smaller"


@dataclass(frozen=True, eq=False)
class Change:
    """One lesion in two studies. Both were outlined, and neither is cut off."""

    now: SizedLesion
    before: SizedLesion

    @property
    def _in_one_plane(self) -> bool:
        """Long axes in different planes are different diameters."""
        return self.now.stack.grid.plane == self.before.stack.grid.plane

    @cached_property
    def trend(self) -> Trend:
        """Larger or smaller only if a size's ranges do not meet, and no size says otherwise."""
        if max(item.measurements[0].value for item in (self.now, self.before)) < _MEASURABLE_MM:
            return Trend.UNCLEAR
        ranges = (_volume_range, _length_range) if self._in_one_plane else (_volume_range,)
        signs = {_sign(of(self.now), of(self.before)) for of in ranges} - {0}
        return Trend.LARGER if signs == {1} else Trend.SMALLER if signs == {-1} else Trend.UNCLEAR

    @property
    def evaluation(self) -> Evaluation:
        value = codes.private_code(f"size-{self.trend.name.lower()}", self.trend.value)
        return Evaluation("change", codes.CHANGE, value)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        """The prior's long axis and volume, each followed by its change."""
        (length, *_, volume), (old_length, *_, old_volume) = (
            item.measurements for item in (self.now, self.before)
        )
        interval = None
        if volume.interval or old_volume.interval:
            (low, high), (old_low, old_high) = _volume_range(self.now), _volume_range(self.before)
            interval = (100 * (low / old_high - 1), 100 * (high / old_low - 1))
        percent = 100 * (volume.value / old_volume.value - 1)
        grown_mm = float(whole_millimetres(length)) - float(whole_millimetres(old_length))
        lengths = (
            _of_prior(old_length, PRIOR_LONG_AXIS),
            Measurement(
                "diameter_change_mm", "Long axis change", grown_mm, LONG_AXIS_CHANGE, length.unit
            ),
        )
        return (
            *(lengths if self._in_one_plane else ()),
            _of_prior(old_volume, PRIOR_VOLUME),
            Measurement(
                "volume_change_percent",
                "Volume change",
                percent,
                VOLUME_CHANGE,
                codes.PERCENT,
                interval=interval,
            ),
        )

    @property
    def text(self) -> str:
        """Such as "long axis 28 to 34 mm; volume 8.1 to 13 mL"."""
        visits = (self.before, self.now)
        volumes = " to ".join(_volume_text(item.measurements[-1]) for item in visits)
        lengths = " to ".join(whole_millimetres(item.measurements[0]) for item in visits)
        sizes = {_length_range: f"long axis {lengths} mm", _volume_range: f"volume {volumes} mL"}
        if not self._in_one_plane:
            del sizes[_length_range]
        is_called = self.trend is not Trend.UNCLEAR
        return "; ".join(
            words + ", within its uncertainty" * (is_called and not _sign(*map(of, visits)))
            for of, words in sizes.items()
        )


def _of_prior(size: Measurement, concept: codes.Code) -> Measurement:
    label = f"Prior {size.label.lower()}"
    return replace(size, key=f"prior_{size.key}", label=label, concept=concept)


def _volume_text(volume: Measurement) -> str:
    if volume.interval:
        return f"about {rounded_within(volume.value, volume.interval)[0]:g}"
    return millilitres(volume.value).removesuffix(" mL")


def _length_range(item: SizedLesion) -> Range:
    length = item.measurements[0]
    return _widened(length, max(_LENGTH_SHARE * length.value, _LENGTH_MM))


def _volume_range(item: SizedLesion) -> Range:
    """A small lesion's volume turns on the voxels at its border: half of one on each face."""
    long_axis, short_axis, across, volume = item.measurements
    depth_mm, *pixel_mm = item.stack.grid.spacing_mm
    share = depth_mm / across.value + max(pixel_mm) * (1 / long_axis.value + 1 / short_axis.value)
    return _widened(volume, min(max(share, _VOLUME_SHARE), 0.9) * volume.value)


def _widened(size: Measurement, least: float) -> Range:
    low, high = size.interval or (size.value, size.value)
    return min(low, size.value - least), max(high, size.value + least)


def _sign(now: Range, before: Range) -> int:
    return (now[0] > before[1]) - (now[1] < before[0])
