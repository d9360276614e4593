"""What drove a prediction, in a radiologist's words.

Each aspect's features are set to those of the median training lesion, and the change in the
probability is that aspect's effect. It describes the model, not the biology.
"""

import re
from functools import cache

import numpy as np

from pipelines.alt.model import RadiomicModel
from pipelines.arrays import Flags, Floats

SIZE = "its size"

# The first match wins. Energy and the unnormalised non-uniformities grow with the voxel count.
_ASPECTS = {
    "its shape": r"shape_(Elongation|Flatness|Sphericity)",
    SIZE: r"_shape_|firstorder_(Total)?Energy|NonUniformity$",
    "its brightness": r"(original|LLL)_firstorder_(\d0Percentile|Median|Mean$|M..imum|Root)",
    "how uneven its signal is": r"original_|wavelet-LLL",
    "bands and patches a few millimetres wide, such as thick septa": r"log-sigma",
    "its fine grain, such as thin septa or stranding": r"",
}
_SMALLEST_EFFECT = 0.02
_MAX_NAMED = 3


def effects(model: RadiomicModel, harmonised: Floats) -> dict[str, float]:
    """How far each aspect moves the probability, the largest first."""
    members = _members(model.names)
    rows = np.vstack([harmonised, np.where(members, model.deciles[4], harmonised)])
    probability, *without = model.draws(rows).mean(axis=1).tolist()
    changes = {aspect: probability - other for aspect, other in zip(_ASPECTS, without, strict=True)}
    return dict(sorted(changes.items(), key=lambda item: -abs(item[1])))


def explain(model: RadiomicModel, harmonised: Floats, changes: dict[str, float]) -> str:
    """Puts the largest effects on a prediction into two sentences."""
    typical = model.draws(model.deciles[4:5]).mean()
    opening = f"A typical training lesion gets {typical:.0%}"
    named = [item for item in changes.items() if abs(item[1]) >= _SMALLEST_EFFECT][:_MAX_NAMED]
    if not named:
        return f"{opening}, and no one aspect sets this lesion apart."
    parts = (
        f"{'raised' if change > 0 else 'lowered'} {100 * abs(change):.0f} points by {aspect}"
        + (f" ({_size(model, harmonised)})" if aspect == SIZE else "")
        for aspect, change in named
    )
    return f"{opening}. This one's probability is {'; '.join(parts)}."


def _size(model: RadiomicModel, harmonised: Floats) -> str:
    column = model.names.index("original_shape_VoxelVolume")
    tenths = int((harmonised[column] > model.deciles[:, column]).sum())
    if tenths >= 5:
        return f"larger than {tenths} in 10 training lesions"
    return f"smaller than {9 - tenths} in 10 training lesions"


@cache
def _members(names: tuple[str, ...]) -> Flags:
    """(aspects, features)."""
    matches = [list(map(bool, map(re.compile(text).search, names))) for text in _ASPECTS.values()]
    return np.asarray(np.argmax(matches, axis=0) == np.arange(len(_ASPECTS))[:, None])
