"""A site's trained ensemble as the service applies it, with ONNX Runtime and no PyTorch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pipelines.cno.ensemble.features import NETWORK_FILE, describe
from pipelines.cno.ensemble.model import CLASSES, predict
from pipelines.errors import InputError
from pipelines.learning import Bundle


@dataclass(frozen=True)
class ResponsePrediction:
    """What the ensemble makes of one slice before and after."""

    conclusion: str
    probabilities: dict[str, float]
    improved: float
    """The probability by the two-class model."""


def predict_response(bundle: Bundle, pictures: Iterable[NDArray[Any]]) -> ResponsePrediction:
    """Apply the bundle to the earlier and the later picture."""
    try:
        earlier, later = (describe(one, bundle.files[NETWORK_FILE]) for one in pictures)
        votes = predict(bundle.arrays, [(earlier, later)])
    except KeyError as error:
        raise InputError(f"The model {bundle.card.name} lacks its part {error}") from None
    probabilities = dict(zip(CLASSES, votes.classes[0].tolist(), strict=True))
    conclusion = CLASSES[int(votes.classes[0].argmax())]
    return ResponsePrediction(conclusion, probabilities, float(votes.improved[0]))
