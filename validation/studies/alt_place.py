"""ALT: diameters and place.

The long axis is compared with SimpleITK's Feret diameter, which runs between pixel centres. The
layers are model-labelled. The sarcomas' scans are cropped to one side, which often hides the skin,
so sides are tested with thigh muscles as the lesions.
"""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from pipelines.alt.method.scope import scope_of
from pipelines.alt.method.skin import air_in, side_in_image
from pipelines.alt.place import IN_MUSCLE, SUBCUTANEOUS, place_of
from pipelines.findings import Origin
from pipelines.imaging import Mask, correct_bias
from pipelines.measuring import SizedLesion
from pipelines.regions import Lesion
from testbed import DATA
from testbed.livers import read_volume
from testbed.sarcomas import read_sarcomas, sarcoma_files
from validation.figures import SARCOMAS, DataSet, Figure, Used, median, share

LEGS = DataSet("Legs", "MRI of both thighs with muscle labels (Froeling, QMRITools). BSD-3-Clause")
LAYERS = {"002": SUBCUTANEOUS, "003": SUBCUTANEOUS} | dict.fromkeys(
    ("012", "013", "016", "021", "043", "046"), IN_MUSCLE
)
"""The others border on both fat and muscle."""


def run() -> Iterator[Figure]:
    errors_mm, layers, depths, sides = [], [], [], []
    for (path, _), (volume, mask) in zip(sarcoma_files(), read_sarcomas(), strict=True):
        lesion = Lesion(label="", mask=mask, origin=Origin.MANUAL, tracking_uid="")
        item = SizedLesion(lesion, SimpleNamespace(grid=volume.grid), volume)
        errors_mm.append(item.diameters.lengths_mm[0] - _feret_mm(mask))
        corrected = correct_bias(volume)
        place = place_of(item, corrected, scope_of(corrected, mask), None)
        layers += [place.layer == LAYERS.get(path.name[4:7])] * bool(place.layer)
        depths.append(place.to_skin is not None)
        sides.append(place.side is not None)
    count = len(depths)
    what = f"Long axis minus SimpleITK's, in mm (largest {max(errors_mm, key=abs):.1f})"
    yield Figure(what, median(errors_mm), SARCOMAS, count, Used.YES, ".1f")
    for what, outcomes in (
        (f"Layer right, of the {len(layers)} for which one is stated", layers),
        ("Depth under the skin given", depths),
        ("Side stated from a scan of one side", sides),
    ):
        yield Figure(what, share(outcomes), SARCOMAS, count, Used.YES, ".0%")
    right = [*_sides_right()]
    yield Figure(f"Side right, of {len(right)} stated", share(right), LEGS, 1, Used.NO, ".0%")


def _feret_mm(mask: Mask) -> float:
    shapes, lengths_mm = sitk.LabelShapeStatisticsImageFilter(), []
    shapes.ComputeFeretDiameterOn()
    for plane in mask.voxels[mask.voxels.any(axis=(1, 2))]:
        image = sitk.GetImageFromArray(np.pad(plane, 1).astype(np.uint8))
        image.SetSpacing(mask.grid.spacing_mm[:0:-1])
        shapes.Execute(image)
        lengths_mm.append(shapes.GetFeretDiameter(1))
    return max(lengths_mm)


def _sides_right() -> Iterator[bool]:
    volume, labels = read_volume("legs/thighs"), read_volume("legs/thighs_labels").values
    grid = volume.grid
    middle_mm = grid.to_patient(np.array(grid.shape) / 2)
    volume = replace(volume, grid=replace(grid, origins_mm=grid.origins_mm - middle_mm))
    muscle = float(np.median(volume.values[labels > 0]))
    for line in (DATA / "legs/thighs_labels.txt").read_text().splitlines():
        truth = line.rstrip('"').rpartition(" ")[2].lower()
        if truth in ("left", "right") and not line.startswith("#"):
            mask = Mask.of(labels == int(line.split()[0]), volume.grid)
            if mask.is_empty:
                continue
            air = air_in(volume.values[mask.largest_slice], muscle, volume.grid.spacing_mm[1:])
            if side := side_in_image(mask, air, volume.grid):
                yield side == truth
