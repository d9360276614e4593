"""CNO on real marrow oedema.

The patients are adults with spondyloarthritis, not children with CNO. Oedema is what three of four
readings agree on, and the readers agree with each other at a median Dice of 0.55. Marks are placed
by program, on lesions of 0.2 mL or more. The figures are optimistic, because only the outline's
levels were chosen with each patient left out, and the intervals treat lesions as independent.
Response is under phantoms: its second visit is the same scan moved and resampled, with the oedema
kept or painted over, or with its fluid, bowel or other bright organs repainted, and no change in
vessels. The rule for bright organs was set on these pairs.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from pipelines.cno.analysis import analyse
from pipelines.cno.method import rule
from pipelines.cno.method.changes import find_changes
from pipelines.cno.method.marks import Levels, outline_mark
from pipelines.cno.method.stations import Pairing
from pipelines.cno.pipeline import CnoSettings
from pipelines.cno.selection import CnoInputs, choose_inputs
from pipelines.imaging import Study
from testbed.oedema import PATIENTS, dice, marks_on, patient, with_marks, write_visit
from validation.figures import DataSet, Figure, Used, median, share

OEDEMA = DataSet(
    "Marrow oedema",
    'STIR and T1 of sacroiliac joints with four readings (Hepburn et al., "Volume of hyperintense '
    'inflammation"). No licence is stated, so it is used only to evaluate and to set rules',
)
RESCANS = DataSet("Rescans of the oedema patients", is_phantom=True)
SHAPES = ("caliper", "ellipse", "point")
LEVELS = [Levels(*values) for values in product((0.2, 0.3), (0.55, 0.7), (0.45, 0.55))]
SEEDS = (100, 101)
FLOORS = (0.4, 0.3, 0.2)


class Judged(NamedTuple):
    """Whether one pair got the right word."""

    name: str
    marked: bool
    changed: bool
    right: bool
    right_at: list[bool]
    """From the subtraction alone, with each of `FLOORS` as the least change in signal."""


def run() -> Iterator[Figure]:
    yield from _marks()
    yield from _response()
    yield from _organs()


def _marks() -> Iterator[Figure]:
    cases = [(name, lesion) for name in PATIENTS for lesion in patient(name).lesions()]
    names = np.array([name for name, _ in cases])
    scores = np.zeros((len(LEVELS), len(cases), len(SHAPES), 2))
    for at, (name, lesion) in enumerate(cases):
        marks = marks_on(lesion)
        for (row, levels), (column, shape) in product(enumerate(LEVELS), enumerate(SHAPES)):
            mask = outline_mark(marks[shape], patient(name).stir, levels)
            scores[row, at, column] = (
                dice(mask, lesion),
                lesion.volume_ml / max(mask.volume_ml, 1e-3),
            )
    held = np.array(
        [
            scores[scores[:, names != name, :, 0].mean((1, 2)).argmax(), at]
            for at, name in enumerate(names)
        ]
    )
    count = len(set(names))
    for column, shape in enumerate(SHAPES):
        what = f"CNO: Dice from one {shape}, median of {len(cases)} lesions"
        yield Figure(what, median(held[:, column, 0]), OEDEMA, count, Used.YES)
    inside = (held[..., 1] >= rule.GROWN_VOLUME.low) & (held[..., 1] <= rule.GROWN_VOLUME.high)
    what = "CNO: readers' volume within the 90% interval"
    yield Figure(what, share(inside), OEDEMA, count, Used.YES, ".0%")


def _response() -> Iterator[Figure]:
    pairs = [pair for name, seed in product(PATIENTS, SEEDS) for pair in _pairs(name, seed)]
    for marked, changed in product((False, True), repeat=2):
        own = [pair for pair in pairs if (pair.marked, pair.changed) == (marked, changed)]
        kind = "painted pairs improved or worse" if changed else "unchanged pairs stable"
        what = f"CNO: {len(own)} {'marked' if marked else 'unmarked'} {kind}"
        count = len({pair.name for pair in own})
        yield Figure(what, share([pair.right for pair in own]), RESCANS, count, Used.YES, ".0%")
    unmarked = [pair for pair in pairs if not pair.marked]
    names = np.array([pair.name for pair in unmarked])
    right = np.array([pair.right_at for pair in unmarked])
    held = [right[at, right[names != name].sum(axis=0).argmax()] for at, name in enumerate(names)]
    what = f"CNO: {len(held)} unmarked pairs right, least change chosen without the patient"
    yield Figure(what, share(held), RESCANS, len(PATIENTS), Used.YES, ".0%")


def _organs() -> Iterator[Figure]:
    fluid, bowel, organs = [], [], []
    for name in PATIENTS:
        case, rng = patient(name), np.random.default_rng(int(name))
        with TemporaryDirectory() as path:
            scanned = write_visit(Path(path), 0, case.stir)
            drained = write_visit(Path(path), 1, case.drained(rng), seed=int(name))
            filled = write_visit(Path(path), 2, case.without_gas(rng), seed=int(name))
            fluid.append(_judged(name, scanned, drained, "stable").right)
            bowel.append(_judged(name, filled, scanned, "stable").right)
            dull = write_visit(Path(path), 3, case.without_organs(rng), seed=int(name))
            organs.append(analyse(_inputs(scanned, dull)).response in ("stable", "indeterminate"))
    what = "CNO: unmarked pairs stable or indeterminate where organs turn as bright as oedema"
    yield Figure(what, share(organs), RESCANS, len(PATIENTS), Used.YES, ".0%")
    for what, right in (("real fluid appears", fluid), ("dark bowel fills", bowel)):
        what = f"CNO: unmarked pairs stable where {what}, with no T1"
        yield Figure(what, share(right), RESCANS, len(PATIENTS), Used.YES, ".0%")


def _pairs(name: str, seed: int) -> Iterator[Judged]:
    case = patient(name)
    seed += 10 * int(name)
    with TemporaryDirectory() as path:
        folder = Path(path)
        studies = [write_visit(folder, 0, case.stir)]
        if lesions := case.lesions():
            studies.append(with_marks(folder, studies[0], lesions))
        again = write_visit(folder, 1, case.stir, seed=seed)
        for study in studies:
            yield _judged(name, *((study, again) if seed % 2 else (again, study)), "stable")
        if case.oedema.volume_ml >= rule.SURE_VOLUME_ML:
            painted = case.painted_out(np.random.default_rng(seed))
            well = write_visit(folder, 2, painted, seed=seed + 5)
            for study in studies:
                yield _judged(name, well, study, "improved")
                yield _judged(name, study, well, "worse")


def _inputs(study: Study, prior: Study) -> CnoInputs:
    inputs = choose_inputs(study, prior, CnoSettings().lesion_names)
    assert isinstance(inputs, CnoInputs)
    return inputs


def _judged(name: str, study: Study, prior: Study, truth: str) -> Judged:
    inputs = _inputs(study, prior)
    marked, right_at = bool(inputs.marks or inputs.prior_marks), []

    def try_each_floor(pairing: Pairing, later_is_fixed: bool, _: object) -> None:
        for floor in FLOORS:
            with patch.object(rule, "MIN_SIGNAL_CHANGE", floor):
                found = [one for one in find_changes(pairing.difference) if not one.mimic]
            gain = any(one.brighter != later_is_fixed for one in found)
            right_at.append(truth == ("worse" if gain else "improved" if found else "stable"))

    right = analyse(inputs, watch=None if marked else try_each_floor).response == truth
    return Judged(
        name, marked, truth != "stable", right, right_at or [False] * len(FLOORS) * (not marked)
    )
