"""Writes the tables of docs/conformance.md: `python -m tests.net.conformance`."""

import re
from pathlib import Path

from pydicom._uid_dict import UID_dictionary
from pydicom.uid import UID

from node.config import Settings
from node.net import classes
from node.net.dimse import association, messages, upper_layer
from node.net.query_retrieve import MAX_MATCHES, SERIES_KEYS, STUDY_KEYS, UNIQUE_KEYS
from node.net.web import multipart
from node.receive import admission
from node.results.objects.sr_class import SR_CLASSES
from pipelines.dicom import limits
from pipelines.identity import IMPLEMENTATION_CLASS_UID
from pipelines.registry import pipeline_names

PAGE = Path(__file__).parents[2] / "docs" / "conformance.md"


def standard_storage_classes():
    """Names by UID."""
    named = {key: entry[0] for key, entry in UID_dictionary.items() if entry[1] == "SOP Class"}
    named[classes.LABEL_MAP_SEGMENTATION] = "Label Map Segmentation Storage"
    return {key: name for key, name in named.items() if name and classes.is_storage_class(key)}


def tables():
    settings = Settings()
    receive, stored = settings.receive, standard_storage_classes()
    retrieved = (*classes.RETRIEVED_IMAGES, *classes.RETRIEVED_OTHERS)
    services = (
        (classes.VERIFICATION, "yes", "yes"),
        (classes.STORAGE_COMMITMENT, "yes", "yes"),
        *((uid, "yes", "no") for uid in (classes.FIND, classes.MOVE, classes.GET)),
    )
    rejections = (admission.UNKNOWN_SENDER, admission.UNKNOWN_CALLED_TITLE, admission.TOO_MANY)
    return {
        "services": [
            ("SOP class", "UID", "SCU", "SCP"),
            *((UID(uid).name, uid, *roles) for uid, *roles in services),
        ],
        "identity": [
            ("Item", "Value"),
            ("Implementation Class UID", IMPLEMENTATION_CLASS_UID),
            ("Implementation Version Name", association.IMPLEMENTATION_VERSION),
            ("AE title and port", f"{receive.ae_title}, {receive.port}"),
            (
                "AE titles that ask for a pipeline",
                ", ".join(settings.ae_title_of(n) for n in sorted(pipeline_names())),
            ),
        ],
        "limits": [
            ("What", "Limit", "Setting"),
            ("Associations accepted at once", receive.max_associations, "`max_associations`"),
            ("Connections not yet associated", admission.MAX_UNNAMED_CONNECTIONS, ""),
            ("Handshake and request", f"{receive.request_timeout_s:g} s", "`request_timeout_s`"),
            ("Silence on an association", f"{receive.idle_timeout_s:g} s", "`idle_timeout_s`"),
            ("One object", f"{receive.max_object_mb:,g} MiB", "`max_object_mb`"),
            ("One study", f"{receive.max_study_mb:,g} MiB", "`max_study_mb`"),
            ("Objects in a study", f"{receive.max_study_objects:,}", "`max_study_objects`"),
            ("Free space kept", f"{receive.min_free_mb:,} MiB", "`min_free_mb`"),
            ("Nesting of sequences", limits.MAX_NESTING, ""),
            ("Elements in an object", f"{limits.MAX_ELEMENTS:,}", ""),
            ("Frames in an object", f"{limits.MAX_FRAMES:,}", ""),
            ("A deflated object, inflated", _size(limits.MAX_INFLATED_BYTES), ""),
            ("Maximum PDU announced", _size(association.MAX_PDU_BYTES), ""),
            ("A PDU other than P-DATA", _size(upper_layer.LARGEST_CONTROL_PDU_BYTES), ""),
            ("A message other than C-STORE", _size(messages.LARGEST_MESSAGE_BYTES), ""),
            ("Parts in a DICOMweb body", f"{multipart.MAX_PARTS:,}", ""),
            ("Matches of a query", f"{MAX_MATCHES:,}", ""),
        ],
        "rejections": [
            ("Result, source, reason", "When"),
            *((f"{r.result}, {r.source}, {r.diagnostic}", r.why) for r in rejections),
        ],
        "syntaxes": [
            ("Transfer syntax", "UID", "Offered in C-GET"),
            *(
                (uid.name, uid, _yes(uid in (*classes.UNCOMPRESSED, *classes.RETRIEVED_SYNTAXES)))
                for uid in classes.TRANSFER_SYNTAXES
            ),
        ],
        "keys": [
            ("Level", "Return keys"),
            *(
                (level, ", ".join((unique, *keys)))
                for (level, unique), keys in zip(
                    UNIQUE_KEYS.items(), (STUDY_KEYS, SERIES_KEYS, ()), strict=True
                )
            ),
        ],
        "reports": [("SOP class", "UID"), *((uid.name, uid) for uid in SR_CLASSES)],
        "classes": [
            ("SOP class", "UID", "Offered in C-GET"),
            *((stored[uid], uid, _yes(uid in retrieved)) for uid in sorted(stored, key=_numbers)),
        ],
    }


def with_tables(page):
    for name, (header, *rows) in tables().items():
        lines = [
            f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)
        ]
        table = "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
        page, found = re.subn(f"<!-- {name} -->.*?<!-- end -->", table, page, flags=re.DOTALL)
        assert found == 1, name
    return page


def _numbers(uid):
    return list(map(int, uid.split(".")))


def _size(count):
    return f"{count >> 20} MiB" if count >> 20 else f"{count >> 10} KiB"


def _yes(condition):
    return "yes" if condition else ""


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
