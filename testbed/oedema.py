"""Five patients with real marrow oedema, the marks a reader would put on it, and second visits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from pipelines.cno.method.scan import prepare
from pipelines.cno.phantom import study_of
from pipelines.imaging import Kind, Mask, Volume, read_studies
from pipelines.imaging.processing.raster import Raster
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.phantoms.encoding import Image
from pipelines.regions.marks import Mark, Shape, caliper_across
from testbed import DATA
from testbed.rescans import read_image, rescan

FOLDER = DATA / "marrow-oedema"
PATIENTS = ("1013", "1016", "1234", "4386", "1003")
_CORNERS = np.ones((3, 3, 3))


@dataclass(frozen=True, eq=False)
class Patient:
    stir: Volume
    t1: Volume
    oedema: Mask
    """What three of the four readings agree on."""
    bone: Mask
    normal: Mask

    def lesions(self, least_ml=0.2):
        """The connected parts of the oedema, largest first."""
        labels, _ = ndimage.label(self.oedema.voxels, _CORNERS)
        parts = (
            Mask.of(labels == number, self.stir.grid, self.oedema.corner)
            for number in np.argsort(-np.bincount(labels.ravel()))
            if number
        )
        return [part for part in parts if part.volume_ml >= least_ml]

    def painted_out(self, rng):
        """The STIR with its oedema replaced by the patient's own normal marrow."""
        values, oedema = self.stir.values.copy(), self.oedema.full()
        values[oedema] = rng.choice(values[self.normal.full()], oedema.sum())
        return Volume(values, self.stir.grid)

    def drained(self, rng):
        """The STIR with plain tissue where it has fluid: bladder, bowel, cysts, spinal canal."""
        return self._repainted(lambda signal: signal > 3.8, 1.0, rng)

    def without_organs(self, rng):
        """The STIR with muscle's signal in all that is as bright as oedema outside the bone."""
        return self._repainted(lambda signal: signal > 1.7, 1.0, rng)

    def without_gas(self, rng):
        """The STIR with its darkest pockets, mostly gas and stool, made as bright as oedema."""
        return self._repainted(lambda signal: signal < 0.45, 2.0, rng)

    def _repainted(self, is_core, signal, rng):
        """Signals are in units of reference tissue. Only bulky pockets, deep inside, count."""
        scan, grid = prepare(self.stir), self.stir.grid
        reference = scan.reference.warped(Raster.of(self.stir, 0), np.eye(4), reach=np.inf)
        depth = Raster(scan.depth_mm, scan.coarse.to_mm)
        deep = depth.warped(Raster.of(self.stir, 0), np.eye(4)) > 15
        cores = is_core(ndimage.gaussian_filter(self.stir.values, (0, 2, 2)) / reference)
        labels, _ = ndimage.label(ndimage.minimum_filter(cores & deep, (1, 7, 7)))
        sizes_ml = np.bincount(labels.ravel()) * np.prod(grid.spacing_mm) / 1000
        pockets = (sizes_ml > 1)[labels] & (labels > 0)
        pockets = ndimage.maximum_filter(pockets, (1, 11, 11)) & ~self.bone.full()
        values = self.stir.values.copy()
        values[pockets] = reference[pockets] * rng.normal(signal, 0.15, pockets.sum())
        return Volume(values, grid)


@cache
def patient(name):
    stir = read_image(FOLDER / name / "stir.nii.gz")

    def flags(stem):
        return read_image(FOLDER / name / f"{stem}.nii.gz").values > 0

    votes = sum(flags(f"oedema_reader{a}_reading{b}") for a in "12" for b in "12")
    masks = (votes >= 3, flags("bone_region"), flags("normal_marrow"))
    t1 = Volume(read_image(FOLDER / name / "t1.nii.gz").values, stir.grid)
    return Patient(stir, t1, *(Mask.of(mask, stir.grid) for mask in masks))


def repeat_pair(number):
    """One of the two true pairs, which are T1."""
    folder = FOLDER / f"repeat-{number}"
    return [read_image(folder / f"{visit}_t1.nii.gz") for visit in ("before", "after")]


def marks_on(lesion):
    """A caliper, an ellipse and a point on the largest piece of the lesion's largest slice."""
    grid, index = lesion.grid, lesion.largest_slice
    pieces, _ = ndimage.label(lesion.full()[index], _CORNERS[0])
    piece = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    pixels = np.argwhere(piece)
    variances, axes = np.linalg.eigh(np.cov(pixels.T))
    ends = [
        pixels.mean(0) + side * 2 * arm for arm in (axes * variances**0.5).T for side in (1, -1)
    ]
    deepest = np.unravel_index(ndimage.distance_transform_edt(piece).argmax(), piece.shape)
    return {
        "caliper": caliper_across(Mask.of(piece[None], grid, (index, 0, 0)), "coread cno"),
        "ellipse": Mark.on_slice(grid, index, Shape.ELLIPSE, ends, "coread cno"),
        "point": Mark.on_slice(grid, index, Shape.POINT, deepest, "coread cno"),
    }


def write_visit(folder, number, stir, t1=None, *, seed=None, moved=True):
    """A study of the volumes as they are or, given a seed, scanned again in one new pose."""
    images = [
        Image(one if seed is None else rescan(one, np.random.default_rng(seed), moved=moved), kind)
        for one, kind in ((stir, Kind.STIR), (t1, Kind.T1))
        if one
    ]
    return study_of(0, number).write(folder, images)


def with_marks(folder, study, lesions, shape="caliper"):
    """The study again, with a viewer's mark on each of the lesions."""
    stack = study.stacks[0]
    marks = [marks_on(lesion)[shape] for lesion in lesions]
    path = write_presentation_state(folder / f"{study.uid}-{shape}.dcm", stack, marks)
    return read_studies([path, *(one.path for one in study.instances)])[0]


def dice(one, other):
    shared = np.count_nonzero(one.voxels & other.full()[one.box])
    return 2 * shared / (np.count_nonzero(one.voxels) + np.count_nonzero(other.voxels))
