"""Writes the lists of docs/conformance.md: `python -m tests.net.conformance`."""

import re
from itertools import groupby
from pathlib import Path

from pydicom.uid import UID

from node.config import Settings
from node.net import classes
from node.net.dimse import association, messages, upper_layer
from node.net.query_retrieve import IMAGE_KEYS, MAX_MATCHES, SERIES_KEYS, STUDY_KEYS, UNIQUE_KEYS
from node.net.web import multipart
from node.receive import admission
from node.results.objects.sr_class import SR_CLASSES
from pipelines.dicom import limits
from pipelines.identity import IMPLEMENTATION_CLASS_UID
from pipelines.registry import pipeline_names

PAGE = Path(__file__).parents[2] / "docs" / "conformance.md"
STORAGE_ROOT = "1.2.840.10008.5.1.4.1.1"
# The standard's names, shortened, and one for each family.
SYNTAX_NAMES = {
    "JPEG Lossless": "JPEG Lossless",
    "JPEG-LS Lossless": "JPEG-LS Lossless",
    "JPEG-LS": "JPEG-LS Near-Lossless",
    "JPEG 2000 Part 2": "JPEG 2000 Part 2",
    "JPEG 2000 Image Compression (Lossless": "JPEG 2000 Lossless",
    "JPEG 2000": "JPEG 2000",
    "High-Throughput JPEG 2000 Image Compression (Lossless": "HTJ2K Lossless",
    "High-Throughput JPEG 2000 with": "HTJ2K Lossless",
    "High-Throughput": "HTJ2K",
    "JPEG ": "Lossy JPEG",
    "Deflated": "Deflated",
    "MPEG2": "MPEG-2",
    "Fragmentable MPEG2": "MPEG-2",
    "MPEG-4": "MPEG-4",
    "Fragmentable MPEG-4": "MPEG-4",
    "HEVC": "HEVC",
}
CLASS_NAMES = {
    "2": "CT",
    "4": "MR",
    "7": "Secondary Capture",
    "11": "Presentation states",
    "66": "Raw data and segmentations",
    "88": "Reports and key objects",
}


def blocks():
    """The generated parts of the page, by name."""
    settings = Settings()
    receive = settings.receive
    rejections = (admission.UNKNOWN_SENDER, admission.UNKNOWN_CALLED_TITLE, admission.TOO_MANY)
    both = (classes.VERIFICATION, classes.STORAGE_COMMITMENT)
    titles = (receive.ae_title, *map(settings.ae_title_of, sorted(pipeline_names())))
    keys = zip(UNIQUE_KEYS.items(), (STUDY_KEYS, SERIES_KEYS, IMAGE_KEYS), strict=True)
    return {
        "services": _bullets(
            f"{UID(uid).name} ({uid}), as {'SCU and SCP' if uid in both else 'SCU'}"
            for uid in (*both, classes.FIND, classes.MOVE, classes.GET)
        ),
        "identity": _bullets(
            [
                f"Implementation Class UID: {IMPLEMENTATION_CLASS_UID}",
                f"Implementation Version Name: {association.IMPLEMENTATION_VERSION}",
                f"AE titles, on port {receive.port}: {', '.join(titles)}",
            ]
        ),
        "limits": _bullets(
            [
                f"{receive.max_associations} associations at once (a setting)",
                f"{receive.request_timeout_s:g} s for the handshake and request, and "
                f"{receive.idle_timeout_s:g} s of silence (settings)",
                f"{receive.max_object_mb:,g} MiB in an object, {receive.max_study_mb:,g} MiB and "
                f"{receive.max_study_objects:,} objects in a study, and "
                f"{receive.min_free_mb:,} MiB kept free (settings)",
                f"{admission.MAX_UNNAMED_CONNECTIONS} connections that have no association yet",
                f"{_size(association.MAX_PDU_BYTES)} in a P-DATA PDU, and "
                f"{_size(upper_layer.LARGEST_CONTROL_PDU_BYTES)} in any other",
                f"{_size(messages.LARGEST_MESSAGE_BYTES)} in a message other than C-STORE",
                f"{limits.MAX_ELEMENTS:,} elements, {limits.MAX_FRAMES:,} frames and "
                f"{limits.MAX_NESTING} nested sequences in an object",
                f"{_size(limits.MAX_INFLATED_BYTES)} in a deflated object, once inflated",
                f"{multipart.MAX_PARTS:,} parts in a DICOMweb body, and "
                f"{MAX_MATCHES:,} matches to a query",
            ]
        ),
        "rejections": _bullets(
            f"{r.result}, {r.source}, {r.diagnostic}: {r.why}" for r in rejections
        ),
        "keys": _bullets(
            f"{level}: {', '.join((unique, *others))}" for (level, unique), others in keys
        ),
        "reports": _bullets(f"{uid.name}: {uid}" for uid in SR_CLASSES),
        "syntaxes": _syntaxes(),
        "classes": _retrieved_classes(),
    }


def with_blocks(page):
    for name, text in blocks().items():
        block = f"<!-- {name} -->\n{text}\n<!-- end -->"
        page, found = re.subn(f"<!-- {name} -->.*?<!-- end -->", block, page, flags=re.DOTALL)
        assert found == 1, name
    return page


def _syntaxes():
    def family(uid):
        named = (name for start, name in SYNTAX_NAMES.items() if uid.name.startswith(start))
        return next(named, uid.name)

    offered = (*classes.UNCOMPRESSED, *classes.RETRIEVED_SYNTAXES)
    return _bullets(
        f"{name}: {', '.join(f'**{uid}**' if uid in offered else uid for uid in run)}"
        for name, run in groupby(classes.TRANSFER_SYNTAXES, family)
    )


def _retrieved_classes():
    def family(uid):
        if not uid.startswith(STORAGE_ROOT):
            return "Siemens' and Philips' private classes"
        arc = uid.removeprefix(STORAGE_ROOT).split(".")[1]
        return CLASS_NAMES.get(arc, UID(uid).name.removesuffix(" Storage"))

    offered = sorted((*classes.RETRIEVED_IMAGES, *classes.RETRIEVED_OTHERS), key=_numbers)
    return _bullets(f"{name}: {', '.join(run)}" for name, run in groupby(offered, family))


def _bullets(lines):
    return "\n".join(f"- {line}" for line in lines)


def _numbers(uid):
    return list(map(int, uid.split(".")))


def _size(count):
    return f"{count >> 20} MiB" if count >> 20 else f"{count >> 10} KiB"


if __name__ == "__main__":
    PAGE.write_text(with_blocks(PAGE.read_text()))
