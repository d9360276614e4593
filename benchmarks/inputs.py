"""The studies that are timed: each kind at its usual size, and at ten times that."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import copytree, ignore_patterns

import numpy as np

from pipelines.cno.anatomy import Oedema, ScanConditions, scan_legs
from pipelines.cno.phantom import study_of
from pipelines.habitat.anatomy import draw_anatomy, treated
from pipelines.habitat.phantom import BASELINE, FOLLOW_UP, HabitatProtocol, write_outlined
from pipelines.imaging import Grid, Kind, Mask, Volume, resample, resample_mask
from pipelines.importing import Identity
from pipelines.phantoms import Image, PhantomStudy
from pipelines.phantoms.anatomy import with_rician_noise
from pipelines.regions.marks import caliper_across
from pipelines.skin.importer import import_capture
from pipelines.tables import read_table, write_table
from testbed import DATA
from testbed.sarcomas import THIGH
from testbed.visits import AFTER, BEFORE, liver_scan, write_visit

_SEED = 5000
_STATION_SLICES = 50
_NEW_OEDEMA = Oedema("left", (3.0, 0.0, 45.0), 2.0, 2.2)


@dataclass(frozen=True)
class Case:
    what: str
    pipeline: str
    write: Callable[[Path], object]
    """Writes the studies of a patient, whom it names after the folder."""
    target: str = ""


def _write_thigh(folder: Path) -> None:
    copytree(THIGH, folder, ignore=ignore_patterns("LICENSE"))


def _liver(name: str, slices: int) -> tuple[Volume, list[Mask]]:
    """A real CT on as many noisy slices of 512 × 512, with its lesions, the largest first."""
    coarse, lesions = liver_scan(name)
    grid, shape = coarse.grid, (slices, 512, 512)
    steps = np.stack([grid.normal * grid.spacing_mm[0], grid.row_step_mm, grid.column_step_mm])
    scale = np.subtract(grid.shape, 1) / np.subtract(shape, 1)
    fine = Grid.from_steps(shape, steps * scale[:, None], grid.origins_mm[0])
    volume, random = resample(coarse, fine, outside=-1000), np.random.default_rng(_SEED)
    for plane in volume.values:
        plane += 15 * random.standard_normal(plane.shape, np.float32)
    return volume, sorted(lesions, key=lambda lesion: -lesion.volume_ml)


def _write_liver(folder: Path, slices: int, *, marked: bool = True, prior: bool = False) -> None:
    for name, started in (("D_06", BEFORE), ("D_08", AFTER))[not prior :]:
        volume, (largest, *_) = _liver(name, slices)
        marks = [caliper_across(resample_mask(largest, volume.grid))] if marked else []
        images = [Image(volume, Kind.CT)]
        write_visit(folder / name, images, started=started, marks=marks, patient_id=folder.name)


def _write_outlined_liver(folder: Path, lesions: int) -> None:
    volume, _ = _liver("D_08", 60)
    ball = np.linalg.norm(np.mgrid[-12:13:6, -12:13, -12:13], axis=0) < 12.5
    places = np.mgrid[25:50:6, 150:300:30, 110:230:30].reshape(3, -1).T[:lesions]
    outlines = [Mask.of(ball, volume.grid, place) for place in places.tolist()]
    write_visit(folder, [Image(volume, Kind.CT)], outlines=outlines, patient_id=folder.name)


def _write_cno(folder: Path, stations: int) -> None:
    for number in (0, 1):
        scans = (_station(at, number) for at in range(stations))
        study = study_of(_SEED + stations, number)
        study.write(folder, [Image(scan, Kind.STIR) for scan in scans])


def _station(at: int, number: int) -> Volume:
    """Each station shows other, adult-sized legs. They are drawn coarsely, to save time."""
    oedema = (_NEW_OEDEMA,) if number and not at else ()
    visit = ScanConditions(seed=_SEED + 2 * at + number, oedema=oedema, growth=1.4, noise=0.02)
    steps_mm = np.array([[0, 3.3, 0], [0, 0, -2.2], [2.2, 0, 0]])
    grid = Grid.from_steps((_STATION_SLICES, 192, 192), steps_mm, [-210, -81, 210 + 40 * (at % 3)])
    coarse = scan_legs(_SEED + at, visit, grid, thickness_mm=3).values
    values = with_rician_noise(
        coarse.repeat(2, 1).repeat(2, 2), 12, np.random.default_rng(visit.seed)
    )
    fine = Grid.from_steps(values.shape, steps_mm * [[1], [0.5], [0.5]], grid.origins_mm[0])
    origins_mm = fine.origins_mm + np.array([0, 0, 90 * number - 520 * at])
    return Volume(values, replace(fine, origins_mm=origins_mm))


def _write_habitats(folder: Path, volume_ml: float) -> None:
    usual_ml = sum(draw_anatomy(_SEED).volumes_ml().values())
    anatomy = draw_anatomy(_SEED, scale=(volume_ml / usual_ml) ** (1 / 3))
    protocol = HabitatProtocol(noise=30, motion_mm={"post": (2, 1, 3)})
    for started, tumour in ((BASELINE, anatomy), (FOLLOW_UP, treated(anatomy))):
        write_outlined(folder, PhantomStudy(folder.name, started=started), tumour, protocol)


def _write_skin(folder: Path, count: int) -> None:
    """Real measurements and real tiles, paired at random. Each lesion then moves a little."""
    table, random = read_table(DATA / "skin" / "lesions.csv"), np.random.default_rng(count)
    places = [f"tbp_lv_{axis}" for axis in "xyz"]
    measures = (name for name in table.columns if name.startswith(("tbp_lv", "clin_size")))
    columns = [name for name in measures if name not in places]
    rows = random.choice(len(table), count, replace=count > len(table))
    cells = np.column_stack([table.text(name) for name in columns])[rows]
    places_mm = table.matrix(places)[rows] + random.normal(0, 20, (count, 3))
    export = folder.with_name(f"{folder.name}-export")
    (export / "tiles").mkdir(parents=True)
    with zipfile.ZipFile(DATA / "skin" / "tiles.zip") as archive:
        for number, name in enumerate(random.choice(archive.namelist(), count, replace=False)):
            (export / "tiles" / f"lesion-{number}.jpg").write_bytes(archive.read(name))
    for day in (BEFORE, AFTER):
        moved_mm = places_mm + random.normal(0, 2, places_mm.shape)
        write_table(
            export / "lesions.csv",
            ["isic_id", "patient_id", "age", "sex", *columns, *places],
            (
                [f"lesion-{n}", folder.name, 60, "male", *cells[n], *moved_mm[n]]
                for n in range(count)
            ),
        )
        import_capture([export], folder / str(day.year), Identity(study_date=day.date()))


def _cases(pipeline: str, what: str, write: Callable, *sizes: tuple[int, str]) -> list[Case]:
    return [
        Case(what.format(size), pipeline, partial(_at_size, write, size), target)
        for size, target in sizes
    ]


def _at_size(write: Callable, size: int, folder: Path) -> None:
    write(folder, size)


CASES = (
    Case(
        "Thigh MRI, one outline",
        "alt",
        _write_thigh,
        "results < 1 MB",
    ),
    *_cases(
        "liver",
        "Liver, no mark, {} slices",
        partial(_write_liver, marked=False),
        (50, ""),
        (500, "< 5 s warm"),
    ),
    *_cases("liver", "Liver, a caliper, {:,} slices", _write_liver, (120, ""), (1200, "< 900 MB")),
    *_cases(
        "liver",
        "Liver follow-up, 2 × {} slices",
        partial(_write_liver, prior=True),
        (50, ""),
        (500, ""),
    ),
    *_cases(
        "liver", "Liver, {} outlines", _write_outlined_liver, (10, ""), (100, "results < 20 MB")
    ),
    Case("CNO, a pair of 100 images", "cno", partial(_write_cno, stations=1)),
    Case("CNO, a pair of 1,000 images", "cno", partial(_write_cno, stations=10), "< 20 s, < 1 GB"),
    *_cases("habitat", "Habitats, {:,} mL, with a prior", _write_habitats, (100, ""), (1000, "")),
    *_cases("skin", "Skin change, 2 × {:,} lesions", _write_skin, (400, ""), (4000, "")),
)
