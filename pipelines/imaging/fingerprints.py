"""What an analysis reads of an object, so that a copy in another encoding can be told for one.

The ledger keeps fingerprints for years: one that changes makes an expired image look new.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.pixels.utils import iter_pixels
from xxhash import xxh3_128, xxh3_128_hexdigest

from pipelines.arrays import Floats
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.decoding import read_frames
from pipelines.dicom.parser import ParsedHeader, parse_file
from pipelines.dicom.tags import STANDARD
from pipelines.imaging.objects import ObjectRole, read_object
from pipelines.imaging.study import Instance

_VRS = {name: dictionary_VR(tag) for tag, name in STANDARD.items()} | {
    "SiemensXABValue": "FD",
    "GESaturation": "SS",
    "GEComponent": "SS",
    "PhilipsBValue": "FL",
    "PhilipsScaleSlope": "FL",
}
_BINARY_BYTES = {"US": 2, "SS": 2, "UL": 4, "SL": 4, "FL": 4, "OF": 4, "FD": 8, "OD": 8}
_TEXT = frozenset({"SH", "LO", "ST", "LT", "UT", "UC", "PN"})
_ENCODING = frozenset(
    [
        "MediaStorageSOPClassUID",
        "MediaStorageSOPInstanceUID",
        "TransferSyntaxUID",
        "SpecificCharacterSet",
        "BitsAllocated",
        "BitsStored",
        "PixelRepresentation",
        "PlanarConfiguration",
        "PhotometricInterpretation",
        "LossyImageCompression",
        "RequestedProcedurePriority",
        "Request.RequestedProcedurePriority",
    ]
)
_CHANGED_BY_LOSSY_CODECS = frozenset(
    {"ImageType", "RescaleSlope", "RescaleIntercept", "RescaleType"}
)
_DRAWN = [
    "SegmentSequence",
    "SegmentationType",
    "MaximumFractionalValue",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
    "StructureSetROISequence",
    "ROIContourSequence",
    "RTROIObservationsSequence",
    "GraphicAnnotationSequence",
    "DisplayedAreaSelectionSequence",
    "ImageRotation",
    "ImageHorizontalFlip",
    "ConceptNameCodeSequence",
    "ContentSequence",
]
_READ_BEYOND_SCANS = (
    range(0x00080012, 0x00080014),  # when it was made
    range(0x00081115, 0x00081116),  # the series that it refers to
    range(0x00081200, 0x00081201),
    range(0x00101010, 0x00101011),  # the patient's age
    range(0x00281101, 0x00281224),  # a palette
    range(0x0040A000, 0x0040B000),  # a report
    range(0x00620000, 0x00710000),  # segments and graphics
    range(0x30060000, 0x30070000),  # a structure set
    range(0x52000000, 0x52010000),  # functional groups
)
"""Of annotations and photographs. What an archive adds for its own bookkeeping lies elsewhere."""
_SKETCH_SIDE = 8
_LOSSY_SHARE, _LOSSY_LEVELS = 0.02, 2
"""How far compression may move a block's mean: a share of the image's range, and rounding."""


@dataclass(frozen=True)
class Fingerprint:
    """Digests of an object's content, the same in every lossless transfer syntax."""

    header: str
    """Of the patient, the geometry and all else that a lossy copy keeps as well."""
    values: str
    is_lossy: bool
    sketch: str
    """The range of the pixels, then their means over 8 by 8 blocks: float32, in hex."""

    def is_same(self, other: Fingerprint) -> bool:
        return (self.header, self.values) == (other.header, other.values)

    def is_lossy_copy_of(self, original: Fingerprint) -> bool:
        if not (self.is_lossy and self.sketch and self.header == original.header):
            return False
        mine, its = (np.frombuffer(bytes.fromhex(one.sketch), "<f4") for one in (self, original))
        # A 12-bit codec shifts or stretches an MR image's values, and does not say by how much.
        differences = (mine[1:] * gain - its[1:] for gain in (1, its[0] / (mine[0] or 1)))
        moved = min(np.abs(difference - difference.mean()).max() for difference in differences)
        return bool(moved <= _LOSSY_SHARE * its[0] + _LOSSY_LEVELS)


def read_fingerprint(path: Path) -> Fingerprint:
    """Computes a file's fingerprint. A damaged file raises what the readers and decoders do."""
    found, parsed = read_object(path), ParsedHeader()
    parse_file(path, parsed)
    header, order = parsed.attributes, parsed.attributes.order
    charset = {"SpecificCharacterSet": parsed.raw.get("SpecificCharacterSet", b"")}
    own, *frames = (
        _plain_header({**charset, **raw}, order) for raw in (parsed.raw, *parsed.frames)
    )
    scale = [own.pop(name, None) for name in sorted(_CHANGED_BY_LOSSY_CODECS)]
    described = _digest([sorted(one.items()) for one in (own, *frames)])
    if found.instance is None:
        raise ValueError("The object cannot be read")
    if found.role is not ObjectRole.IMAGE:
        dataset = found.instance.dataset()
        tags = [t for t in dataset.keys() if any(int(t) in span for span in _READ_BEYOND_SCANS)]  # noqa: SIM118
        described = _digest(described, list(_elements(dataset, sorted(tags), with_uids=True)))
        if found.role is not ObjectRole.PHOTOGRAPH:
            return Fingerprint(described, _segments(dataset), False, "")
    values, sketch = _pixels(found.instance, header)
    return Fingerprint(described, _digest(values, scale), found.is_lossy, sketch)


def drawing_digest(dataset: Dataset) -> str:
    """A digest of what an annotation draws and says, whatever its UIDs and its patient."""
    return _digest(list(_elements(dataset, _DRAWN, with_uids=False)), _segments(dataset))


def _digest(*parts: object) -> str:
    return xxh3_128_hexdigest(repr(parts).encode())


def _plain_header(raw: Mapping[str, bytes], order: str) -> dict[str, object]:
    header = Attributes(raw, order)
    names = (name for name in raw if name not in _ENCODING)
    plain = {name: _plain(header, name, _VRS.get(name.rpartition(".")[2], "")) for name in names}
    return {name: value for name, value in plain.items() if value}


def _plain(header: Attributes, name: str, vr: str) -> object:
    """A value apart from its byte order, character set, padding and way of writing numbers."""
    value = header.raw[name]
    if (size := _BINARY_BYTES.get(vr[:2])) and not len(value) % size:
        return np.frombuffer(value, f"{header.order}u{size}").astype(f"<u{size}").tobytes()
    if vr in ("DS", "IS"):
        return header.numbers(name)
    if vr in _TEXT:
        return header.text(name).rstrip("^=" if vr == "PN" else "")
    return value.strip(b" \0")


def _elements(
    dataset: Dataset, keys: Iterable[str | int], *, with_uids: bool
) -> Iterator[tuple[int, object]]:
    for key in keys:
        stored = dataset.get_item(key) if key in dataset else None
        if stored is None or not (stored.tag.element and dictionary_has_tag(stored.tag)):
            continue
        vr, value = dictionary_VR(stored.tag), stored.value
        if vr == "SQ":
            items = dataset[stored.tag].value
            value = [list(_elements(one, sorted(one.keys()), with_uids=with_uids)) for one in items]
        elif vr == "UI" and not with_uids:
            continue
        elif vr in _TEXT or isinstance(stored, DataElement):
            value = str(dataset[stored.tag].value or "").strip()
        else:
            # pydicom takes seconds to convert a structure set's numbers.
            order = "<" if stored.is_little_endian else ">"
            value = _plain(Attributes({"": stored.value or b""}, order), "", vr)
        if value:
            yield int(stored.tag), value


def _segments(dataset: Dataset) -> str:
    digest = xxh3_128()
    if "PixelData" not in dataset:
        return ""
    if dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed:
        digest.update(dataset.PixelData.rstrip(b"\0"))
    else:
        for frame in iter_pixels(dataset):
            digest.update(frame.astype("<u2").tobytes())
    return digest.hexdigest()


def _pixels(instance: Instance, header: Attributes) -> tuple[str, str]:
    assert instance.pixels
    form, digest = instance.pixels.format, xxh3_128()
    digest.update(b"" if form.samples > 1 else form.photometric.encode())
    means, spread = np.zeros(_SKETCH_SIDE**2), 0.0
    for frame in read_frames(instance.path, instance.pixels, range(form.frames)):
        digest.update(frame.astype("<f8" if form.dtype.kind == "f" else "<i4").tobytes())
        finite = np.nan_to_num(frame, posinf=0, neginf=0)
        means += _block_means(finite) / form.frames
        spread = max(spread, float(finite.max()) - float(finite.min()))
    slope, intercept = header.number("RescaleSlope") or 1, header.number("RescaleIntercept") or 0
    sketch = np.array([spread * abs(slope), *(means * slope + intercept)], "<f4")
    return digest.hexdigest(), sketch.tobytes().hex()


def _block_means(frame: NDArray[Any]) -> Floats:
    for axis in (0, 1):
        starts = np.arange(_SKETCH_SIDE) * frame.shape[axis] // _SKETCH_SIDE
        counts = np.maximum(np.diff(starts, append=frame.shape[axis]), 1)
        sums = np.add.reduceat(frame, starts, axis, np.float64)
        frame = (sums.swapaxes(axis, -1) / counts).swapaxes(axis, -1)
    return np.asarray(frame.reshape(_SKETCH_SIDE**2, -1).mean(axis=1), np.float64)
