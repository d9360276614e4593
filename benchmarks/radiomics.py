"""Features beside PyRadiomics, and a study beside the usual script."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import coread
from benchmarks.harness import Row, command, seconds
from benchmarks.radiomics_script import usual_script
from node.analysis.offline import analyse_studies
from node.config import load_settings
from pipelines.imaging.reading import read_studies
from pipelines.tables import read_table
from pipelines.texture.radiomics import FEATURE_NAMES
from testbed import DATA
from testbed.liver_lesions import LIVER_SCANS, liver_lesion
from testbed.pyradiomics import EXAMPLES, PARAMETERS, disagreements, extractor, for_example
from testbed.sarcomas import THIGH, sarcoma, thigh


def features_row(
    what: str, image: sitk.Image, mask: sitk.Image, repeats: int, example: str = ""
) -> Row:
    """The default features, or those of one of PyRadiomics' example settings."""
    content = EXAMPLES[example] if example else PARAMETERS
    mask = for_example(example, mask) if example else mask
    peer, params = extractor(content), content if example else None
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}
    ours_s = seconds(lambda: ours.update(coread.features(image, mask, params=params)), repeats=5)
    peer_s = seconds(lambda: theirs.update(peer(image, mask)), repeats=repeats, warm=False)
    assert not disagreements(ours, theirs)
    detail = f"PyRadiomics' {example} settings" if example else f"{_volume_ml(mask):.0f} mL"
    return Row(
        what=f"{len(ours)} features, {what}, {detail}",
        ours=ours_s,
        peer_name="PyRadiomics",
        peer=peer_s,
        target="≥ 10×" if example else "≥ 20×",
    )


def _volume_ml(mask: sitk.Image) -> float:
    return np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()) / 1000


def command_row(folder: Path, numbers: tuple[str, ...]) -> Row:
    cases, settings = folder / "cases.csv", folder / "settings.json"
    with cases.open("w", newline="") as stream:
        csv.writer(stream).writerows([("Image", "Mask"), *map(sarcoma, numbers)])
    settings.write_text(json.dumps(PARAMETERS))
    ours_s, _ = command("features", cases, "--params", settings, "--out", folder / "ours.csv")
    script = Path(sys.executable).with_name("pyradiomics")
    words = [script, cases, "-p", settings, "-o", folder / "peer.csv", "-f", "csv", "--jobs", "2"]
    peer_s = seconds(lambda: subprocess.run(words, check=True, cwd=folder), repeats=1, warm=False)
    ours, theirs = (read_table(folder / f).matrix(FEATURE_NAMES) for f in ("ours.csv", "peer.csv"))
    agreeing = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).mean()
    assert agreeing > 0.999, agreeing
    return Row(
        what=f"`coread features --params`, {len(numbers)} sarcomas",
        ours=ours_s,
        peer_name="`pyradiomics --jobs 2`",
        peer=peer_s,
    )


def study_row(folder: Path) -> Row:
    """The script draws no key image."""

    def analyse() -> float:
        settings, studies = load_settings(data_dir=folder), read_studies([THIGH])
        (entry,) = analyse_studies(settings, studies, folder, pipeline="alt")
        assert entry["status"] == "done" and len(entry["files"]) >= 3, entry
        return entry["regions"][0]["measurements"]["volume_ml"]

    ours_s = seconds(analyse, repeats=5)
    (structures,) = (THIGH / "MR_T1/mask").iterdir()
    extractor()
    start = time.perf_counter()
    peer_ml = usual_script(THIGH / "MR_T1/image", structures, "GTV_Mass", folder)
    peer_s = time.perf_counter() - start
    assert abs(analyse() / peer_ml - 1) < 0.01
    what = "Thigh MRI, from files to results"
    return Row(what=what, ours=ours_s, peer_name="The script", peer=peer_s, target="≥ 30×")


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield study_row(Path(folder))
    brain = [DATA / f"pyradiomics-baseline/brain2_{kind}.nrrd" for kind in ("image", "label")]
    yield features_row("brain tumour", *map(sitk.ReadImage, brain), 3)
    yield features_row("sarcoma", *map(sitk.ReadImage, sarcoma("024")), 3)
    yield features_row("sarcoma", *map(sitk.ReadImage, sarcoma("021")), 1)
    yield features_row("liver lesion", *liver_lesion(LIVER_SCANS[0]), 1, "CT")
    yield features_row("thigh", *thigh(), 1, "MR 2D")
    with tempfile.TemporaryDirectory() as folder:
        yield command_row(Path(folder), ("003", "012", "016", "028", "031", "037", "040", "046"))
