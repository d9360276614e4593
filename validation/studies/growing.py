"""Growing an outline from a mark.

Dice is against the published outline. Each mark was computed from that outline on its largest
slice, so it is better placed than a reader's. A careless line is one slice off, with each end
astray by 5% of its length (SD). The method and its constants were chosen on 12 of the sarcomas, and
every third was held out. No real lipoma or CT lesion was measured.
"""

from collections.abc import Iterator

import numpy as np

from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_study
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.regions.growing.grow import grow
from pipelines.regions.lesions import all_outlines
from pipelines.regions.marks import Mark, Shape, caliper_across
from pipelines.regions.outlining import outline_masks
from testbed import DATA
from testbed.lesions import KINDS, careless, dice, mark_on, painted_lesion
from testbed.sarcomas import Case, read_sarcomas
from validation.figures import SARCOMAS, THIGH, DataSet, Figure, Used, median, single

PAINTED = DataSet("Painted lesions of six kinds, on MR and CT", is_phantom=True)
PHANTOM_SEEDS = range(200, 205)


def run() -> Iterator[Figure]:
    cases = [*read_sarcomas()]
    truths = [truth for _, truth in cases]
    lines = [caliper_across(truth) for truth in truths]
    scores, flags, errors = _grown(cases, lines)
    held_out = np.arange(len(cases)) % 3 == 2
    yield _dice("from a line", scores[held_out], flags[held_out], Used.NO)
    yield _dice("from a line", scores[~held_out], flags[~held_out], Used.YES)
    what = f"Median error in volume from a line (largest {errors.max():.0%})"
    yield Figure(what, median(errors), SARCOMAS, len(cases), Used.PARTLY, ".0%")
    spheres = median([*map(_sphere_dice, lines, truths)])
    what = "Median Dice of a plain sphere on the line, for comparison"
    yield Figure(what, spheres, SARCOMAS, len(cases), Used.NO)

    random = np.random.default_rng(0)
    marks = {
        "a careless line": [careless(caliper_across(one), one.grid, random) for one in truths],
        "crossed lines": [mark_on(truth, Shape.CROSS) for truth in truths],
        "an ellipse": [mark_on(truth, Shape.ELLIPSE) for truth in truths],
        "a polygon": [mark_on(truth, Shape.POLYGON) for truth in truths],
        "a point": [mark_on(truth, Shape.POINT) for truth in truths],
    }
    for name, drawn in marks.items():
        yield _dice(f"from {name}", *_grown(cases, drawn)[:2], Used.PARTLY)

    study = read_study([DATA / "sarcoma-thigh"])
    mass = [outline for outline in all_outlines(study) if outline.label == "GTV_Mass"]
    for stack in study.stacks:
        _, truth = next(outline_masks(mass, stack))
        score = dice(grow(caliper_across(truth), stack.load()).mask, truth)
        yield Figure(
            f"Dice from a line on {stack.label.capitalize()}", single(score), THIGH, 1, Used.YES
        )

    painted = [painted_lesion(kind, seed) for kind in KINDS for seed in PHANTOM_SEEDS]
    scores, flags, _ = _grown(painted, [caliper_across(truth) for _, truth in painted])
    yield _dice("of a lesion grown from a line", scores, flags, Used.NO, PAINTED)


def _grown(cases: list[Case], marks: list[Mark]) -> np.ndarray:
    """Three rows: the Dice scores, whether each was flagged, and the errors in volume."""
    outcomes = []
    for mark, (volume, truth) in zip(marks, cases, strict=True):
        growth = grow(mark, volume)
        error = abs(growth.mask.volume_ml / truth.volume_ml - 1)
        outcomes.append((dice(growth.mask, truth), growth.problem is not None, error))
    return np.array(outcomes).T


def _sphere_dice(line: Mark, truth: Mask) -> float:
    inside = ellipsoid(truth.grid, line.centre_mm, line.length_mm / 2) > 0.5
    return dice(Mask.of(inside, truth.grid), truth)


def _dice(
    how: str, scores: np.ndarray, flags: np.ndarray, used: Used, data: DataSet = SARCOMAS
) -> Figure:
    what = f"Median Dice {how} (lowest {scores.min():.2f}, {flags.sum():.0f} flagged)"
    return Figure(what, median(scores), data, len(scores), used)
