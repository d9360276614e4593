"""Features and N4 beside PyRadiomics and SimpleITK, and a study beside the usual script."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import Row, command, peak_memory, seconds
from node.analysis.offline import analyse_studies
from node.config import load_settings
from pipelines.batch.dicom_cases import load_series
from pipelines.batch.image_files import read_image
from pipelines.imaging.bias import correct_bias
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies
from pipelines.tables import read_table
from pipelines.texture.parameters import parameters_of
from pipelines.texture.radiomics import FEATURE_NAMES, extract_features, warm
from testbed import DATA
from testbed.liver_lesions import LIVER_SCANS, liver_lesion
from testbed.pyradiomics import EXAMPLES, PARAMETERS, disagreements, extractor, for_example
from testbed.sarcomas import THIGH, sarcoma, thigh


def thin_slices(image: sitk.Image, mask: sitk.Image) -> list[sitk.Image]:
    finer = sitk.Expand(image, [1, 1, 4]), sitk.Expand(mask, [1, 1, 4], sitk.sitkNearestNeighbor)
    return list(finer)


def features_row(
    what: str, image: sitk.Image, mask: sitk.Image, repeats: int, example: str = ""
) -> Row:
    """The default features, or those of one of PyRadiomics' example settings."""
    content = EXAMPLES[example] if example else PARAMETERS
    mask = for_example(example, mask) if example else mask
    peer, parameters = extractor(content), parameters_of(content)
    volume, inside = read_image(image), sitk.GetArrayFromImage(mask)
    found: dict[str, dict[str, float]] = {}

    def ours() -> None:
        # A copy, since the mean and deviation of a volume are remembered.
        found["ours"] = extract_features(replace(volume), Mask.of(inside, volume.grid), parameters)

    with peak_memory() as peak:
        ours()
    ours_s = seconds(ours, repeats=5, warm=False)
    peer_s = seconds(lambda: found.update(peer=peer(image, mask)), repeats=repeats, warm=False)
    agreeing = len(found["peer"]) - len(disagreements(found["ours"], found["peer"]))
    volume_ml = Mask.of(inside, volume.grid).volume_ml
    detail = f"settings for {example}" if example else f"{volume_ml:.0f} mL"
    return Row(
        what=f"{len(found['ours'])} features, {what}, {detail} ({agreeing} agree)",
        interface="Python",
        ours=ours_s,
        peer_name="PyRadiomics",
        peer=peer_s,
        target="≥ 10×" if example else "≥ 20×",
        peak_mb=peak.mb,
    )


def command_row(folder: Path, numbers: tuple[str, ...]) -> Row:
    cases, settings = folder / "cases.csv", folder / "settings.json"
    with cases.open("w", newline="") as stream:
        csv.writer(stream).writerows([("Image", "Mask"), *map(sarcoma, numbers)])
    settings.write_text(json.dumps(PARAMETERS))
    ours_s, peak_mb = command("features", cases, "--out", folder / "ours.csv")
    script = Path(sys.executable).with_name("pyradiomics")
    words = [script, cases, "-p", settings, "-o", folder / "peer.csv", "-f", "csv", "--jobs", "2"]
    peer_s = seconds(lambda: subprocess.run(words, check=True, cwd=folder), repeats=1, warm=False)
    ours, theirs = (read_table(folder / f).matrix(FEATURE_NAMES) for f in ("ours.csv", "peer.csv"))
    agreeing = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).mean()
    return Row(
        what=f"`coread features`, {len(numbers)} sarcomas, with start-up ({agreeing:.1%} agree)",
        interface="CLI",
        ours=ours_s,
        peer_name="pyradiomics --jobs 2",
        peer=peer_s,
        peak_mb=peak_mb,
    )


def analyse_thigh(out: Path) -> dict[str, Any]:
    settings, studies = load_settings(data_dir=out), read_studies([THIGH])
    (entry,) = analyse_studies(settings, studies, out, pipeline="alt")
    assert entry["status"] == "done" and len(entry["files"]) == 3, entry
    return entry


def study_rows(folder: Path) -> Iterator[Row]:
    """Run first, so that the peak memory is ours alone. The script draws no key image."""
    with peak_memory() as peak:
        ours_s = seconds(lambda: analyse_thigh(folder))
    cold_s, cold_mb = command(
        "analyze", THIGH, "--pipeline", "alt", "--out", folder, "--data-dir", folder
    )
    volume, _ = load_series(THIGH / "MR_T1")
    with peak_memory() as n4_peak:
        n4_s = seconds(lambda: correct_bias(volume))

    from benchmarks.radiomics_script import usual_script

    (structures,) = (THIGH / "MR_T1/mask").iterdir()
    extractor()
    start = time.perf_counter()
    peer_n4_s, peer_ml = usual_script(THIGH / "MR_T1/image", structures, "GTV_Mass", folder)
    script = {"peer_name": "SimpleITK, PyRadiomics, highdicom", "peer": time.perf_counter() - start}
    ours_ml = analyse_thigh(folder)["regions"][0]["measurements"]["volume_ml"]
    yield Row(
        what=f"Thigh study, files to results, warm ({ours_ml:.0f} and {peer_ml:.0f} mL)",
        interface="Python",
        ours=ours_s,
        target="≥ 10×, < 1000 MB",
        peak_mb=peak.mb,
        **script,
    )
    yield Row(
        what="The same by `coread analyze`, start-up included (the peer's is not)",
        interface="CLI",
        ours=cold_s,
        peak_mb=cold_mb,
        **script,
    )
    yield Row(
        what="N4, thigh 512×512×40",
        interface="Python",
        ours=n4_s,
        peer_name="SimpleITK, shrunk 4×4×1",
        peer=peer_n4_s,
        peak_mb=n4_peak.mb,
    )


def run() -> Iterator[Row]:
    warm()
    with tempfile.TemporaryDirectory() as folder:
        yield from study_rows(Path(folder))
    brain = [DATA / f"pyradiomics-baseline/brain2_{kind}.nrrd" for kind in ("image", "label")]
    yield features_row("brain tumour", *map(sitk.ReadImage, brain), 3)
    yield features_row("small sarcoma", *map(sitk.ReadImage, sarcoma("024")), 3)
    yield features_row("thigh 512×512×40", *thigh(), 1)
    yield features_row("0.8 mm slices", *thin_slices(*map(sitk.ReadImage, sarcoma("040"))), 1)
    yield features_row("large sarcoma", *map(sitk.ReadImage, sarcoma("021")), 1)
    yield features_row("liver lesion", *liver_lesion(LIVER_SCANS[0]), 1, "CT")
    for example in ("MR 2D", "MR, no resampling"):
        yield features_row("thigh", *thigh(), 1, example)
    with tempfile.TemporaryDirectory() as folder:
        yield command_row(Path(folder), ("003", "012", "016", "028", "031", "037", "040", "046"))
