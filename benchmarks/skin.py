"""A total-body capture from files to results, beside the ISIC 2024 winner's three networks."""

import json
import tempfile
import time
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, command
from pipelines.tables import read_table, write_table
from testbed import DATA

# The external-data network is the same EVA02 again.
WINNERS_NETWORKS = (
    ("eva02_small_patch14_336", 336),
    ("eva02_small_patch14_336", 336),
    ("edgenext_base", 256),
)
WINNERS_TILES = 8


def write_export(folder: Path, count: int) -> None:
    """Real measurements and real tiles, paired at random as one patient's."""
    table, random = read_table(DATA / "skin" / "lesions.csv"), np.random.default_rng(count)
    columns = [name for name in table.columns if name.startswith(("tbp_lv", "clin_size"))]
    cells = np.column_stack([table.text(name) for name in columns])
    rows = (
        [f"lesion-{number}", "BENCHMARK", 60, "male", *cells[row]]
        for number, row in enumerate(random.choice(len(table), count, replace=count > len(table)))
    )
    write_table(folder / "lesions.csv", ["isic_id", "patient_id", "age", "sex", *columns], rows)
    (folder / "tiles").mkdir()
    with zipfile.ZipFile(DATA / "skin" / "tiles.zip") as archive:
        for number, name in enumerate(random.choice(archive.namelist(), count, replace=False)):
            (folder / "tiles" / f"lesion-{number}.jpg").write_bytes(archive.read(name))


def winners_seconds_per_tile() -> float:
    """One pass of each network with random weights; the winner ran five folds of two of them."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        import timm

    seconds = 0.0
    for name, side_px in WINNERS_NETWORKS:
        network = timm.create_model(name, num_classes=1).eval()
        tiles = torch.rand(WINNERS_TILES, 3, side_px, side_px)
        with torch.inference_mode():
            network(tiles)
            start = time.perf_counter()
            network(tiles)
            seconds += time.perf_counter() - start
    return seconds / WINNERS_TILES


def run() -> Iterator[Row]:
    peer_s = winners_seconds_per_tile()
    peer_name = f"ISIC 2024 winner's three networks alone, scaled from {WINNERS_TILES} tiles"
    for count, repeats in ((400, 3), (4000, 1)):
        with tempfile.TemporaryDirectory() as name:
            export, dicom, out = (Path(name) / part for part in ("export", "dicom", "out"))
            write_export(export, count)
            import_s, import_mb = command(
                "import", "skin", export, "--date", 20260115, "--out", dicom
            )
            yield Row(
                what=f"Import {count} lesions", interface="CLI", ours=import_s, peak_mb=import_mb
            )

            analyze = "analyze", dicom, "--pipeline", "skin", "--out", out
            elapsed_s, peak_mb = sorted(command(*analyze) for _ in range(repeats))[repeats // 2]
            (entry,) = json.loads((out / "findings.json").read_text(encoding="utf-8"))
            assert entry["details"]["variants"] == {"measurements+tiles+demographics": count}
            yield Row(
                what=f"Skin triage of {count} lesions, DICOM files to results",
                interface="CLI",
                ours=elapsed_s,
                peer_name=peer_name,
                peer=peer_s * count,
                target="< 4 s, ≥ 50×" if count == 400 else "",
                peak_mb=peak_mb,
            )
