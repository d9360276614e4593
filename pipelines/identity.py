"""The product's name, version, installed pipelines and DICOM UIDs."""

import hashlib
from functools import cache
from importlib.metadata import EntryPoints, entry_points

PRODUCT = "coread"
VERSION = "0.2.1"

# A UUID-derived arc (PS3.5 B.2), so it needs no registration.
UID_ROOT = "2.25.42779802570653242126944461509234533"
IMPLEMENTATION_CLASS_UID = f"{UID_ROOT}.0.1"
_RESULT_ARC = f"{UID_ROOT}.1."
_OTHER_ARC = f"{UID_ROOT}.2."


@cache
def pipeline_entry_points() -> EntryPoints:
    """Lists the installed pipelines, without loading any."""
    return entry_points(group="coread.pipelines")


def result_uid(*parts: object) -> str:
    """A UID for a result's series or instance; the same parts give the same UID."""
    return _uid_under(_RESULT_ARC, parts)


def derived_uid(*parts: object) -> str:
    """A UID for anything that is not a result: tracking, devices, phantoms, imports."""
    return _uid_under(_OTHER_ARC, parts)


def is_result_uid(uid: str) -> bool:
    """Whether coread wrote this object as a result. An edited copy has a new UID and is not."""
    return uid.startswith(_RESULT_ARC)


def _uid_under(arc: str, parts: tuple[object, ...]) -> str:
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return f"{arc}{int.from_bytes(digest) % 10 ** (64 - len(arc))}"
