"""Drawn pages as Secondary Capture images, and back as PNG."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset, dcmread
from pydicom.uid import SecondaryCaptureImageStorage

from node.results.author import Author
from node.results.context import ResultContext
from node.results.wording import REFUSAL, RESEARCH_NOTICE, context_notes
from pipelines.findings import Findings

if TYPE_CHECKING:
    from PIL.Image import Image


def key_images(
    findings: Findings,
    context: ResultContext,
    author: Author,
    series_offset: int,
    *,
    advice: str | None,
) -> list[Dataset]:
    """`advice` is None unless the findings are a refusal."""
    from node.results.drawing.pages import Letterhead, draw_findings, draw_notice

    letterhead = Letterhead.of(author)
    notes = tuple(context_notes(context))
    if advice is None:
        pages = draw_findings(findings, letterhead, notes)
    else:
        reason = findings.summary.removeprefix(f"{REFUSAL}. ")
        pages = [draw_notice(REFUSAL, reason, advice, letterhead, notes)]
    description = "key images" if advice is None else REFUSAL
    return [
        secondary_capture(page, findings.summary, author, series_offset, description, number)
        for number, page in enumerate(pages, 1)
    ]


def secondary_capture(
    page: Image, words: str, author: Author, series_offset: int, description: str, number: int = 1
) -> Dataset:
    item = {
        "ImageType": ["DERIVED", "SECONDARY"],
        "ConversionType": "WSD",
        "Laterality": "",
        "PatientOrientation": "",
        "ImageComments": f"{words} {RESEARCH_NOTICE}",
        "BurnedInAnnotation": "NO",  # of the patient's identity, that is
        "Rows": page.height,
        "Columns": page.width,
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "RGB",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    dataset = author.dataset(
        item,
        sop_class_uid=SecondaryCaptureImageStorage,
        modality="OT",
        series_offset=series_offset,
        description=description,
        number=number,
    )
    dataset.add_new("PixelData", "OB", page.tobytes())
    return dataset


def key_image_png(stored: Path | Dataset) -> bytes:
    """A key image, or the file it was saved to, as PNG."""
    from PIL import Image

    dataset = stored if isinstance(stored, Dataset) else dcmread(stored)
    png = BytesIO()
    page = Image.frombytes("RGB", (dataset.Columns, dataset.Rows), dataset.PixelData)
    page.save(png, "PNG", compress_level=1)
    return png.getvalue()
