"""Reads lesions from SLICE-3D's columns or the vendor's."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from pipelines.arrays import Floats
from pipelines.codes import Code
from pipelines.skin.lesions import Lesions
from pipelines.skin.vocabulary import MEASURES, REGIONS, SITES, BodyLocation, Measure
from pipelines.tables import Table, normal_word, read_table

ID_COLUMNS = ("isic_id", "uuid", "tile_id", "id")
PATIENT_COLUMNS = ("patient_id", "patient")
_CAPTURE_COLUMNS = ("capture_id", "acquisition_day")
_UNKNOWN = dict.fromkeys(("", "unknown", "NA", "N/A", "nan", "none", "null"))
_SEXES = {"male": 1.0, "m": 1.0, "female": 0.0, "f": 0.0, "other": None, "o": None} | _UNKNOWN
_TILE_TYPES = dict.fromkeys(("TBP tile: close-up", "TBP tile", ""))
_OLDEST_YEARS = 125


def read_lesion_table(path: Path, *also: str | None) -> Table:
    """Read a table of lesions from a file.

    `also` names further columns that the header may have.
    """
    names = (*ID_COLUMNS, *PATIENT_COLUMNS, *MEASURES[0].columns, *filter(None, also))
    return read_table(path, expect=names)


def patient_ids(table: Table, column: str | None = None) -> list[str]:
    """Each row's patient id; empty where not given."""
    column = column or table.find(*PATIENT_COLUMNS)
    return table.text(column) if column else [""] * len(table)


def lesions_of(table: Table, patients: Sequence[str], id_column: str | None = None) -> Lesions:
    """The lesions in a table's rows."""
    if kind := table.find("image_type"):
        # Read only to refuse rows of dermoscopy and other photographs.
        table.choices(kind, _TILE_TYPES)
    visit = table.find(*_CAPTURE_COLUMNS)
    visits = table.text(visit) if visit else [""] * len(table)
    sex = table.find("sex")
    return Lesions(
        ids=np.array(_ids(table, id_column or table.require(*ID_COLUMNS))),
        captures=np.array([p and f"{p}\n{v}" for p, v in zip(patients, visits, strict=True)]),
        age_years=_numbers(table, ("age_approx", "age", "age_years"), 0, _OLDEST_YEARS),
        is_male=np.array(table.choices(sex, _SEXES) if sex else [None] * len(table), dtype=float),
        places=np.array(_places(table), dtype=object),
        measures=np.column_stack([_measure(table, measure) for measure in MEASURES]),
    )


def _ids(table: Table, column: str) -> list[str]:
    ids, first_rows = table.text(column, required=True), dict[str, int]()
    for row, lesion in enumerate(ids):
        if (first := first_rows.setdefault(lesion.casefold(), row)) != row:
            raise table.error(row, column, f"the same lesion as line {table.lines[first]}")
    return ids


def _measure(table: Table, measure: Measure) -> Floats:
    # Without the vendor's other columns, a bare "A" or "x" could be anything.
    is_vendors = table.find(MEASURES[0].name)
    return _numbers(table, measure.columns[: 2 if is_vendors else 1], measure.low, measure.high)


def _numbers(table: Table, names: Sequence[str], low: float, high: float) -> Floats:
    if (column := table.find(*names)) is None:
        return np.full(len(table), np.nan)
    values = table.numbers(column, missing_ok=True)
    if len(wrong := np.flatnonzero((values < low) | (values > high))):
        raise table.error(wrong[0], column, f"{values[wrong[0]]:g} is outside {low} to {high}")
    return values


def _places(table: Table) -> list[BodyLocation]:
    general = table.find("anatom_site_general")
    fine = table.find("tbp_lv_location", "location", "tbp_lv_location_simple", "location_simple")
    sites = table.choices(general, SITES | _UNKNOWN) if general else [None] * len(table)
    return list(map(cache(_place), sites, table.text(fine) if fine else [""] * len(table)))


def _place(site: Code | None, location: str) -> BodyLocation:
    word = normal_word(location)
    for name, (region, side) in REGIONS.items():
        if word.startswith(normal_word(name)):
            return BodyLocation(site or region, side, location)
    return BodyLocation(site, None, "" if word in map(normal_word, _UNKNOWN) else location)
