"""Loads an image and a mask, given as paths or as a row of a table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipelines.batch.image_files import Source, beside, is_image_file, read_image, read_label
from pipelines.batch.picking import Pick, StructureQuery
from pipelines.errors import InputError
from pipelines.imaging.grid import Mask, Volume
from pipelines.tables import Table, normal_word


@dataclass(frozen=True)
class MaskedImage:
    """An image with the structure that was picked from its mask."""

    volume: Volume
    mask: Mask
    picked: Pick
    is_phantom: bool
    is_image_file: bool = False
    """Or an image in memory, as opposed to DICOM."""


def load_case(
    image: Source,
    mask: Source,
    query: StructureQuery,
    read: Callable[[Source], Volume] = read_image,
) -> MaskedImage:
    """Read an image or a folder of DICOM, and a mask, SEG or RTSTRUCT."""
    if not isinstance(image, Path) or is_image_file(image):
        if isinstance(mask, Path) and not is_image_file(mask):
            raise InputError("the mask of an image file must be NIfTI, NRRD or MetaImage too")
        drawn, picked = read_label(mask, query)
        volume, is_phantom, is_file = read(image), False, True
    else:
        from pipelines.batch.dicom_cases import load_outlined_series, load_series

        if isinstance(mask, Path) and not is_image_file(mask):
            return MaskedImage(*load_outlined_series(image, mask, query))
        drawn, picked = read_label(mask, query)
        (volume, is_phantom), is_file = load_series(image), False
    return MaskedImage(volume, beside(drawn, volume.grid), picked, is_phantom, is_file)


class CaseTable:
    """A table with the columns Image and Mask, and perhaps Label, Label_channel and Segment."""

    def __init__(
        self,
        table: Table,
        *,
        diagnosis: str | None = None,
        complete: Callable[[StructureQuery], StructureQuery] = lambda query: query,
    ) -> None:
        """The column `diagnosis` picks no structure, though it be named Label.

        `complete` adds to what each row asks for.
        """
        self.table, self._complete = table, complete
        self._files = table.require("Image"), table.require("Mask")
        self._label = None if table.find("Label") == diagnosis else table.find("Label")
        cells = table.text(self._label) if self._label else []
        self._may_be_diagnosis = any(cell and not _as_number(cell) for cell in cells)
        self._channel = table.find("Label_channel")
        self._segment = table.find("Segment", "Segment_name")

    def paths(self, index: int) -> list[Path]:
        """A row's image and mask, which exist."""
        paths = [self.table.take([index]).paths(column)[0] for column in self._files]
        for role, path in zip(("image", "mask"), paths, strict=True):
            if not path.exists():
                raise InputError(f"the {role} does not exist; paths start from the table's folder")
        return paths

    def load(self, index: int, read: Callable[[Source], Volume] = read_image) -> MaskedImage:
        """Raise `InputError`, naming no file, for a row that cannot be loaded."""
        image, mask = self.paths(index)
        try:
            return load_case(
                image, mask, self._complete(self._query(self.table.take([index]))), read
            )
        except OSError as error:
            raise InputError(f"a file cannot be read: {error.strerror}") from None

    def _query(self, row: Table) -> StructureQuery:
        segment, label = (row.text(at)[0] if at else "" for at in (self._segment, self._label))
        return StructureQuery(
            segment=segment,
            label=label,
            number=None if _as_number(label) is None else _whole_number(row, self._label),
            may_be_diagnosis=self._may_be_diagnosis,
            channel=_whole_number(row, self._channel),
        )


def _as_number(cell: str) -> float | None:
    """None for a word."""
    word = normal_word(cell)
    return float(word) if re.fullmatch(r"-?\d+(\.\d+)?", word) else None


def _whole_number(row: Table, column: str | None) -> int | None:
    if column is None or not row.text(column)[0]:
        return None
    (number,) = row.numbers(column)
    if number < 0 or number % 1:
        raise row.error(0, column, f"{number:g} is not a whole number from 0 up")
    return int(number)
