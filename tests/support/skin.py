"""Synthetic exports and tables in the forms that the scanner and SLICE-3D use."""

import csv
from functools import cache

from pipelines.contract import NoPrior, PipelineSettings, Prior, Ready, Request, with_fitting_model
from pipelines.imaging.reading import read_study
from pipelines.importing import Identity
from pipelines.skin.importer import import_capture
from pipelines.skin.phantom import draw_capture
from pipelines.skin.pipeline import Skin
from pipelines.skin.vocabulary import MEASURES

drawn = cache(draw_capture)


def lesion_rows(seed=1, count=20, *, vendor=False):
    """One patient's rows, with SLICE-3D's column names or the vendor's."""
    lesions, _, malignant = drawn(seed, count)
    rows = []
    for row, lesion in enumerate(lesions.ids.tolist()):
        values = zip(MEASURES, lesions.measures[row].tolist(), strict=True)
        cells = {measure.columns[vendor]: value for measure, value in values}
        name, location = f"S{seed}{lesion}", lesions.places[row].location
        if vendor:
            rows.append({"uuid": name, "location": location, **cells})
        else:
            person = {"patient_id": f"P{seed}", "age_approx": lesions.age_years[row], "sex": "male"}
            label = {"target": int(lesion in malignant), "attribution": f"Hospital {seed % 2}"}
            rows.append({"isic_id": name, **person, "tbp_lv_location": location, **cells, **label})
    return rows


def write_rows(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_tiles(folder, seed=1, count=20):
    lesions, tiles, _ = drawn(seed, count)
    folder.mkdir(parents=True, exist_ok=True)
    for lesion, tile in zip(lesions.ids, tiles, strict=True):
        (folder / f"S{seed}{lesion}.jpg").write_bytes(tile.content)
    return folder


def write_export(folder, seed=1, count=20, *, tiles=True, table=True, vendor=False):
    if tiles:
        write_tiles(folder / "tiles", seed, count)
    if table:
        write_rows(folder / "isic24_data_1.0.0.csv", lesion_rows(seed, count, vendor=vendor))
    return folder


def imported(export, **identity):
    """The folder of the export's one study."""
    (study,) = import_capture([export], export.parent / "dicom", Identity(**identity))
    return study.folder


def analysed(folder, *, model=None, prior=None):
    """The findings, or whatever `select` answers in place of `Ready`."""
    prior = Prior(read_study([prior])) if prior else NoPrior("None was found.")
    request = Request(read_study([folder]), PipelineSettings(), model=model, prior=prior)
    selection = Skin().select(request)
    return (
        Skin().run(with_fitting_model(Skin(), request), selection.inputs)
        if isinstance(selection, Ready)
        else selection
    )


def values_of(findings, key="score"):
    entries = findings.as_json()["regions"]
    return {entry["label"]: entry["measurements"].get(key) for entry in entries}
