"""`python -m benchmarks.growing_accuracy` gives the figures in docs/marking.md."""

from collections.abc import Iterator

import numpy as np

from benchmarks.growing import Case, read_sarcomas
from benchmarks.harness import DATA, Row
from benchmarks.tables import HEADER, table_line
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.regions.growing.grow import grow
from pipelines.regions.lesions import all_outlines
from pipelines.regions.marks import Mark, Shape, caliper_across
from pipelines.regions.outlining import outline_masks
from testbed.lesions import KINDS, careless, dice, mark_on, painted_lesion

PHANTOM_SEEDS = range(200, 205)


def rows() -> Iterator[Row]:
    sarcomas = [*read_sarcomas()]
    calipers = [caliper_across(truth) for _, truth in sarcomas]
    scores, flags = _grown(sarcomas, calipers)
    held_out = np.arange(len(sarcomas)) % 3 == 2
    yield _row("6 held-out sarcomas, caliper", scores[held_out], flags[held_out], "≥ 0.82")
    yield _row("12 development sarcomas, caliper", scores[~held_out], flags[~held_out])
    yield _row("all 18, caliper", scores, flags, "≥ 0.82")
    errors = [
        100 * abs(grow(line, volume).mask.volume_ml / truth.volume_ml - 1)
        for line, (volume, truth) in zip(calipers, sarcomas, strict=True)
    ]
    yield Row(
        what=f"Growing: all 18, caliper, error in volume (largest {max(errors):.0f}%)",
        interface="Python",
        ours=float(np.median(errors)),
        unit="% (median)",
    )
    spheres = [_sphere(line, truth) for line, (_, truth) in zip(calipers, sarcomas, strict=True)]
    yield _row("all 18, a plain sphere on the caliper", np.array(spheres), flags[:0])
    random = np.random.default_rng(0)
    marks = [careless(caliper_across(truth), truth.grid, random) for _, truth in sarcomas]
    yield _row("all 18, careless caliper", *_grown(sarcomas, marks))
    for shape in (Shape.CROSS, Shape.ELLIPSE, Shape.POLYGON, Shape.POINT):
        marks = [mark_on(truth, shape) for _, truth in sarcomas]
        yield _row(f"all 18, {shape}", *_grown(sarcomas, marks))
    thigh = _thigh()
    for kind, case in thigh.items():
        yield _row(f"uncropped thigh, {kind}", *_grown([case], [caliper_across(case[1])]))
    for kind in KINDS:
        cases = [painted_lesion(kind, seed) for seed in PHANTOM_SEEDS]
        marks = [caliper_across(truth) for _, truth in cases]
        yield _row(f"5 phantoms, {kind}", *_grown(cases, marks))


def _thigh() -> dict[str, Case]:
    (study,) = read_studies([DATA / "sarcoma-thigh"])
    mass = [outline for outline in all_outlines(study) if outline.label == "GTV_Mass"]
    return {s.label: (s.load(), next(outline_masks(mass, s))[1]) for s in study.stacks}


def _grown(cases: list[Case], marks: list[Mark]) -> tuple[np.ndarray, np.ndarray]:
    growths = [grow(mark, volume) for mark, (volume, _) in zip(marks, cases, strict=True)]
    scores = [dice(growth.mask, truth) for growth, (_, truth) in zip(growths, cases, strict=True)]
    return np.array(scores), np.array([growth.problem is not None for growth in growths])


def _sphere(line: Mark, truth: Mask) -> float:
    share = ellipsoid(truth.grid, line.centre_mm, line.length_mm / 2)
    return float(dice(Mask.of(share > 0.5, truth.grid), truth))


def _row(what: str, scores: np.ndarray, flags: np.ndarray, target: str = "") -> Row:
    return Row(
        what=f"Growing: {what} (lowest {scores.min():.2f}, {flags.sum()} flagged)",
        interface="Python",
        ours=float(np.median(scores)),
        unit="median Dice",
        target=target,
    )


if __name__ == "__main__":
    print(HEADER, *map(table_line, rows()), sep="\n")
