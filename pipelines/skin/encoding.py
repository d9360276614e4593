"""Writes a capture: a VL Photographic image for each tile, and a TID 1500 report of the lesions.

DICOM has no object for a capture, so this encoding is coread's own. A study holds tiles, a report
or both, and its job waits for every tile that the report lists.

A tile covers 15 × 15 mm, and has the scanner's JPEG bytes and a Pixel Spacing. Its Image Type must
end in `TBP TILE`, and Image Comments holds the lesion's id. Without a report, Anatomic Region
Sequence and Image Laterality give the site.

The report is a Comprehensive SR with a TID 1501 group for each lesion, which holds:

- Measurement Method (`tbp`, `99COREAD`), which is required;
- Tracking Identifier, the lesion's id, and a Tracking UID that results repeat;
- Finding Site, one of `vocabulary.SITES`, with Laterality;
- long axis, short axis, perimeter and area by SNOMED CT's codes, in `mm` and `mm2`;
- the other measurements as (`tbp-<vendor's column>`, `99COREAD`), with hues and angles in `deg`,
  positions in `mm` and the rest in `1`;
- Source of Measurement, the tile;
- (`tbp-location`, `99COREAD`), the scanner's name for the location.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from highdicom.sr import ComprehensiveSR
from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes as standard

from pipelines.dicom.source import SourceObject
from pipelines.dicom.writing import NewObject, Reference, dataset_of
from pipelines.identity import PRODUCT, derived_uid
from pipelines.regions import concepts
from pipelines.regions.writers import content
from pipelines.regions.writers.content import MODIFIER, ContentNode, coded
from pipelines.regions.writers.report import language_and_observer, measurement_report
from pipelines.skin.lesions import Lesions
from pipelines.skin.tiles import Tile
from pipelines.skin.vocabulary import (
    LOCATION,
    MEASURES,
    SKIN_LESION,
    TILE_MM,
    TILE_TYPE,
    TOTAL_BODY_PHOTOGRAPHY,
    tracking_uid,
)

_EQUIPMENT = ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber", "SoftwareVersions")
_SUBSAMPLED = (1, 2)
"""Pillow's numbers for 4:2:2 and 4:2:0, both of which DICOM calls YBR_FULL_422 (PS3.5 8.2.1)."""


@dataclass(frozen=True)
class CaptureWriter:
    """Writes the objects of one capture."""

    study: dict[str, Any]
    """The patient, study and equipment attributes of every object."""
    created: datetime

    def write(self, folder: Path, lesions: Lesions, tiles: Sequence[Tile | None]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        source = SourceObject(dataset_of(**self.study | {"SpecificCharacterSet": "ISO_IR 192"}))
        series = NewObject(
            source=source,
            sop_uid="",
            series_uid=self._uid("tiles"),
            series_number=1,
            description="Lesion tiles",
            created=self.created,
            equipment={key: value for key, value in self.study.items() if key in _EQUIPMENT},
        )
        references: dict[int, Reference] = {}
        for row, tile in enumerate(tiles):
            if tile:
                new = replace(series, sop_uid=self._uid("tile", row), instance_number=row + 1)
                dataset = self._photograph(new, tile, lesions, row)
                dataset.save_as(folder / f"tile-{row + 1:05}.dcm")
                references[row] = Reference.to(dataset)
        new = replace(
            series,
            sop_uid=self._uid("report"),
            series_uid=self._uid("reports"),
            series_number=2,
            description="Lesion measurements",
        )
        groups = [self._group(lesions, row, references.get(row)) for row in range(len(tiles))]
        measurement_report(
            new,
            language_and_observer(derived_uid(PRODUCT, "importer"), "Importer", PRODUCT),
            [content.container(concepts.IMAGING_MEASUREMENTS, groups)],
            list(references.values()),
            is_drawable=False,
            sr_class=ComprehensiveSR,
            PreliminaryFlag=None,
        ).save_as(folder / "lesions.dcm")

    def _uid(self, *parts: object) -> str:
        return derived_uid(self.study["StudyInstanceUID"], *parts)

    def _photograph(self, new: NewObject, tile: Tile, lesions: Lesions, row: int) -> Dataset:
        """highdicom has no class for photographs."""
        image, place = tile.image, lesions.places[row]
        # Other encodings than the scanner's own are stored decoded, so never compressed twice.
        is_kept = (
            isinstance(image, JpegImageFile)
            and get_sampling(image) in _SUBSAMPLED
            and "progressive" not in image.info
        )
        dataset = dataset_of(
            SOPClassUID=uid.VLPhotographicImageStorage,
            Modality="XC",
            ImageType=["DERIVED", "PRIMARY", "", TILE_TYPE],
            ImageComments=str(lesions.ids[row]),
            AnatomicRegionSequence=place.site and coded(place.site),
            ImageLaterality=place.side[0].upper() if place.side else "U",
            PatientOrientation="",
            AcquisitionContextSequence=[],
            PixelSpacing=[TILE_MM / image.height, TILE_MM / image.width],
            Rows=image.height,
            Columns=image.width,
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422" if is_kept else "RGB",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            LossyImageCompression="01" if image.format == "JPEG" else "",
            LossyImageCompressionMethod="ISO_10918_1" if image.format == "JPEG" else None,
            PixelData=encapsulate([tile.content]) if is_kept else tile.rgb.tobytes(),
        )
        new.complete(dataset)
        if is_kept:
            dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        return dataset

    def _group(self, lesions: Lesions, row: int, tile: Reference | None) -> ContentNode:
        label, place = str(lesions.ids[row]), lesions.places[row]
        items = [
            content.code(standard.DCM.Finding, SKIN_LESION),
            content.code(concepts.METHOD, TOTAL_BODY_PHOTOGRAPHY, MODIFIER),
        ]
        if place.site:
            items.append(content.finding_site(place.site, place.side))
        for measure, value in zip(MEASURES, lesions.measures[row].tolist(), strict=True):
            if math.isfinite(value):
                items.append(content.number(measure.concept, value, measure.unit))
        if tile:
            items.append(content.image(standard.DCM.SourceOfMeasurement, tile))
        if place.location:
            items.append(content.text(LOCATION, place.location))
        tracking = tracking_uid(self.study["StudyInstanceUID"], label)
        return content.group(label, tracking, items, "1501")
