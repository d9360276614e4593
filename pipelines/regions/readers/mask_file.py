"""A mask that came from a file of another format, standing in a study where a SEG would."""

from dataclasses import dataclass, field

import numpy as np

from pipelines.findings import Origin
from pipelines.imaging import Instance, Mask, Stack
from pipelines.regions.annotation import Annotation, ImageReference, Outline
from pipelines.regions.geometry.planes import FilledPlane, Planes


@dataclass(frozen=True, kw_only=True)
class MaskFile(Instance):
    """One structure that has been read already, and the stack that it was drawn on."""

    label: str
    mask: Mask = field(compare=False)
    stack: Stack = field(compare=False)

    def annotation(self) -> Annotation:
        mask, stack = self.mask, self.stack
        corners = np.array(np.meshgrid(*((side.start, side.stop - 1) for side in mask.box)))
        outline = Outline(
            instance=self,
            number=1,
            label=self.label,
            meaning="",
            created="",
            origin=Origin.MANUAL,
            tracking_uid=self.sop_uid,
            frame_of_reference_uid=stack.frame_of_reference_uid,
            images=tuple(ImageReference(one.series_uid, one.sop_uid) for one in stack.instances),
            lies_on=(),
            extent_mm=mask.grid.to_patient(corners.reshape(3, -1).T),
        )
        return Annotation(outlines=(outline,))

    def planes(self) -> Planes:
        mask, grid = self.mask, self.mask.grid
        slices = zip(grid.origins_mm[mask.box[0]], mask.voxels, strict=True)
        planes = tuple(FilledPlane(origin, pixels, mask.corner[1:]) for origin, pixels in slices)
        return Planes(planes, grid.row_step_mm, grid.column_step_mm, grid.spacing_mm[0])
