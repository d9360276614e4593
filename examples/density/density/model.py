"""The model: plain arrays, which a `Bundle` stores with a card."""

from dataclasses import dataclass
from typing import Self

from scipy.special import expit

from pipelines.arrays import Floats
from pipelines.learning import Bundle


@dataclass(frozen=True)
class LogisticModel:
    weights: Floats
    intercept: Floats
    limits: Floats
    """The lowest and highest value of each feature that it may be shown."""

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        return cls(*map(bundle.array, ("weights", "intercept", "limits")))

    def probability(self, values: Floats) -> Floats:
        return expit(values @ self.weights + self.intercept[0])

    def why_no_class(self, values: Floats) -> str | None:
        if ((self.limits[0] <= values) & (values <= self.limits[1])).all():
            return None
        return "Its attenuation is unlike that of the lesions the model was trained on."
