"""One result of `coread.analyze`."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image

from coread._shared import StrPath
from node.analysis.offline import write_result
from node.analysis.run import Analysis
from node.results.kinds import ResultKind
from pipelines.imaging.grid import Mask

if TYPE_CHECKING:
    import SimpleITK as sitk


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """One pipeline's answer for one study, with the fields of its entry in `findings.json`."""

    pipeline: str
    study_uid: str
    status: Literal["done", "declined", "failed"]
    reason: str | None
    conclusion: str | None
    model: Mapping[str, str] | None
    regions: list[dict[str, Any]]
    advice: str | None = None
    summary: str | None = None
    report_text: str | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    asked: bool | None = None
    phantom: bool | None = None
    prior_study_uid: str | None = None
    choices: list[dict[str, Any]] = field(default_factory=list)
    _analysis: Analysis

    @classmethod
    def of(cls, analysis: Analysis) -> Result:
        entry = json.loads(json.dumps(analysis.entry))
        known = {one.name: entry[one.name] for one in fields(cls) if one.name in entry}
        return cls(**known, _analysis=analysis)

    def masks(self) -> dict[str, sitk.Image]:
        """Each region's mask by its label, on the grid of the series that it was measured on.

        A SimpleITK image cannot hold tilted or unevenly spaced slices, so those are resampled.
        """
        images: dict[str, sitk.Image] = {}
        for at, (region, mask) in enumerate(zip(self.regions, self._analysis.masks, strict=True)):
            if mask is not None:
                label = region["label"]
                images[f"{label} ({at + 1})" if label in images else label] = _image_of(mask)
        return images

    def key_images(self) -> list[Image.Image]:
        """The pages that a radiologist would see."""
        return [
            Image.fromarray(one.dataset.pixel_array)
            for one in self._analysis.objects
            if one.kind is ResultKind.KEY_IMAGE
        ]

    def save(self, folder: StrPath) -> list[Path]:
        """Write the DICOM objects under the names that `coread analyze` gives them."""
        (out := Path(folder)).mkdir(mode=0o700, parents=True, exist_ok=True)
        paths = [out / name for name in write_result(self._analysis, out)]
        for path in paths:
            path.chmod(0o600)
        return paths

    def __repr__(self) -> str:
        return f"<Result of {self.pipeline}: {self.status}. {self.reason or self.summary}>"

    def _repr_png_(self) -> bytes | None:
        """The first key image, for a notebook."""
        if not (pages := self.key_images()):
            return None
        pages[0].save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()


def _image_of(mask: Mask) -> sitk.Image:
    from pipelines.imaging.processing.itk import itk_image
    from pipelines.imaging.processing.resampling import even_grid, resample_mask

    grid = even_grid(mask.grid)
    voxels = (mask if grid is mask.grid else resample_mask(mask, grid)).full()
    return itk_image(voxels.astype(np.uint8), grid)
