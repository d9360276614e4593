"""Lines and labels on a stack's images, as a Grayscale Softcopy Presentation State (PS3.3 A.33.1).

Most PACS draw one on the original images, including many that cannot draw a segmentation.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from highdicom import ModalityLUTTransformation, PresentationLUTTransformation, pr
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from pipelines.arrays import Floats
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.charsets import valid_text
from pipelines.dicom.writing import NewObject, Reference, dataset_of, stand_in
from pipelines.imaging.study import Frame, Stack
from pipelines.regions.writers.frames import reference_to, source_images


def annotation(
    stack: Stack,
    frame: Frame,
    layer: pr.GraphicLayer,
    graphics: Sequence[tuple[str, Floats]],
    label: str,
    anchor: Floats,
) -> pr.GraphicAnnotation:
    """Draw graphics, each a type and its (column, row) points, and any label on one frame."""
    rows, columns = map(int, stack.grid.shape[1:])
    # highdicom refuses points beyond the image, where a reader's ellipse may reach.
    lines = [pr.GraphicObject(kind, at.clip(0, (columns, rows)), "PIXEL") for kind, at in graphics]
    x, y = anchor.clip(0, (columns, rows)).tolist()
    words = pr.TextObject("-", "PIXEL", anchor_point=(x, y), anchor_point_visible=False)
    words.UnformattedTextValue = valid_text(label, "ST")  # and a backslash, which is valid here
    image = stand_in(Rows=rows, Columns=columns)
    item = pr.GraphicAnnotation([image], layer, None, None, lines, [words] if label else None)
    item.add_new("ReferencedImageSequence", "SQ", [reference_to(frame).item()])
    for line, (kind, points) in zip(lines, graphics, strict=True):
        line.GraphicData = points.ravel().tolist()
        if kind == "POINT" or (kind == "POLYLINE" and (points[0] != points[-1]).any()):
            del line.GraphicFilled  # only a closed shape may have it
    return item


def presentation_state(
    new: NewObject,
    stack: Stack,
    frames: Iterable[Frame],
    shown: Frame,
    layers: Sequence[pr.GraphicLayer],
    annotations: Sequence[pr.GraphicAnnotation],
    **attributes: Any,
) -> Dataset:
    """Build a presentation state for `frames`, which makes them look as `shown` does."""
    dataset = pr.GrayscaleSoftcopyPresentationState(
        source_images(stack, [0]), content_label="MARKS", **_greyscale(shown), **new.arguments()
    )
    area = dataset.DisplayedAreaSelectionSequence[0]
    del area.PresentationPixelAspectRatio, area.PixelOriginInterpretation  # pixels may be oblong
    area.update(dataset_of(PresentationPixelSpacing=stack.grid.spacing_mm[1:]))
    numbers: dict[Reference, list[int]] = {}
    for frame in frames:
        image = reference_to(Frame(frame.instance))
        numbers.setdefault(image, []).extend([frame.number] if frame.number else [])
    images = [image.item() for image in numbers]
    for item, listed in zip(images, numbers.values(), strict=True):
        item.update(dataset_of(ReferencedFrameNumber=listed or None))
    new.complete(
        dataset,
        ReferencedSeriesSequence={
            "SeriesInstanceUID": stack.series_uid,
            "ReferencedImageSequence": images,
        },
        GraphicLayerSequence=layers,
        GraphicAnnotationSequence=annotations,
        Laterality=stack.laterality if stack.laterality in ("L", "R") else "",
        **attributes,
    )
    return dataset


def _greyscale(frame: Frame) -> dict[str, Any]:
    """The image's own rescale and window, which a state overrides even by silence (PS3.4 N.2.1)."""
    header = frame.instance.header()
    rescale = _holder(header, frame, "PixelValueTransformationSequence")
    window = _holder(header, frame, "FrameVOILUTSequence")
    slope, intercept = _first(rescale, "RescaleSlope", 1), _first(rescale, "RescaleIntercept", 0)
    centre, width = _first(window, "WindowCenter", 0), _first(window, "WindowWidth", 0)
    if width < 1:
        stored = pixel_array(frame.instance.dataset(), index=(frame.number or 1) - 1)
        low, high = np.percentile(stored * slope + intercept, [0.5, 99.5])
        centre, width = (low + high) / 2, max(high - low, 1)
    shape = "INVERSE" if header.get("PhotometricInterpretation") == "MONOCHROME1" else "IDENTITY"
    unit = "HU" if header.get("Modality") == "CT" else "US"
    modality = ModalityLUTTransformation(float(intercept), float(slope), unit)
    return {
        "modality_lut_transformation": modality if "RescaleSlope" in rescale else None,
        "voi_lut_transformations": [pr.SoftcopyVOILUTTransformation(centre, width)],
        "presentation_lut_transformation": PresentationLUTTransformation(shape),
    }


def _holder(header: Dataset, frame: Frame, group: str) -> Any:
    """The frame's functional group in an enhanced image; the header itself in a classic one."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[(frame.number or 1) - 1 :][:1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(group):
            return groups[group][0]
    return header


def _first(dataset: Dataset, keyword: str, default: float) -> float:
    stored = dataset.get_item(keyword).value if keyword in dataset else None
    number = Attributes({keyword: stored or b""}).number(keyword)
    return default if number is None else number
