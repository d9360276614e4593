"""Small CNO studies, and the pipeline run on them as the node runs it."""

from dataclasses import replace

import numpy as np

from pipelines.cno import phantom
from pipelines.cno.anatomy import KNEES_MM, Oedema, ScanConditions, scan_legs
from pipelines.cno.method.rule import ball_radius_mm
from pipelines.cno.phantom import position_mm
from pipelines.cno.pipeline import Cno, CnoSettings
from pipelines.contract import NoPrior, Prior, Request, with_fitting_model
from pipelines.imaging.grid import Grid, Mask
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind, Study
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.annotations import write_presentation_state, write_rtstruct
from pipelines.phantoms.encoding import Image
from pipelines.regions.marks import caliper_across

A = Oedema("right", (2.0, 0.0, 45.0), 3.0, 2.2, 1.5)
B = Oedema("left", (0.0, 2.0, -42.0), 2.0, 2.0)
NONE = NoPrior("The PACS holds no earlier study")

_STEPS_MM = {
    "coronal": [[0, 5, 0], [0, 0, -1.6], [1.6, 0, 0]],
    "axial": [[0, 0, 6], [0, 1.6, 0], [1.6, 0, 0]],
    "sagittal": [[4.5, 0, 0], [0, 0, -1.6], [0, 1.6, 0]],
}


def request_for(study, prior=NONE, findings=None, **fields):
    if isinstance(prior, Study):
        prior = Prior(prior, findings and findings.as_json())
    return Request(study, CnoSettings(), prior=prior, **fields)


def run(study, prior=NONE, findings=None, **fields):
    request = request_for(study, prior, findings, **fields)
    return Cno().run(with_fitting_model(Cno(), request), Cno().select(request).inputs)


def changes(findings):
    """Each region's side and change, sorted."""
    regions = findings.as_json()["regions"]
    return sorted((region["side"] or "", region["evaluations"].get("change")) for region in regions)


def measured(region):
    return {item.key: item.value for item in region.measurements}


def marked(folder, study, visit, lesion=A, *, caliper=True, scale=1.0):
    """The study again, with a reader's mark where a lesion is or was. `visit` may be its seed."""
    visit = ScanConditions(seed=visit) if isinstance(visit, int) else visit
    centre_mm = position_mm(lesion, visit)
    stack = min(
        study.stacks, key=lambda one: abs(one.grid.to_index(centre_mm)[1] - one.grid.rows / 2)
    )
    ball = ellipsoid(stack.grid, centre_mm, scale * ball_radius_mm(lesion.volume_ml)) > 0.5
    mask, path = Mask.of(ball, stack.grid), folder / f"mark-{visit.seed}.dcm"
    if caliper:
        write_presentation_state(path, stack, [caliper_across(mask, "coread cno")])
    else:
        write_rtstruct(path, stack, {"lesion": mask})
    return read_studies([path, *(one.path for one in study.instances)])[0]


def write_child(folder):
    rng = np.random.default_rng(5)
    visits = [
        replace(phantom.draw_visit(rng, oedema, growth=growth), failed_suppression=False)
        for oedema, growth in (((A,), 1), ((A, B), 1.03), ((B,), 1.05))
    ]
    studies = [phantom.write_visit(folder / str(n), 1, n, one) for n, one in enumerate(visits)]
    return studies, visits, folder


def knee(seed, oedema=(), *, plane="coronal", level_mm=20, **visit):
    """One station of the right knee."""
    steps_mm = np.array(_STEPS_MM[plane], dtype=float)
    extent_mm = np.abs(steps_mm) @ [115, 115, 170] / np.linalg.norm(steps_mm, axis=1)
    shape = np.round(extent_mm / np.linalg.norm(steps_mm, axis=1)).astype(int)
    origin_mm = KNEES_MM["right"] + [-4, 0, level_mm] - (shape - 1) / 2 @ steps_mm
    grid = Grid.from_steps(tuple(shape.tolist()), steps_mm, origin_mm)
    return scan_legs(
        3, ScanConditions(seed=seed, oedema=tuple(oedema), **visit), grid, thickness_mm=4
    )


def write_scans(folder, *volumes, child=1, kind=Kind.STIR, **image):
    """Each volume as a visit of its own."""
    return [
        phantom.study_of(child, number).write(folder, [Image(volume, kind, **image)])
        for number, volume in enumerate(volumes)
    ]
