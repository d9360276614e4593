"""Makes a study of each row of an Image and Mask sheet, for a pipeline to select and measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from pipelines.batch.cases import CaseTable
from pipelines.batch.image_files import is_image_file
from pipelines.batch.orientation import as_scanned, mask_as_scanned
from pipelines.errors import InputError
from pipelines.identity import PRODUCT, derived_uid
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import (
    Acquisition,
    Contrast,
    Frame,
    Instance,
    Kind,
    Patient,
    Stack,
    Study,
)
from pipelines.learning.sheet import Sheet
from pipelines.regions.readers.mask_file import MaskFile


@dataclass(frozen=True, kw_only=True, eq=False)
class FileStack(Stack):
    """A stack whose voxels came from an image file."""

    volume: Volume

    def load(self) -> Volume:
        return self.volume

    def open(self) -> Volume:
        return self.volume


class ImageSheet:
    """Opens a sheet's rows for a pipeline. An image file is taken to be unenhanced, and of `kind`.

    A folder of DICOM says for itself what it is.
    """

    def __init__(self, sheet: Sheet, pipeline: str, kind: Kind) -> None:
        self._cases = CaseTable(sheet.table, diagnosis=sheet.label)
        self._is_marked = sheet.table.phantom_rows().tolist()
        self._label, self._kind = f"{PRODUCT} {pipeline}", kind
        self._series_kinds: Sequence[KindOverride] = sheet.series_kinds

    def __call__(self, row: int) -> Study:
        (image, mask_path), case = self._cases.paths(row), self._cases.load(row)
        if (mask := case.mask).is_empty:
            raise InputError("the mask is empty")
        if is_image_file(image):
            volume, mask = as_scanned(case.volume, mask)
            study = _study_of(image, volume, self._kind, is_phantom=self._is_marked[row])
            stack = study.stacks[0]
        else:
            study = read_study([image], overrides=self._series_kinds)
            study = replace(study, holds_phantom=study.holds_phantom or self._is_marked[row])
            stack = next(one for one in study.stacks if one.grid.matches(case.volume.grid))
            mask = mask if mask.grid.matches(stack.grid) else mask_as_scanned(mask)
        uid = _uid_of(mask.voxels, mask.grid, mask.corner)
        drawn = MaskFile(mask_path, uid, "", uid, "", label=self._label, mask=mask, stack=stack)
        return replace(study, annotations=(drawn,))


def _study_of(path: Path, volume: Volume, kind: Kind, *, is_phantom: bool) -> Study:
    values, grid = volume.values, volume.grid
    if not np.isfinite(values).all():
        raise InputError("the image holds values that are not numbers")
    uid, modality = _uid_of(values, grid), "CT" if kind is Kind.CT else "MR"
    instance = Instance(path, uid, "", uid, modality)
    stack = FileStack(
        series_uid=uid,
        series_number=None,
        description="",
        modality=modality,
        frame_of_reference_uid=uid,
        body_part="",
        laterality="",
        kind=kind,
        fat_suppressed=False,
        contrast=Contrast.NO,
        b_value=None,
        acquisition=Acquisition(),
        grid=grid,
        frames=tuple(Frame(instance, number) for number in range(1, len(values) + 1)),
        volume=volume,
    )
    return Study(
        uid=uid,
        patient=Patient("", "", "", None, ""),
        started=None,
        description="",
        accession_number="",
        instances=(instance,),
        stacks=(stack,),
        annotations=(),
        photographs=(),
        skipped=(),
        is_phantom=is_phantom,
        holds_phantom=is_phantom,
    )


def _uid_of(values: NDArray[Any], grid: Grid, *more: object) -> str:
    """From the content, since a file's header may keep its voxels in another file."""
    place = np.vstack([grid.origins_mm, grid.row_step_mm, grid.column_step_mm]).round(4).tolist()
    return derived_uid(xxh3_128_hexdigest(values.tobytes()), values.shape, place, *more)
