"""Reads a capture from a study: its declared tiles, and the lesions in its measurement reports."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from pipelines.arrays import Pixels
from pipelines.codes import Code
from pipelines.dicom.attributes import AttributeKey, Attributes, RawValues
from pipelines.dicom.parser import ParsedItem, parse_tree
from pipelines.errors import InputError
from pipelines.imaging import Instance, Study, read_rgb
from pipelines.regions import concepts
from pipelines.skin.lesions import Lesions
from pipelines.skin.tiles import check_shape, prepared
from pipelines.skin.vocabulary import (
    LOCATION,
    MAX_CAPTURE_LESIONS,
    MEASURES,
    TILE_MM,
    TILE_TYPE,
    TOTAL_BODY_PHOTOGRAPHY,
    BodyLocation,
    Side,
    tracking_uid,
)

_VL_PHOTOGRAPHIC = "1.2.840.10008.5.1.4.1.1.77.1.4"
_REPORTS = "1.2.840.10008.5.1.4.1.1.88."
_MAX_REPORT_BYTES = 2**28
_COLUMNS = {measure.concept: column for column, measure in enumerate(MEASURES)}
_SIDES: dict[object, Side] = {"L": "left", "R": "right"}
_SIDES |= {concepts.SIDES[side]: side for side in _SIDES.values()}
_YEARS_IN = {"Y": 1, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}
_CODE = AttributeKey("CodeValue LongCodeValue CodingSchemeDesignator CodeMeaning")
_KEYWORDS = """
    SpecificCharacterSet ImageType PatientAge InstanceNumber ImageLaterality ImageComments
    PixelSpacing AnatomicRegionSequence ContentSequence ConceptNameCodeSequence ConceptCodeSequence
    MeasuredValueSequence MeasurementUnitsCodeSequence NumericValue FloatingPointValue TextValue UID
    ReferencedSOPSequence ReferencedSOPInstanceUID
""" + " ".join(_CODE.names)


@dataclass(frozen=True, kw_only=True)
class CapturedLesion:
    """One lesion of a capture."""

    label: str
    tracking_uid: str = ""
    place: BodyLocation = field(default_factory=BodyLocation)
    measures: tuple[float, ...] = (math.nan,) * len(MEASURES)
    tile_uid: str = ""
    tile: Instance | None = None
    """None unless the image has arrived and is a total-body tile."""
    problem: str = ""
    """Why some of what was sent for it is not used."""


@dataclass(frozen=True)
class Capture:
    """The lesions and tiles of one total-body photography session."""

    entries: tuple[CapturedLesion, ...]
    lesions: Lesions
    reports: tuple[Instance, ...]
    missing_tiles: int
    """Listed in a report, but not in the study."""
    other_photographs: int

    @property
    def instances(self) -> tuple[Instance, ...]:
        return (*self.reports, *(entry.tile for entry in self.entries if entry.tile))


@dataclass(frozen=True)
class _File:
    entries: tuple[CapturedLesion, ...] = ()
    age_years: float | None = None


def read_capture(study: Study) -> Capture:
    """Read a study's capture from headers alone."""
    if len(study.photographs) > 2 * MAX_CAPTURE_LESIONS:
        raise InputError(f"A capture may have at most {MAX_CAPTURE_LESIONS:,} lesions")
    candidates = (one for one in study.annotations if one.sop_class_uid.startswith(_REPORTS))
    reports = {one: file for one in candidates if (file := _report(one.path, _stamp(one))).entries}
    photographs = {one.sop_uid: _photograph(one) for one in study.photographs}
    tiles = {key: file.entries[0] for key, file in photographs.items() if file.entries}
    listed = [entry for file in reports.values() for entry in file.entries]
    for keys in ([e.tracking_uid for e in listed], [e.tile_uid for e in listed]):
        if any(key and count > 1 for key, count in Counter(keys).items()):
            raise InputError("The capture's measurement reports describe one lesion twice")

    entries = [_with_tile(entry, tiles, entry.tile_uid in photographs) for entry in listed]
    listed_tiles = {entry.tile_uid for entry in listed} - {""}
    entries += (tiles[key] for key in sorted(tiles.keys() - listed_tiles))
    if len(entries) > MAX_CAPTURE_LESIONS:
        raise InputError(f"A capture may have at most {MAX_CAPTURE_LESIONS:,} lesions")
    entries = [
        replace(e, tracking_uid=e.tracking_uid or tracking_uid(study.uid, e.tile_uid or e.label))
        for e in entries
    ]
    ages = (file.age_years for file in (*reports.values(), *photographs.values()))
    return Capture(
        tuple(entries),
        _lesions(study, entries, next((age for age in ages if age is not None), math.nan)),
        tuple(reports),
        missing_tiles=len(listed_tiles - photographs.keys()),
        other_photographs=len(photographs) - len(tiles),
    )


def read_tile_of(entry: CapturedLesion) -> Pixels:
    """Read a captured lesion's tile as the network takes it."""
    if not (entry.tile and entry.tile.pixels):
        raise InputError("it has no pixels")
    check_shape(entry.tile.pixels.format.rows, entry.tile.pixels.format.columns)
    return prepared(read_rgb(entry.tile))


def _with_tile(
    entry: CapturedLesion, tiles: dict[str, CapturedLesion], has_arrived: bool
) -> CapturedLesion:
    if found := tiles.get(entry.tile_uid):
        return replace(entry, tile=found.tile, problem=entry.problem or found.problem)
    if has_arrived:
        return replace(entry, problem="Its photograph is not declared a total-body tile.")
    return entry


def _lesions(study: Study, entries: list[CapturedLesion], stated_age_years: float) -> Lesions:
    born, count = study.patient.birth_date, len(entries)
    age_years = stated_age_years
    if born and study.started and math.isnan(age_years):
        age_years = (study.started.date() - born).days / 365.25
    is_male = {"M": 1.0, "F": 0.0}.get(study.patient.sex, math.nan)
    return Lesions(
        ids=np.array([entry.label for entry in entries], dtype=str),
        captures=np.full(count, study.uid),
        age_years=np.full(count, age_years if 0 <= age_years <= 125 else math.nan, dtype=float),
        is_male=np.full(count, is_male),
        places=np.array([entry.place for entry in entries], dtype=object),
        measures=np.array([entry.measures for entry in entries]).reshape(count, len(MEASURES)),
    )


def _stamp(instance: Instance) -> tuple[int, int]:
    status = instance.path.stat()
    return status.st_size, status.st_mtime_ns


def _photograph(instance: Instance) -> _File:
    if instance.sop_class_uid != _VL_PHOTOGRAPHIC:
        return _File()
    root, _ = parse_tree(instance.path, _KEYWORDS)
    header = Attributes(root)
    if TILE_TYPE not in header.codes("ImageType"):
        return _File()
    problem, spacing_mm = "", header.numbers("PixelSpacing")
    if spacing_mm and instance.pixels:
        side_mm = spacing_mm[0] * instance.pixels.format.rows
        if not 0.8 <= side_mm / TILE_MM <= 1.25:
            problem = f"Its tile covers {side_mm:.0f} mm, and the model needs {TILE_MM:.0f} mm."
    site = _code(root, "AnatomicRegionSequence")
    entry = CapturedLesion(
        label=header.text("ImageComments")[:64] or f"Tile {header.code('InstanceNumber')}".strip(),
        place=BodyLocation(
            site if site.value else None, _SIDES.get(header.code("ImageLaterality"))
        ),
        tile_uid=instance.sop_uid,
        tile=None if problem else instance,
        problem=problem,
    )
    return _File((entry,), _age_years(header))


# The router selects again whenever the study changes.
@lru_cache(maxsize=4)
def _report(path: Path, stamp: tuple[int, int]) -> _File:
    if stamp[0] > _MAX_REPORT_BYTES:
        raise InputError(f"A report is over the limit of {_MAX_REPORT_BYTES >> 20} MiB")
    root, order = parse_tree(path, _KEYWORDS)
    groups = (
        group
        for heading in _children(root, concepts.IMAGING_MEASUREMENTS)
        for group in _children(heading, concepts.MEASUREMENT_GROUP)
        for method in islice(_children(group, concepts.METHOD), 1)
        if _code(method, "ConceptCodeSequence") == TOTAL_BODY_PHOTOGRAPHY
    )
    entries = (_entry(group, number, root, order) for number, group in enumerate(groups, 1))
    return _File(tuple(entries), _age_years(Attributes(root)))


def _entry(group: ParsedItem, number: int, root: ParsedItem, order: str) -> CapturedLesion:
    measures, others = [math.nan] * len(MEASURES), dict[Code, ParsedItem]()
    tile_uid = problem = ""
    for item in group.sequence("ContentSequence"):
        concept = _code(item, "ConceptNameCodeSequence")
        for measured in item.sequence("MeasuredValueSequence")[:1]:
            if (column := _COLUMNS.get(concept)) is not None:
                measure, values = MEASURES[column], Attributes(measured, order)
                value = values.binary("FloatingPointValue", "d") or values.number("NumericValue")
                if _code(measured, "MeasurementUnitsCodeSequence") != measure.unit:
                    problem = f"{concept.meaning} is not in the unit {measure.unit.value!r}"
                elif value is None or not measure.low <= value <= measure.high:
                    problem = f"{concept.meaning} is outside {measure.low} to {measure.high}"
                else:
                    measures[column] = value
        for image in item.sequence("ReferencedSOPSequence"):
            tile_uid = Attributes(image).code("ReferencedSOPInstanceUID")
        others[concept] = item

    def words(concept: Code) -> str:
        character_set = {"SpecificCharacterSet": root.get("SpecificCharacterSet", b"")}
        return Attributes({**others.get(concept, {}), **character_set}).text("TextValue")[:64]

    site_item = others.get(concepts.FINDING_SITE, ParsedItem())
    site = _code(site_item, "ConceptCodeSequence")
    sides = (_code(i, "ConceptCodeSequence") for i in _children(site_item, concepts.LATERALITY))
    return CapturedLesion(
        label=words(concepts.TRACKING_ID) or f"Lesion {number}",
        tracking_uid=Attributes(others.get(concepts.TRACKING_UID, {})).code("UID"),
        place=BodyLocation(
            site if site.value else None, _SIDES.get(next(sides, "")), words(LOCATION)
        ),
        measures=(math.nan,) * len(MEASURES) if problem else tuple(measures),
        tile_uid=tile_uid,
        problem=problem and f"Its measurements are not used: {problem}.",
    )


def _children(parent: ParsedItem, concept: Code) -> Iterator[ParsedItem]:
    items = parent.sequence("ContentSequence")
    return (item for item in items if _code(item, "ConceptNameCodeSequence") == concept)


def _code(item: ParsedItem, sequence: str) -> Code:
    return _code_of(_CODE.values(next(iter(item.sequence(sequence)), {})))


@lru_cache(maxsize=256)  # The same few codes are most of a report.
def _code_of(values: RawValues) -> Code:
    code = _CODE.attributes(values)
    value = code.code("CodeValue") or code.code("LongCodeValue")
    return Code(value, code.code("CodingSchemeDesignator"), code.text("CodeMeaning"))


def _age_years(header: Attributes) -> float | None:
    age = header.code("PatientAge")
    is_valid = age[:-1].isdecimal() and len(age) <= 4 and age[-1] in _YEARS_IN
    return int(age[:-1]) * _YEARS_IN[age[-1]] if is_valid else None
