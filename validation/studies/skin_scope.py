"""Skin: tiles set aside, children and the body map.

The limits for hair, darkness and ink were chosen on the other half of the tiles. No real tile is
labelled for such flaws, so the phantom rows have them drawn in. Most benign tiles name no patient.
The body's outline was drawn around these positions.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipelines.skin.method.body import place
from pipelines.skin.method.quality import flaws_of
from pipelines.skin.model import model_of, shipped_model
from pipelines.skin.table import lesions_of, patient_ids, read_lesion_table
from pipelines.skin.tiles import find_tiles, read_tile
from testbed import DATA
from testbed.skin_tiles import SPOILERS
from validation.figures import SLICE_3D, DataSet, Figure, Used, share

_ALTERED = DataSet("Altered SLICE-3D lesions", is_phantom=True)


def run() -> Iterator[Figure]:
    yield from _tiles()
    table = read_lesion_table(DATA / "skin" / "lesions.csv")
    lesions = lesions_of(table, patient_ids(table))
    captures = [lesions.take(rows) for rows in lesions.rows_by_capture(lesions.is_located)]
    placements = list(map(place, captures))
    near = np.concatenate([one.outside_mm <= 50 for one in placements])
    sided = np.array([bool(each.side) for one in captures for each in one.places])
    crossed = np.concatenate([one.on_other_side for one in placements])[sided]
    for what, outcomes in (
        ("Lesions drawn within 5 cm of the body's outline", near),
        ("Limb lesions whose position contradicts the scanner's side", crossed),
    ):
        what = f"{what} ({len(outcomes):,})"
        yield Figure(what, share(outcomes), SLICE_3D, len(captures), Used.YES, ".1%")
    young = replace(lesions, age_years=np.full(len(lesions), 8.0))
    scores = model_of(shipped_model()).triage(young, np.full(len(young), np.nan)).scores
    what = "Skin: lesions scored when the age is 8"
    yield Figure(what, share(~np.isnan(scores)), _ALTERED, len(captures), Used.YES, ".1%")


def _tiles() -> Iterator[Figure]:
    table, paths = (
        read_lesion_table(DATA / "skin" / "tiles.csv"),
        find_tiles([DATA / "skin/tiles.zip"]),
    )
    ids, patients = np.array(table.text("isic_id")), np.array(patient_ids(table))
    rows, truth = np.argsort(ids)[1::2], table.numbers("target") == 1
    benign = rows[~truth[rows]][:1000]

    def tiles(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (read_tile(paths[lesion.casefold()]) for lesion in ids[rows])

    def set_aside(tiles: Iterator[np.ndarray]):
        return share([bool(flaws_of(tile[None])[0]) for tile in tiles])

    for name, among in (("benign", benign), ("malignant", rows[truth[rows]])):
        what, named = f"Real {name} tiles set aside ({len(among):,})", set(patients[among]) - {""}
        yield Figure(what, set_aside(tiles(among)), SLICE_3D, len(named), Used.PARTLY, ".1%")
    random = np.random.default_rng(0)
    for name, spoil in SPOILERS.items():
        found = set_aside(spoil(tile, random) for tile in tiles(benign[:100]))
        yield Figure(f"Skin: tiles with {name} set aside", found, _ALTERED, 100, Used.NO, ".0%")
