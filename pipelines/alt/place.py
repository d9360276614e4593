"""Where a soft-tissue lesion lies: its side, its depth under the skin and the tissue round it."""

from dataclasses import dataclass, replace

import numpy as np

from pipelines import codes
from pipelines.alt.method.scope import Scope
from pipelines.alt.method.skin import air_in, line_to_skin, side_in_image
from pipelines.alt.method.surroundings import Surroundings, middle_slices
from pipelines.arrays import Flags, Floats
from pipelines.findings import Evaluation, Line, Measurement, Region
from pipelines.imaging import Volume
from pipelines.measuring import SizedLesion
from pipelines.measuring.diameters import length_mm
from pipelines.measuring.sites import Side
from pipelines.parallel import in_threads

DEPTH = codes.private_code("depth-under-skin", "Depth under the skin")
LAYER = codes.private_code("tissue-layer", "Layer")
SUBCUTANEOUS = codes.private_code("in-subcutaneous-fat", "In the subcutaneous fat")
IN_MUSCLE = codes.private_code("within-muscle", "Mostly surrounded by muscle")

_DEPTH_COLOUR = (150, 255, 120)


@dataclass(frozen=True, eq=False)
class Place:
    """Each part is None where the images do not show it."""

    side: Side | None = None
    to_skin: Floats | None = None
    """The shortest line from the lesion to the skin, within one slice."""
    layer: codes.Code | None = None

    @property
    def lines(self) -> tuple[Line, ...]:
        if self.to_skin is None:
            return ()
        return (Line(self.to_skin, _DEPTH_COLOUR, f"{length_mm(self.to_skin):.0f} mm"),)

    @property
    def text(self) -> str:
        """Such as "8 mm under the skin, mostly surrounded by muscle"."""
        words = [self.layer.meaning.lower()] if self.layer else []
        if self.to_skin is not None:
            depth_mm = round(length_mm(self.to_skin))
            words.insert(0, f"{depth_mm} mm under the skin" if depth_mm > 1 else "at the skin")
        return ", ".join(words)

    def added_to(self, region: Region) -> Region:
        measurements, evaluations = region.measurements, region.evaluations
        if self.to_skin is not None:
            depth_mm = round(length_mm(self.to_skin))
            measurements += (Measurement("depth_mm", "Depth", depth_mm, DEPTH, codes.MILLIMETRE),)
        if self.layer:
            evaluations += (Evaluation("layer", LAYER, self.layer),)
        return replace(region, side=self.side, measurements=measurements, evaluations=evaluations)


def place_of(item: SizedLesion, corrected: Volume, scope: Scope, stated: Side | None) -> Place:
    """Locate a lesion; only an axial slice shows the nearest skin. `stated` is by the headers."""
    mask, grid = item.lesion.mask, corrected.grid
    around, levels = scope.surroundings, scope.composition.levels
    if around is None or levels is None or grid.plane != "axial":
        return Place(stated)
    whole, pixel_mm = mask.full(), grid.spacing_mm[1:]

    def air_and_line(at: int) -> tuple[Flags, Floats | None]:
        air = air_in(corrected.values[at], levels[0], pixel_mm)
        ends = line_to_skin(whole[at], air, pixel_mm)
        return air, None if ends is None else grid.to_patient(np.insert(ends, 0, at, axis=1))

    slices = in_threads(air_and_line, dict.fromkeys((item.index, *middle_slices(mask))))
    lines = [line for _, line in slices if line is not None]
    # Where most slices hide the skin, the others may not show the nearest.
    to_skin = min(lines, key=length_mm) if 2 * len(lines) > len(slices) else None
    sides = {stated, side_in_image(mask, slices[0][0], grid)} - {None}
    return Place(sides.pop() if len(sides) == 1 else None, to_skin, _layer(around))


def _layer(around: Surroundings) -> codes.Code | None:
    if around.muscle >= 0.7 and around.subcutaneous < 0.1:
        return IN_MUSCLE
    return SUBCUTANEOUS if around.subcutaneous >= 0.5 and around.muscle < 0.2 else None
