"""Turns the scanner's export, a table and JPEG tiles, into one DICOM study for each capture."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.identity import VERSION, derived_uid
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.importing import Identity, Imported, check_identifier
from pipelines.skin.encoding import CaptureWriter
from pipelines.skin.lesions import Lesions, rows_by_group
from pipelines.skin.table import lesions_of, patient_ids, read_lesion_table
from pipelines.skin.tiles import (
    Tile,
    TilePath,
    find_tiles,
    holds_tiles,
    is_tagged,
    lesion_id_of,
    open_tile,
)
from pipelines.skin.vocabulary import MAX_CAPTURE_LESIONS

_VENDOR_TABLE = "isic24_data*.csv"
_CAPTURE_FOLDER = re.compile(r"(20\d{6})(\d{6,})?")
"""The vendor names a capture's folder by its id, which begins with its date."""


@dataclass(frozen=True)
class _Capture:
    lesions: Lesions
    patient_id: str = ""
    is_phantom: bool = False


def import_capture(sources: Sequence[Path], out: Path, identity: Identity) -> list[Imported]:
    """Write one DICOM study for each capture in a scanner's export.

    Everything is read and checked first, so a refused export leaves nothing behind.
    """
    table = _find_table(sources)
    folders = list(filter(holds_tiles, sources))
    if not folders and table and (table.parent / "tiles").is_dir():
        folders = sorted(filter(Path.is_dir, table.parent.glob("tiles*")))
    paths = find_tiles(folders)
    if not table and not paths:
        raise InputError("The export has neither a CSV table nor JPEG tiles")
    captures = _captures_of(table) if table else [_Capture(Lesions.unmeasured([]))]
    listed = {lesion.casefold() for capture in captures for lesion in capture.lesions.ids}
    unlisted = [path for key, path in paths.items() if key not in listed]
    # A folder may be shared by many patients, so only the vendor's own add to a table's lesions.
    added = [path for path in unlisted if not table or (is_tagged(path) and len(captures) == 1)]
    more = Lesions.unmeasured(list(map(lesion_id_of, added)))
    captures[0] = replace(captures[0], lesions=Lesions.joined([captures[0].lesions, more]))

    if len(captures) > 1 and identity != Identity(study_date=identity.study_date):
        raise InputError(
            f"The table holds {len(captures)} captures, so no one patient's details can be given"
        )
    notes = []
    if left_out := len(unlisted) - len(added):
        notes.append(f"Left out {left_out} tiles that the table does not list.")
    source = table or folders[0]
    identity = replace(identity, study_date=identity.study_date or _folder_date(source))
    if not identity.study_date:
        notes.append("The export does not say when it was taken. Give --date for the PACS to file.")
    if not identity.patient_id and not captures[0].patient_id:
        notes.append("The export names no patient, so it got an ID of its own. Give --patient-id.")
    exported = datetime.fromtimestamp(int(source.stat().st_mtime))
    checked = [(one, _tiles_of(one.lesions, paths), _patient(one, identity)) for one in captures]
    return [
        replace(_write(capture.lesions, tiles, patient, exported, out), notes=tuple(notes))
        for capture, tiles, patient in checked
    ]


def _find_table(sources: Sequence[Path]) -> Path | None:
    tables = [source for source in sources if not holds_tiles(source)]
    for folder in [] if tables else sources:
        found = [path for path in folder.rglob("*.[cC][sS][vV]") if not path.name.startswith(".")]
        tables += [path for path in found if path.match(_VENDOR_TABLE)] or found
    if len(tables) > 1:
        raise InputError(f"There are {len(tables)} tables; name one, or one capture's folder")
    return tables[0] if tables else None


def _captures_of(path: Path) -> list[_Capture]:
    table = read_lesion_table(path)
    patients, marks = patient_ids(table), table.phantom_rows()
    if any(patients) and "" in patients:
        line = table.lines[patients.index("")]
        raise InputError(f"{path.name}, line {line}: the patient is not named, though others are")
    lesions = lesions_of(table, patients)
    return [
        _Capture(lesions.take(rows), patients[rows[0]], bool(marks[rows].all()))
        for rows in rows_by_group(np.arange(len(table)), lesions.captures)
    ]


def _folder_date(source: Path) -> date | None:
    for folder in (source, source.absolute().parent):
        if match := _CAPTURE_FOLDER.fullmatch(folder.name):
            with suppress(ValueError):
                return date.fromisoformat(match[1])
    return None


def _tiles_of(lesions: Lesions, paths: dict[str, TilePath]) -> list[Tile | None]:
    if len(lesions) > MAX_CAPTURE_LESIONS:
        raise InputError(
            f"A capture may have {MAX_CAPTURE_LESIONS:,} lesions, not {len(lesions):,}"
        )
    tiles = [
        open_tile(p) if (p := paths.get(lesion.casefold())) else None for lesion in lesions.ids
    ]
    if not any(tiles) and not lesions.is_measured.any():
        raise InputError("A capture has no tile named as in its table, and no measurements")
    return tiles


def _patient(capture: _Capture, identity: Identity) -> dict[str, Any]:
    check_identifier(capture.patient_id, "table's patient ID", most_bytes=64)
    age, is_male = _one(capture.lesions.age_years, "ages"), _one(capture.lesions.is_male, "sexes")
    sex = "" if is_male is None else "M" if is_male else "F"
    if sex and identity.sex not in ("", sex):
        raise InputError("The sex in the table is not the one given; is it this patient's export?")
    return {
        "PatientID": identity.patient_id or capture.patient_id,
        "PatientName": identity.patient_name,
        "PatientBirthDate": f"{identity.birth_date:%Y%m%d}" if identity.birth_date else "",
        "PatientSex": identity.sex or sex,
        "PatientAge": None if age is None else f"{int(age):03}Y",
        "StudyDate": f"{identity.study_date:%Y%m%d}" if identity.study_date else "",
        "StudyTime": "",
        "StudyID": "1",
        "StudyDescription": "Total-body photography",
        "AccessionNumber": identity.accession_number,
        "ReferringPhysicianName": "",
        "Manufacturer": "",
        "SoftwareVersions": PHANTOM_MARKER if capture.is_phantom else None,
    }


def _one(values: Floats, what: str) -> float | None:
    if len(known := np.unique(values[~np.isnan(values)])) > 1:
        raise InputError(
            f"One capture's rows give {len(known)} {what}, so they mix patients or visits. Tell "
            "them apart with a patient_id or capture_id column"
        )
    return float(known[0]) if len(known) else None


def _write(
    lesions: Lesions,
    tiles: list[Tile | None],
    patient: dict[str, Any],
    exported: datetime,
    out: Path,
) -> Imported:
    # The same export gives the same files, and any change gives another study.
    digest = hashlib.sha256(lesions.measures.tobytes())
    digest.update(repr((lesions.ids.tolist(), lesions.places.tolist())).encode())
    for tile in tiles:
        digest.update(hashlib.sha256(tile.content if tile else b"").digest())
    study_uid = derived_uid("capture", VERSION, patient, exported, digest.hexdigest())
    # A PACS would file every study without an ID under one patient.
    patient_id = patient["PatientID"] or f"TBP-{study_uid[-12:]}"
    study = patient | {"StudyInstanceUID": study_uid, "PatientID": patient_id}

    folder = out / f"capture-{study_uid[-12:]}"
    partial = folder.with_name(f".partial-{folder.name}")
    try:
        CaptureWriter(study, exported).write(partial, lesions, tiles)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    counts = len(lesions), sum(map(bool, tiles)), lesions.is_measured.sum()
    return Imported(folder, "{} lesions, {} with a tile and {} with measurements".format(*counts))
