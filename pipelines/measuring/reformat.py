"""A volume and its masks on a plane that the scanner did not acquire."""

from dataclasses import replace

import numpy as np

from pipelines.arrays import Floats
from pipelines.findings import SlicePanel
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.resampling import resample

_PIXELS = 256


def reformatted(
    panel: SlicePanel, centre_mm: Floats, axes: tuple[Floats, Floats], width_mm: float
) -> SlicePanel:
    """The panel on a square about `centre_mm`, which two perpendicular unit vectors span."""
    down, right = (axis * width_mm / _PIXELS for axis in axes)
    corner_mm = centre_mm - (down + right) * (_PIXELS - 1) / 2
    plane = Grid(corner_mm[None], down, right, _PIXELS, _PIXELS)
    return replace(
        panel,
        volume=resample(panel.volume, plane, outside=np.nan),
        index=0,
        overlays=tuple(replace(one, mask=_section(one.mask, plane)) for one in panel.overlays),
        focus=None,
        window_of=panel.volume,
    )


def _section(mask: Mask, plane: Grid) -> Mask:
    box = mask.box_with(min(mask.grid.spacing_mm) / 2)
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, box, strict=True)]
    share = Volume(np.pad(mask.voxels, margins).astype(np.float32), mask.grid.cropped(box))
    return Mask.of(resample(share, plane).values > 0.5, plane)
