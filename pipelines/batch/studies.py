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
from pipelines.errors import InputError
from pipelines.identity import PRODUCT, derived_uid
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.grid import Grid, Mask, Volume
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

_SCANNED = {0: ((0, 0, -1), (0, 1, 0)), 1: ((0, 0, -1), (1, 0, 0)), 2: ((0, 1, 0), (1, 0, 0))}
"""By the patient's axis across the slices, how a scanner steps from row to row and along one."""
_THICKER = 1.2


@dataclass(frozen=True, kw_only=True, eq=False)
class FileStack(Stack):
    """A stack whose voxels came from an image file."""

    volume: Volume

    def load(self) -> Volume:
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
            study = _study_of(image, case.volume, self._kind, is_phantom=self._is_marked[row])
            stack = study.stacks[0]
        else:
            study = read_study([image], overrides=self._series_kinds)
            study = replace(study, holds_phantom=study.holds_phantom or self._is_marked[row])
            stack = next(one for one in study.stacks if one.grid.matches(case.volume.grid))
        if not mask.grid.matches(stack.grid):
            mask = Mask.of(*_as_scanned(mask.full(), mask.grid))
        uid = _uid_of(mask.voxels, mask.grid, mask.corner)
        drawn = MaskFile(mask_path, uid, "", uid, "", label=self._label, mask=mask, stack=stack)
        return replace(study, annotations=(drawn,))


def _study_of(path: Path, volume: Volume, kind: Kind, *, is_phantom: bool) -> Study:
    values, grid = _as_scanned(volume.values, volume.grid)
    values = np.ascontiguousarray(values, np.float32)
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
        volume=Volume(values, grid),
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


def _as_scanned(values: NDArray[Any], grid: Grid) -> tuple[NDArray[Any], Grid]:
    """The same voxels in the order of a scanner's DICOM, on which texture features depend."""
    origin_mm = grid.origins_mm[0]
    across_mm = grid.origins_mm[1] - origin_mm if len(values) > 1 else None
    across_mm = grid.normal * grid.lone_thickness_mm if across_mm is None else across_mm
    steps_mm = np.array([across_mm, grid.row_step_mm, grid.column_step_mm])
    lengths = np.linalg.norm(steps_mm, axis=1)
    slices = int(lengths.argmax()) if lengths.max() > _THICKER * np.median(lengths) else 0
    down, along = np.array(_SCANNED[int(np.abs(steps_mm[slices]).argmax())])
    in_plane = [axis for axis in range(3) if axis != slices]
    order = [
        slices,
        *sorted(in_plane, key=lambda axis: abs(steps_mm[axis] @ along) / lengths[axis]),
    ]
    values, steps_mm = values.transpose(order), steps_mm[order]
    for axis, wanted in enumerate((np.cross(along, down), down, along)):
        if steps_mm[axis] @ wanted < 0:
            origin_mm = origin_mm + (values.shape[axis] - 1) * steps_mm[axis]
            values, steps_mm[axis] = np.flip(values, axis), -steps_mm[axis]
    return values, Grid.from_steps(values.shape, steps_mm, origin_mm)


def _uid_of(values: NDArray[Any], grid: Grid, *more: object) -> str:
    """From the content, since a file's header may keep its voxels in another file."""
    place = np.vstack([grid.origins_mm, grid.row_step_mm, grid.column_step_mm]).round(4).tolist()
    return derived_uid(xxh3_128_hexdigest(values.tobytes()), values.shape, place, *more)
