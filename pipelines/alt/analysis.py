"""From a T1 series and its outlines or marks to lesions with features, for `run` and training."""

from dataclasses import dataclass
from functools import cached_property

from pipelines.errors import InputError
from pipelines.imaging import Stack, Volume, correct_bias
from pipelines.measuring.sized import SizedLesion, sized_lesions
from pipelines.regions import Lesion, MarkedStack, outline_lesions
from pipelines.texture import extract_features
from pipelines.wording import sentence


@dataclass(frozen=True)
class MeasuredLesion:
    """A lesion with its radiomic features."""

    lesion: Lesion
    features: dict[str, float] | None
    feature_problem: str | None = None
    """Why there are no features, as a sentence."""

    @property
    def why_no_class(self) -> str | None:
        return self.lesion.why_no_class or self.feature_problem


@dataclass(frozen=True, kw_only=True)
class MeasuredT1:
    """A T1 series with its measured lesions."""

    stack: Stack
    volume: Volume
    """As the scanner made it."""
    corrected: Volume
    """After N4."""
    lesions: tuple[MeasuredLesion, ...]
    notes: tuple[str, ...]

    @cached_property
    def sized(self) -> tuple[SizedLesion, ...]:
        return tuple(SizedLesion(one.lesion, self.stack, self.volume) for one in self.lesions)


def measure(inputs: MarkedStack) -> MeasuredT1:
    """Outline the lesions, correct the bias field and extract the features."""
    volume = inputs.stack.load()
    outlined = outline_lesions(inputs.sources, inputs.stack, volume)
    corrected = correct_bias(volume)
    return MeasuredT1(
        stack=inputs.stack,
        volume=volume,
        corrected=corrected,
        lesions=tuple(with_features(lesion, corrected) for lesion in outlined.lesions),
        notes=outlined.notes,
    )


def sizes_only(inputs: MarkedStack) -> list[SizedLesion]:
    """Outline the lesions of a prior, which need no features."""
    return sized_lesions(inputs.sources, inputs.stack, inputs.stack.load())


def with_features(lesion: Lesion, corrected: Volume) -> MeasuredLesion:
    """Extract a lesion's features, or record why it has none."""
    try:
        return MeasuredLesion(lesion, extract_features(corrected, lesion.mask))
    except InputError as error:
        return MeasuredLesion(lesion, None, sentence(str(error)))
