"""What is bright on STIR and is not marrow oedema: fluid, bowel and large masses."""

import re

import numpy as np
from scipy import ndimage

from pipelines.arrays import Floats
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.scan import sample, voxel_ml, window
from pipelines.cno.method.stations import Station, read_slices
from pipelines.cno.selection import covers
from pipelines.imaging import Mask
from pipelines.imaging.processing.raster import Raster

_FLUID_SIGNAL = 3.8
_BRIGHT_SIGNAL = 2.5
_FLUID_ON_T1 = 0.95
_POCKET_SIGNAL = 4.0
_GAS_SIGNAL, _DARKEST_SHARE = 0.5, 0.05
_TRUNK_DEPTH_MM = 70.0
_CHILD_TRUNK_DEPTH_MM, _TRUNK_WIDTH_MM, _MIDLINE_MM = 50.0, 180.0, 15.0
_MASS_SIGNAL = 1.6
_MASS_MM = 24.0
_SMALLEST_MASS_ML = 30.0
_WIDEST_MARROW_MM = 50.0
_MOST_MARROW_ML = 150.0
_TUMOUR = re.compile(r"tumou?r|sarcoma|(?<![a-z])(mass|[gcp]tv)(?![a-z])", re.IGNORECASE)


def is_fluid(station: Station, patch: Patch) -> bool | None:
    """Whether a patch is bright and, on T1, darker than muscle. None if it takes a T1 to tell."""
    if _signal(station, patch) < _BRIGHT_SIGNAL:
        return False
    ratio = _t1_over_muscle(station, patch)
    return None if ratio is None else ratio < _FLUID_ON_T1


def holds_fluid(station: Station, patch: Patch) -> bool:
    """Whether an unmarked patch is fluid: by its T1, or by outshining the most florid oedema."""
    # The rim of a pocket shares its voxels with the wall.
    core = np.percentile(sample(station.scan.fine, patch.points_mm), 75)
    return bool(core > _POCKET_SIGNAL or is_fluid(station, patch))


def holds_gas(station: Station, patch: Patch) -> bool:
    """Whether a patch in the trunk is too dark for marrow, which is no darker than other fat.

    A T1 cannot tell, because stool is as bright on it as marrow.
    """
    scan, signal = station.scan, _signal(station, patch)
    if signal > _GAS_SIGNAL or scan.depth_mm.max() < _TRUNK_DEPTH_MM:
        return False
    return bool((scan.coarse.values[scan.depth_mm > 5] < signal).mean() < _DARKEST_SHARE)


def is_in_trunk(station: Station, point_mm: Floats) -> bool:
    """Whether a point lies by a part of the body that is thick enough to hold bowel.

    A small child's trunk is no thicker than a knee, but unlike two legs it is thick in the midline.
    """
    scan, points_mm = station.scan, station.scan.tissue_mm
    depths_mm = sample(Raster(scan.depth_mm, scan.coarse.to_mm), points_mm)
    right, left = np.percentile(points_mm[:, 0], [1, 99])
    in_midline = np.abs(points_mm[:, 0] - (left + right) / 2) < _MIDLINE_MM
    in_midline &= left - right > _TRUNK_WIDTH_MM
    deep = depths_mm > np.where(in_midline, _CHILD_TRUNK_DEPTH_MM, _TRUNK_DEPTH_MM)
    # A trunk is about half as wide again as it is thick.
    return bool((deep & (np.linalg.norm(points_mm - point_mm, axis=1) < 1.5 * depths_mm)).any())


def _signal(station: Station, patch: Patch) -> float:
    return float(np.median(sample(station.scan.fine, patch.points_mm)))


def _t1_over_muscle(station: Station, patch: Patch) -> float | None:
    """A patch's median on T1 over that of the muscle on its slices. None if no T1 shows it."""
    stack = next((s for s in station.t1_stacks if covers(s, patch.points_mm).mean() > 0.8), None)
    if stack is None:
        return None
    at = stack.grid.to_index(patch.points_mm)[:, 0]
    slab = read_slices(stack, slice(max(int(at.min()) - 1, 0), int(at.max()) + 3))
    t1 = Raster.of(slab, station.scan.fine.spacing_mm[1])
    # Of all that is about as bright as muscle on STIR, muscle is the darkest on T1.
    plain = np.abs(station.scan.fine.warped(t1, np.eye(4)) - 1) < 0.25
    muscle = float(np.percentile(t1.values[plain], 15)) if plain.any() else 0.0
    return float(np.median(sample(t1, patch.points_mm))) / muscle if muscle > 0 else None


def bright_masses(station: Station) -> list[Patch]:
    """The large, solid, bright areas: tumours, but also a full bladder or a kidney."""
    raster = station.scan.coarse
    size = window(raster, _MASS_MM)
    bright = raster.values > _MASS_SIGNAL
    cores = ndimage.uniform_filter(bright.astype(np.float32), size, mode="constant") > 0.85
    if not cores.any():
        return []
    labels, _ = ndimage.label(
        ndimage.maximum_filter(cores, window(raster, 1.3 * _MASS_MM)) & bright
    )
    masses = []
    for at in np.flatnonzero(
        np.bincount(labels.ravel())[1:] * voxel_ml(raster) > _SMALLEST_MASS_ML
    ):
        area = labels == at + 1
        # At half its height, which leaves out the oedema around a tumour.
        level = (1 + np.median(raster.values[area])) / 2
        masses.append(Patch.of(area & (raster.values > level), raster.to_mm))
    return masses


def why_not_oedema(station: Station, outline: Mask, label: str) -> str:
    """A sentence if what a reader marked cannot be taken for marrow oedema."""
    patch = Patch.of_mask(outline)
    steps = np.maximum(np.round(2 / np.array(outline.grid.spacing_mm)).astype(int), 1)
    small = np.pad(outline.voxels[:: steps[0], :: steps[1], :: steps[2]], 1)
    width_mm = 2 * ndimage.distance_transform_edt(small, steps * outline.grid.spacing_mm).max()
    in_mass = any(
        mass.volume_ml > _MOST_MARROW_ML and mass.contains(patch.points_mm).mean() > 0.5
        for mass in bright_masses(station)
    )
    if width_mm > _WIDEST_MARROW_MM or in_mass:
        return "It is too bulky for marrow oedema, and may be a mass."
    if _TUMOUR.search(label):
        return "Its label names a tumour, so it is not taken for marrow oedema."
    fluid = is_fluid(station, patch)
    if fluid or (fluid is None and _signal(station, patch) > _FLUID_SIGNAL):
        return "Its signal is that of fluid, so it is not taken for marrow oedema."
    return ""
