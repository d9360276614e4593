"""Simulated CNO visits: of phantom legs, or of real anatomy that is scanned again."""

from functools import cache

import numpy as np

from pipelines.cno import phantom
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image
from testbed import DATA
from testbed.rescans import implant, pick_place, read_image, rescan

# The middle of the femur's marrow on three slices of the thigh, model-labelled.
FEMUR = np.array([[6, 131, 236], [18, 139, 240], [29, 167, 238]])


@cache
def source(name):
    if name == "brain":
        return read_image(DATA / "pyradiomics-baseline" / "brain1_image.nrrd")
    folder = {"breast": "contrast-breast", "thigh-t1": "sarcoma-thigh/MR_T1/image"}
    (study,) = read_studies([DATA / folder.get(name, "sarcoma-thigh/MR_T2/image")])
    return study.stacks[-1].load()


def draw_child(seed, rng):
    *standing, lesion = phantom.spread_oedema(rng, [*rng.uniform(1, 4, seed % 3), 1.0])
    growths = (1, *rng.uniform(1, 1.05, 2))
    visits = zip((standing, standing, [*standing, lesion]), growths, strict=True)
    return [phantom.draw_visit(rng, oedema, growth=grown) for oedema, grown in visits]


def write_visits(name, seed, folder):
    """Without the lesion, without it again, and with it."""
    rng = np.random.default_rng([seed, *name.encode()])
    if name == "phantom":
        visits = enumerate(draw_child(seed, rng))
        return [phantom.write_visit(folder, seed, number, visit) for number, visit in visits]
    volume = source(name)
    if name == "thigh-marrow":
        level = rng.uniform(7, 29)
        index = np.array([np.interp(level, FEMUR[:, 0], axis) for axis in FEMUR.T])
    else:
        index = pick_place(volume, rng)
    ill = implant(volume, index, ratio=rng.uniform(2, 4))
    scans = [rescan(volume, rng, moved=seed % 2 == 1), rescan(volume, rng), rescan(ill, rng)]
    return [
        phantom.study_of(seed, number).write(folder, [Image(scan, Kind.STIR)])
        for number, scan in enumerate(scans)
    ]
