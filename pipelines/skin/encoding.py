"""Writes a capture: a VL Photographic image for each tile, and a TID 1500 report of the lesions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from pydicom import uid
from pydicom.encaps import encapsulate

from pipelines.encoding import concepts, content
from pipelines.encoding.charsets import UTF_8
from pipelines.encoding.content import CONTAINS, CONTEXT, MODIFIER
from pipelines.encoding.elements import Item, to_dataset
from pipelines.identity import PRODUCT, derived_uid
from pipelines.skin.lesions import Lesions
from pipelines.skin.tiles import Tile
from pipelines.skin.vocabulary import (
    LOCATION,
    MEASURES,
    SKIN_LESION,
    TILE_MM,
    TILE_TYPE,
    TOTAL_BODY_PHOTOGRAPHY,
    BodyLocation,
    tracking_uid,
)

_SUBSAMPLED = (1, 2)
"""Pillow's numbers for 4:2:2 and 4:2:0, both of which DICOM calls YBR_FULL_422 (PS3.5 8.2.1)."""


@dataclass(frozen=True)
class CaptureWriter:
    study: Item
    """The patient, study and equipment attributes of every object."""
    created: datetime

    def write(self, folder: Path, lesions: Lesions, tiles: Sequence[Tile | None]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        references: list[Item | None] = []
        for row, tile in enumerate(tiles):
            path = folder / f"tile-{row + 1:05}.dcm"
            references.append(self._write_tile(path, tile, lesions, row) if tile else None)
        to_dataset(self._report(lesions, references), UTF_8).save_as(folder / "lesions.dcm")

    def _uid(self, *parts: object) -> str:
        return derived_uid(self.study["StudyInstanceUID"], *parts)

    def _write_tile(self, path: Path, tile: Tile, lesions: Lesions, row: int) -> Item:
        image, place = tile.image, lesions.places[row]
        # Other encodings than the scanner's own are stored decoded, so never compressed twice.
        is_kept = (
            isinstance(image, JpegImageFile)
            and get_sampling(image) in _SUBSAMPLED
            and "progressive" not in image.info
        )
        item = self.study | {
            "SOPClassUID": uid.VLPhotographicImageStorage,
            "SOPInstanceUID": self._uid("tile", row),
            "Modality": "XC",
            "SeriesInstanceUID": self._uid("tiles"),
            "SeriesNumber": 1,
            "SeriesDescription": "Lesion tiles",
            "InstanceNumber": row + 1,
            "ImageType": ["DERIVED", "PRIMARY", "", TILE_TYPE],
            "ImageComments": str(lesions.ids[row]),
            "AnatomicRegionSequence": place.site,
            "ImageLaterality": place.side[0].upper() if place.side else "U",
            "PatientOrientation": "",
            "AcquisitionContextSequence": [],
            "PixelSpacing": [TILE_MM / image.height, TILE_MM / image.width],
            "Rows": image.height,
            "Columns": image.width,
            "SamplesPerPixel": 3,
            "PhotometricInterpretation": "YBR_FULL_422" if is_kept else "RGB",
            "PlanarConfiguration": 0,
            "BitsAllocated": 8,
            "BitsStored": 8,
            "HighBit": 7,
            "PixelRepresentation": 0,
            "LossyImageCompression": "01" if image.format == "JPEG" else "",
            "LossyImageCompressionMethod": "ISO_10918_1" if image.format == "JPEG" else None,
        }
        dataset = to_dataset(item, UTF_8)
        if is_kept:
            dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        pixels = encapsulate([tile.content]) if is_kept else tile.rgb.tobytes()
        dataset.add_new("PixelData", "OB", pixels)
        dataset.save_as(path)
        return {
            "ReferencedSOPClassUID": item["SOPClassUID"],
            "ReferencedSOPInstanceUID": item["SOPInstanceUID"],
        }

    def _report(self, lesions: Lesions, references: Sequence[Item | None]) -> Item:
        tiles = [reference for reference in references if reference]
        library = [content.reference(None, tile) for tile in tiles]
        groups = [
            content.container(concepts.MEASUREMENT_GROUP, self._group(lesions, row, tile), "1501")
            for row, tile in enumerate(references)
        ]
        children = [
            content.code(MODIFIER, concepts.LANGUAGE, concepts.ENGLISH),
            content.code(CONTEXT, concepts.OBSERVER_TYPE, concepts.DEVICE),
            content.uid(CONTEXT, concepts.DEVICE_UID, derived_uid(PRODUCT, "importer")),
            content.code(MODIFIER, concepts.PROCEDURE_REPORTED, concepts.IMAGING_PROCEDURE),
            content.container(
                concepts.IMAGE_LIBRARY,
                [content.container(concepts.IMAGE_LIBRARY_GROUP, library)] if tiles else [],
            ),
            content.container(concepts.IMAGING_MEASUREMENTS, groups),
        ]
        evidence = {
            "StudyInstanceUID": self.study["StudyInstanceUID"],
            "ReferencedSeriesSequence": {
                "SeriesInstanceUID": self._uid("tiles"),
                "ReferencedSOPSequence": tiles,
            },
        }
        return {
            **self.study,
            # Under the usual title OHIF throws on groups without coordinates.
            **content.container(concepts.ANALYSIS_REPORT, children, "1500"),
            "RelationshipType": None,
            "SOPClassUID": uid.ComprehensiveSRStorage,
            "SOPInstanceUID": self._uid("report"),
            "Modality": "SR",
            "SeriesInstanceUID": self._uid("reports"),
            "SeriesNumber": 2,
            "SeriesDescription": "Lesion measurements",
            "InstanceNumber": 1,
            "ContentDate": f"{self.created:%Y%m%d}",
            "ContentTime": f"{self.created:%H%M%S}",
            "CompletionFlag": "COMPLETE",
            "VerificationFlag": "UNVERIFIED",
            "ReferencedPerformedProcedureStepSequence": [],
            "PerformedProcedureCodeSequence": [],
            "CurrentRequestedProcedureEvidenceSequence": evidence if tiles else None,
        }

    def _group(self, lesions: Lesions, row: int, tile: Item | None) -> Iterator[Item]:
        label: str = str(lesions.ids[row])
        place: BodyLocation = lesions.places[row]
        yield content.text(CONTEXT, concepts.TRACKING_ID, label)
        tracking = tracking_uid(self.study["StudyInstanceUID"], label)
        yield content.uid(CONTEXT, concepts.TRACKING_UID, tracking)
        yield content.code(CONTAINS, concepts.FINDING, SKIN_LESION)
        yield content.code(MODIFIER, concepts.METHOD, TOTAL_BODY_PHOTOGRAPHY)
        if place.site:
            sides = [concepts.SIDES[place.side]] if place.side else []
            modifiers = (content.code(MODIFIER, concepts.LATERALITY, side) for side in sides)
            yield content.code(MODIFIER, concepts.FINDING_SITE, place.site, modifiers)
        for measure, value in zip(MEASURES, lesions.measures[row].tolist(), strict=True):
            if math.isfinite(value):
                yield content.number(CONTAINS, measure.concept, value, measure.unit)
        if tile:
            yield content.reference(concepts.SOURCE, tile)
        if place.location:
            yield content.text(CONTAINS, LOCATION, place.location)
