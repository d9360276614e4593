"""Habitat maps from files to results, and the classifier and MRF beside a script."""

import tempfile
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from benchmarks import habitat_script
from benchmarks.harness import Row, command, peak_memory, seconds
from node.analysis.offline import analyse_studies
from node.config import Settings
from pipelines.habitat.anatomy import Anatomy, draw_anatomy, treated
from pipelines.habitat.method.labelling import Neighbourhood, label_voxels
from pipelines.habitat.method.scans import Scans, align
from pipelines.habitat.model import NaiveBayes, shipped_model
from pipelines.habitat.phantom import (
    BASELINE,
    FOLLOW_UP,
    HabitatProtocol,
    tumour_mask,
    write_outlined,
)
from pipelines.habitat.selection import select_visit
from pipelines.habitat.series import StudyInputs
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging.processing.resampling import even_grid
from pipelines.imaging.reading import read_studies
from pipelines.phantoms.encoding import PhantomStudy

_SEED = 900
_PROTOCOL = HabitatProtocol(noise=30, motion_mm={"post": (2, 1, 3)})


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for volume_ml in (100, 1000):
            folder = Path(name) / str(volume_ml)
            anatomy = _anatomy(_SEED, volume_ml)
            first = folder / "first"
            write_outlined(first, PhantomStudy("PHANTOM", started=BASELINE), anatomy, _PROTOCOL)
            yield from _whole(f"Habitats of a {volume_ml} mL phantom", [first], "under 3 s")
        later = PhantomStudy("PHANTOM", started=FOLLOW_UP)
        write_outlined(folder / "later", later, treated(anatomy), _PROTOCOL)
        yield from _whole("The same and its prior", [first, folder / "later"], "")
        yield from _labelling(first, anatomy)


def write_pair(folder: Path, seed: int, *, volume_ml: float) -> None:
    anatomy = _anatomy(seed, volume_ml)
    for started, tumour in ((BASELINE, anatomy), (FOLLOW_UP, treated(anatomy))):
        write_outlined(folder, PhantomStudy(f"PHANTOM-{seed}", started=started), tumour, _PROTOCOL)


def _anatomy(seed: int, volume_ml: float) -> Anatomy:
    usual_ml = sum(draw_anatomy(seed).volumes_ml().values())
    return draw_anatomy(seed, scale=(volume_ml / usual_ml) ** (1 / 3))


def _whole(what: str, folders: list[Path], target: str) -> Iterator[Row]:
    out = folders[0].with_name("out")
    settings = Settings(data_dir=out.with_name("data"))

    def analyse() -> None:
        (entry,) = analyse_studies(settings, read_studies(folders), out, pipeline="habitat")
        assert len(entry["regions"]) == 5, entry

    with peak_memory() as peak:
        warm_s = seconds(analyse)
    what = f"{what}, files to results"
    yield Row(what=what, interface="Python", ours=warm_s, target=target, peak_mb=peak.mb)
    cold_s, peak_mb = command("analyze", *folders, "--pipeline", "habitat", "--out", out)
    yield Row(what=what, interface="CLI", ours=cold_s, target=target, peak_mb=peak_mb)


def _labelling(folder: Path, anatomy: Anatomy) -> Iterator[Row]:
    visit = select_visit(read_studies([folder])[0], HabitatSettings())
    assert isinstance(visit, StudyInputs)
    scans, model = Scans.load(visit.series), NaiveBayes.of(shipped_model())
    whole = tumour_mask(anatomy, scans.reference.grid)
    aligned = align(scans, whole)
    for spacing_mm in ((4, 1, 1), (1.6, 0.5, 0.5)):
        mask = tumour_mask(anatomy, even_grid(whole.grid.cropped(whole.box), spacing_mm))
        signals = aligned.signals_on(mask.grid.cropped(mask.box))
        features = scans.maps_of(signals.each(itemgetter(mask.voxels))).features()
        arguments = model, features, mask.voxels, Neighbourhood.of(spacing_mm, aligned.blur_mm())
        ours = partial(label_voxels, *arguments, weight=1)
        peer = partial(habitat_script.label_voxels, *arguments, weight=1)
        with peak_memory() as peak:
            ours_s = seconds(ours)
        assert np.mean((ours() == peer())[mask.voxels]) > 0.99
        yield Row(
            what=f"Naive Bayes and MRF, {features.shape[1]:,} voxels",
            interface="Python",
            ours=ours_s,
            peer_name="scikit-learn and SciPy",
            peer=seconds(peer, repeats=1, warm=False),
            target="≥ 10×",
            peak_mb=peak.mb,
        )
