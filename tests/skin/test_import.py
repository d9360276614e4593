import subprocess
import zipfile
from datetime import date

import highdicom
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread
from pydicom.encaps import get_frame

from pipelines.errors import InputError
from pipelines.imaging.photographs import read_rgb
from pipelines.imaging.reading import read_studies, read_study
from pipelines.importing import Identity
from pipelines.skin.capture import read_capture
from pipelines.skin.importer import import_capture
from pipelines.skin.tiles import open_tile
from testbed.cli import coread
from tests.support.skin import drawn, imported, lesion_rows, write_export, write_rows, write_tiles
from tests.support.validators import dciodvfy_errors, sr_validator_errors


def capture_in(folder):
    return read_capture(read_study([folder]))


def test_the_command_writes_a_study_that_outside_readers_accept(tmp_path):
    export = write_export(tmp_path / "20260304101500", count=3, vendor=True)
    details = "--patient-id", "MRN 7", "--patient-name", "Müller^Zoë", "--birth-date", "1960-03-04"
    done = coread("import", "skin", export, "--out", tmp_path / "out", *details, "--sex", "female")

    assert "3 lesions, 3 with a tile and 3 with measurements" in done.stdout
    (study,) = read_studies([tmp_path / "out"])
    assert (study.patient.id, study.patient.name, study.patient.sex) == ("MRN 7", "Müller^Zoë", "F")
    assert study.started.date() == date(2026, 3, 4)
    assert not study.is_phantom
    assert read_capture(study).lesions.age_years[0] == pytest.approx(66, abs=0.01)
    tile, report = study.photographs[0], study.annotations[0]
    assert dciodvfy_errors(tile.path) == dciodvfy_errors(report.path) == []
    assert sr_validator_errors(report.path) == []
    original = (export / "tiles" / "S1L0001.jpg").read_bytes()
    assert get_frame(tile.dataset().PixelData, 0).startswith(original)
    groups = highdicom.sr.srread(report.path).content.get_image_measurement_groups()
    assert [group.tracking_identifier for group in groups] == ["S1L0001", "S1L0002", "S1L0003"]
    assert [one.value for one in groups[1].get_measurements()] == drawn(1, 3)[0].measures[
        1
    ].tolist()


@pytest.mark.parametrize("conversion", ["+te", "+ti", "+ti -e", "+te -e", "+tb", "+td", "+te +U8"])
def test_a_report_reads_the_same_however_an_archive_encodes_it(tmp_path, conversion):
    folder = imported(write_export(tmp_path / "export", count=3))
    report = folder / "lesions.dcm"
    subprocess.run(["dcmconv", *conversion.split(), report, report], check=True)

    lesions, truth = capture_in(folder).lesions, drawn(1, 3)[0]
    assert np.array_equal(lesions.measures, truth.measures)
    assert lesions.places.tolist() == truth.places.tolist()
    assert np.array_equal(lesions.age_years, truth.age_years)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {}),
        ("a.JPG", {"progressive": True}),
        ("a.jpeg", {"subsampling": 0}),
        ("a.png", {}),
    ],
)
def test_a_tile_keeps_its_pixels(tmp_path, name, options):
    (tmp_path / "tiles").mkdir()
    drawn(1, 3)[1][0].image.resize((121, 121)).save(tmp_path / "tiles" / name, **options)

    (tile,) = read_study([imported(tmp_path / "tiles")]).photographs
    assert np.array_equal(read_rgb(tile), open_tile(tmp_path / "tiles" / name).rgb)
    assert dciodvfy_errors(tile.path) == []


def test_the_same_export_gives_the_same_files_and_a_changed_one_another_study(tmp_path):
    export = write_export(tmp_path / "export", count=3)
    first = imported(export)
    content = {path.name: path.read_bytes() for path in first.iterdir()}

    assert {path.name: path.read_bytes() for path in imported(export).iterdir()} == content
    (export / "tiles" / "S1L0002.jpg").unlink()
    assert read_study([imported(export)]).uid != read_study([first]).uid


def test_each_patient_of_a_table_gets_a_study_with_only_their_tiles(tmp_path):
    table = write_rows(tmp_path / "all.csv", lesion_rows(1, 3) + lesion_rows(2, 4), delimiter=";")
    with zipfile.ZipFile(tmp_path / "tiles.zip", "w") as archive:
        for seed, count in ((1, 3), (2, 4), (3, 2)):
            for path in write_tiles(tmp_path / str(seed), seed, count).iterdir():
                archive.write(path, f"tiles/{path.name}")
    sources = [table, tmp_path / "tiles.zip"]

    written = import_capture(sources, tmp_path / "out", Identity())
    studies = read_studies([tmp_path / "out"])
    assert {study.patient.id: len(study.photographs) for study in studies} == {"P1": 3, "P2": 4}
    assert "Left out 2 tiles" in written[0].notes[0]
    with pytest.raises(InputError, match="2 captures"):
        import_capture(sources, tmp_path / "other", Identity(patient_id="one"))


def test_lesions_that_a_clinician_tagged_are_kept(tmp_path):
    export = write_export(tmp_path / "export", count=3, vendor=True)
    for folder, name in (("tiles_tagged", "4_S1L0001.jpg"), ("tiles_unmatched", "5.jpg")):
        (export / folder).mkdir()
        (export / folder / name).write_bytes((export / "tiles" / "S1L0001.jpg").read_bytes())
    (export / "tiles" / "S1L0001.jpg").unlink()

    entries = capture_in(imported(export)).entries
    assert [entry.label for entry in entries if entry.tile] == [
        "S1L0001",
        "S1L0002",
        "S1L0003",
        "5",
    ]


def test_exports_without_a_patient_are_never_filed_under_one(tmp_path):
    folders = [imported(write_tiles(tmp_path / str(seed), seed, 3)) for seed in (1, 2)]
    first, second = (dcmread(folder / "lesions.dcm").PatientID for folder in folders)
    assert first and second and first != second


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tbp_lv_L": 140}, "line 3, column 'tbp_lv_L': 140 is outside 0 to 100"),
        ({"tbp_lv_A": "red"}, "not a number"),
        ({"isic_id": "s1l0001"}, "the same lesion as line 2"),
        ({"patient_id": ""}, "line 3: the patient is not named"),
        ({"sex": "female"}, "mix patients or visits"),
        ({"image_type": "dermoscopic"}, "'dermoscopic' is none of"),
    ],
)
def test_a_faulty_table_is_refused_and_nothing_is_written(tmp_path, change, message):
    rows = [row | {"image_type": "TBP tile: close-up"} for row in lesion_rows(1, 3)]
    rows[1] |= change
    with pytest.raises(InputError, match=message):
        imported(write_rows(tmp_path / "lesions.csv", rows))
    assert not (tmp_path / "dicom").exists()


def test_a_phone_photograph_or_a_cut_file_is_not_declared_a_tile(tmp_path):
    tiles = write_tiles(tmp_path / "tiles", count=3)
    Image.new("RGB", (1600, 1200), "tan").save(tiles / "phone.jpg")
    with pytest.raises(InputError, match="1600 × 1200 pixels"):
        imported(tiles)
    (tiles / "phone.jpg").write_bytes((tiles / "S1L0001.jpg").read_bytes()[:900])
    with pytest.raises(InputError, match="not a readable"):
        imported(tiles)


@pytest.mark.parametrize(
    "details",
    [
        {"patient_id": "a\\b"},
        {"patient_id": "9" * 65},
        {"accession_number": "9" * 17},
        {"sex": "X"},
    ],
)
def test_details_that_dicom_would_alter_are_refused(details):
    with pytest.raises(InputError):
        Identity(**details)
