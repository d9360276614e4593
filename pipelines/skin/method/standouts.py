"""The measurements that most set a lesion apart. They describe it, and do not explain its score."""

import numpy as np

from pipelines.skin.lesions import Lesions
from pipelines.skin.method.context import MIN_LESIONS
from pipelines.skin.method.features import known_medians

# The median of SLICE-3D's benign lesions, and half the range of their middle 68%.
TRAITS = (
    ("majorAxisMM", "Diameter", "{:.1f} mm", 3.3, 1.1),
    ("deltaLBnorm", "Contrast", "{:.1f}", 6.8, 2.0),
    ("deltaA", "Redness", "{:z.1f}", 4.6, 2.2),
    ("deltaB", "Yellowness", "{:z.1f}", 1.8, 2.4),
    ("norm_color", "Variegation", "{:.1f}", 2.8, 1.8),
    ("norm_border", "Ragged edge", "{:.1f}", 3.1, 1.6),
    ("symm_2axis", "Asymmetry", "{:.2f}", 0.29, 0.12),
)


def standouts(lesions: Lesions, rows: list[int]) -> dict[int, list[str]]:
    """Two or three for each measured row, each with the patient's usual value in brackets.

    With too few lesions to say what is usual, SLICE-3D's benign ones stand in.
    """
    names, words, formats, usual, spreads = zip(*TRAITS, strict=True)
    values, measured = np.column_stack(list(map(lesions.measure, names))), lesions.is_measured
    usual_values = np.array(usual)
    if measured.sum() >= MIN_LESIONS:
        usual_values = known_medians(values[measured])
    oddness = np.nan_to_num(np.abs(values - usual_values) / spreads, nan=-1)

    def describe(row: int, at: int) -> str:
        own, others = (formats[at].format(v) for v in (values[row, at], usual_values[at]))
        return f"{words[at]} {own} ({others.removesuffix(' mm')})"

    return {
        row: [
            describe(row, at)
            for place, at in enumerate(np.argsort(-oddness[row], kind="stable")[:3])
            if place < 2 or oddness[row, at] >= 1.5
        ]
        for row in rows
        if measured[row]
    }
