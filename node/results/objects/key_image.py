"""Drawn pages as Secondary Capture images, and back as PNG."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
from highdicom.sc import SCImage
from PIL import Image
from pydicom import DataElement, Dataset, dcmread
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless

from node.results.author import Author
from node.results.context import ResultContext
from node.results.drawing.pages import Letterhead, draw_findings, draw_notice
from node.results.wording import REFUSAL, RESEARCH_NOTICE, context_notes
from pipelines.dicom.writing import NewObject
from pipelines.findings import Findings
from pipelines.parallel import thread_count


def key_images(
    findings: Findings,
    context: ResultContext,
    author: Author,
    series_offset: int,
    *,
    advice: str | None,
) -> list[Dataset]:
    """Draw the pages of a result. `advice` is None unless the findings are a refusal."""
    letterhead = Letterhead.of(author)
    notes = tuple(context_notes(context))
    if advice is None:
        pages = draw_findings(findings, letterhead, notes)
    else:
        reason = findings.summary.removeprefix(f"{REFUSAL}. ")
        pages = [draw_notice(REFUSAL, reason, advice, letterhead, notes)]
    description = "key images" if advice is None else REFUSAL
    return [
        secondary_capture(author.new(series_offset, description, number), page, findings.summary)
        for number, page in enumerate(pages, 1)
    ]


def secondary_capture(new: NewObject, page: Image.Image, words: str) -> Dataset:
    """Build a Secondary Capture image of a page, with what it says as its comment."""
    pixels = np.asarray(page)
    dataset = SCImage(
        pixels,
        "RGB",
        8,
        "PATIENT",
        "1.2",
        patient_orientation=("L", "F"),
        **new.arguments(),
    )
    new.complete(
        dataset,
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        Laterality="",
        PatientOrientation="",  # highdicom requires one, but a page has none
        ImageComments=f"{words} {RESEARCH_NOTICE}",
        BurnedInAnnotation="NO",  # of the patient's identity, that is
        DateOfSecondaryCapture=None,
        TimeOfSecondaryCapture=None,
    )
    # JPEG 2000's reversible colour transform codes grey once. JPEG-LS would give twice the bytes.
    dataset.PhotometricInterpretation = "YBR_RCT"
    # pydicom's own encoder uses one core.
    stream = imagecodecs.jpeg2k_encode(
        pixels,
        codecformat="j2k",
        reversible=True,
        mct=True,
        resolutions=2,  # more make text larger
        numthreads=thread_count(),
    )
    frames = encapsulate([bytes(stream)])
    dataset["PixelData"] = DataElement("PixelData", "OB", frames, is_undefined_length=True)
    dataset.file_meta.TransferSyntaxUID = JPEG2000Lossless
    return dataset


def key_image_png(stored: Path | Dataset) -> bytes:
    """Turn a key image, or the file it was saved to, into PNG."""
    dataset = stored if isinstance(stored, Dataset) else dcmread(stored)
    png = BytesIO()
    Image.fromarray(dataset.pixel_array).save(png, "PNG", compress_level=1)
    return png.getvalue()
