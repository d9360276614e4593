"""Writes many files that share most of their attributes, encoding those only once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element, write_file_meta_info
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from pipelines.identity import IMPLEMENTATION_CLASS_UID, PRODUCT
from pipelines.imaging.grid import Grid


def dataset_of(**attributes: Any) -> Dataset:
    """Builds a dataset from keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(numbers: Iterable[float]) -> list[str]:
    """Decimal strings, which may not pass 16 characters."""
    return [f"{number:.8f}".rstrip("0").rstrip(".")[:16] for number in numbers]


def plane_attributes(grid: Grid) -> dict[str, Any]:
    """Returns a grid's orientation, pixel spacing and slice thickness, by keyword."""
    depth_mm, row_mm, column_mm = grid.spacing_mm
    cosines = np.concatenate([grid.column_step_mm / column_mm, grid.row_step_mm / row_mm])
    return {
        "ImageOrientationPatient": decimals(cosines),
        "PixelSpacing": decimals([row_mm, column_mm]),
        "SliceThickness": decimals([depth_mm])[0],
    }


class FileWriter:
    """Writes the slices of a series, in half the time of `dcmwrite` for each."""

    def __init__(self, shared: Dataset, *, implicit_vr: bool) -> None:
        self._implicit_vr, self._character_set = implicit_vr, shared.get("SpecificCharacterSet")
        self._shared = self._encoded(shared)
        self._meta = FileMetaDataset(
            dataset_of(
                MediaStorageSOPClassUID=shared.SOPClassUID,
                TransferSyntaxUID=ImplicitVRLittleEndian if implicit_vr else ExplicitVRLittleEndian,
                ImplementationClassUID=IMPLEMENTATION_CLASS_UID,
                ImplementationVersionName=PRODUCT,
            )
        )

    def write(self, path: Path, own: Dataset, pixels: bytes) -> None:
        self._meta.MediaStorageSOPInstanceUID = own.SOPInstanceUID
        meta = DicomBytesIO()
        write_file_meta_info(meta, self._meta)
        elements = self._shared | self._encoded([*own, DataElement("PixelData", "OW", pixels)])
        with path.open("wb") as file:
            file.writelines([bytes(128), b"DICM", meta.getvalue()])
            file.writelines(elements[tag] for tag in sorted(elements))

    def _encoded(self, elements: Iterable[DataElement]) -> dict[int, bytes]:
        encoded = {}
        for element in elements:
            buffer = DicomBytesIO()
            buffer.is_little_endian, buffer.is_implicit_VR = True, self._implicit_vr
            write_data_element(buffer, element, self._character_set)
            encoded[int(element.tag)] = buffer.getvalue()
        return encoded
