"""One mask as the many kinds of SEG and RTSTRUCT that tools write."""

import zlib
from functools import partial

import highdicom
import numpy as np
import pydicom
from imagecodecs import packbits_encode
from pydicom import uid
from pydicom.encaps import encapsulate

from pipelines.phantoms.annotations import write_rtstruct, write_seg
from tests.support.regions import edited


def highdicom_seg(path, stack, mask, *, kind="BINARY", change=None, **options):
    mass = highdicom.sr.CodedConcept("4147007", "SCT", "Mass")
    highdicom.seg.Segmentation(
        [instance.header() for instance in stack.instances],
        mask.full().astype(np.uint8),
        kind,
        [highdicom.seg.SegmentDescription(1, "Lesion", mass, mass, "MANUAL")],
        *("1.2.3", 1, highdicom.UID(), 1, "maker", "model", "1", "1"),
        **options,
    ).save_as(path)
    return edited(path, change) if change else path


def frames_of(dataset):
    return dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)


def packed(frame):
    return np.packbits(frame.ravel(), bitorder="little").tobytes()


def run_length(data):
    return np.array([1, 64, *[0] * 14], "<u4").tobytes() + packbits_encode(data)


def store_frames(syntax, encode):
    def change(dataset):
        dataset.PixelData = encapsulate([encode(frame) for frame in frames_of(dataset)])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = syntax

    return change


def deflated_frames(path, stack, mask):
    """pydicom does not write this syntax, so another of its length stands in until it is saved."""
    change = store_frames(uid.RLELossless, lambda frame: zlib.compress(packed(frame), wbits=-15))
    content = highdicom_seg(path, stack, mask, change=change).read_bytes()
    old, new = b"UI\x14\x001.2.840.10008.1.2.5\0", b"UI\x16\x001.2.840.10008.1.2.8.1\0"
    assert content.count(old) == 1
    path.write_bytes(content.replace(old, new))
    return path


def each_frame_on_a_byte(dataset):
    """Left as it is if that makes it no longer, since nothing then tells it from the standard."""
    data = b"".join(map(packed, frames_of(dataset)))
    if len(data) > len(dataset.PixelData):
        dataset.PixelData = data


def holding(value):
    def change(dataset):
        dataset.PixelData = ((frames_of(dataset) > 0) * value).astype(np.uint8).tobytes()

    return change


def made_up_frame(dataset):
    def replace(_, element):
        if element.keyword.endswith("FrameOfReferenceUID"):
            element.value = "1.2.3.4"

    dataset.walk(replace)


def own_study(dataset):
    dataset.StudyInstanceUID = "1.2.3.5"


def removing(*keywords):
    def remove(parent, element):
        if element.keyword in keywords:
            del parent[element.tag]

    return lambda dataset: dataset.walk(remove)


def exclusive_or(dataset):
    for contour in dataset.ROIContourSequence[0].ContourSequence:
        contour.ContourGeometricType = "CLOSEDPLANAR_XOR"


def backwards(dataset):
    structure = dataset.ROIContourSequence[0]
    structure.ContourSequence = list(structure.ContourSequence)[::-1]
    for contour in structure.ContourSequence:
        contour.ContourData = np.reshape(contour.ContourData, (-1, 3))[::-1].ravel().tolist()


def written(write, change=lambda dataset: None):
    return lambda path, stack, mask: edited(write(path, stack, {"Lesion": mask}), change)


def _seg(kind="BINARY", syntax=uid.ExplicitVRLittleEndian, **options):
    return partial(highdicom_seg, kind=kind, transfer_syntax_uid=syntax, **options)


def _deflate(dataset):
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian


FORMS = {
    "binary": _seg(),
    "binary, implicit VR": _seg(syntax=uid.ImplicitVRLittleEndian),
    "binary, with its empty frames": _seg(omit_empty_frames=False),
    "binary, deflated": _seg(change=_deflate),
    "binary, deflated frames": deflated_frames,
    "binary, each frame on a byte": _seg(change=each_frame_on_a_byte),
    "binary, RLE of bits": _seg(
        change=store_frames(uid.RLELossless, lambda f: run_length(packed(f)))
    ),
    "binary, RLE of bytes": _seg(
        change=store_frames(uid.RLELossless, lambda f: run_length(f.tobytes()))
    ),
    "binary, JPEG 2000": _seg(syntax=uid.JPEG2000Lossless),
    "fractional": _seg("FRACTIONAL"),
    "fractional of 100": _seg("FRACTIONAL", max_fractional_value=100),
    "fractional, holding ones": _seg("FRACTIONAL", change=holding(1)),
    "fractional, RLE": _seg("FRACTIONAL", uid.RLELossless),
    "label map": _seg("LABELMAP"),
    "label map, JPEG-LS": _seg("LABELMAP", uid.JPEGLSLossless),
    "SEG, no slice spacing": written(write_seg, removing("SpacingBetweenSlices", "SliceThickness")),
    "SEG, made-up frame": written(write_seg, made_up_frame),
    "SEG, own study": written(write_seg, own_study),
    "RTSTRUCT": written(write_rtstruct),
    "RTSTRUCT, XOR": written(write_rtstruct, exclusive_or),
    "RTSTRUCT, backwards": written(write_rtstruct, backwards),
    "RTSTRUCT, naming no image": written(
        write_rtstruct, removing("ContourImageSequence", "RTReferencedStudySequence")
    ),
    "RTSTRUCT, made-up frame": written(write_rtstruct, made_up_frame),
    "RTSTRUCT, own study": written(write_rtstruct, own_study),
}
"""By name, functions of a path, a stack and a mask on it."""
