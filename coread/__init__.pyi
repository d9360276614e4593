__all__ = [
    "Evaluation",
    "InputError",
    "Result",
    "__version__",
    "analyze",
    "evaluate",
    "features",
    "score",
    "train",
]

from ._analysis import analyze
from ._radiomics import features
from ._result import Result
from ._shared import InputError, __version__
from ._training import Evaluation, evaluate, score, train
