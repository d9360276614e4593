import csv
import socket
import subprocess

import psutil
import pytest
from pydicom import dcmread

from node.net.classes import SIEMENS_NON_IMAGE
from pipelines.imaging.reading import read_study
from testbed.cli import COREAD, coread
from testbed.orthanc import Orthanc
from testbed.ports import free_port
from testbed.service import eventually
from tests.support.objects import non_images, series

TABLE = """Sarcoma cases 2024

Accession Number;Patient name;who;label;site
007;Marigold;x;alt;north
ACC-2;Marigold;Mr Marigold;lipoma;south
SHARED;;;alt;north
LATE;;;alt;north
"""


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), DicomAlwaysAllowGet=False) as orthanc:
        orthanc.know("COREAD", free_port())
        orthanc.store(*series(3, AccessionNumber="007"), *series(2, AccessionNumber="ACC-2"))
        for patient in "AB":
            orthanc.store(*series(1, AccessionNumber="SHARED", PatientID=patient))
        yield orthanc


def collect(folder, table, *options, check=False):
    (folder / "list.csv").write_text(table)
    arguments = ("list.csv", "--out", "cohort", *options)
    return coread("collect", *arguments, cwd=folder, check=check)


def sheet(folder):
    with (folder / "cohort" / "cases.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_collects_what_it_can_says_why_not_and_resumes(pacs, tmp_path):
    stored_before = len(pacs.find())
    done = collect(tmp_path, TABLE, "--from", pacs.address)
    assert done.returncode == 1
    assert "line 6: Studies of different patients" in done.stderr
    assert "line 7: No study has that accession number" in done.stderr
    assert "may identify: Patient name, who" in done.stdout
    first, second = sheet(tmp_path)
    assert list(first) == ["study", "patient_id", "label", "site"]
    assert (first["label"], second["site"]) == ("alt", "south")
    study = read_study([tmp_path / "cohort" / first["study"]])
    assert len(study.instances) == 3
    assert study.patient.id == first["patient_id"] == second["patient_id"]
    assert len(pacs.find()) == stored_before

    written_at = study.instances[0].path.stat().st_mtime_ns
    pacs.store(*series(1, AccessionNumber="LATE", PatientID="late"))
    collect(
        tmp_path, TABLE.replace("SHARED;;;alt;north\n", ""), "--from", pacs.dicomweb, check=True
    )
    assert sheet(tmp_path)[:2] == [first, second] and len(sheet(tmp_path)) == 3
    assert study.instances[0].path.stat().st_mtime_ns == written_at
    for path in tmp_path.glob("co*/**/*"):
        assert path.is_dir() or not any(s in path.read_bytes() for s in (b"Marigold", b"MRN-7"))

    done = collect(tmp_path, TABLE, "--from", pacs.address, "--key", "another.key")
    assert "begun with another key" in done.stderr


def test_repeated_and_useless_rows_keep_their_lines_and_leave_no_original(pacs, tmp_path):
    pacs.store(*series(2, AccessionNumber="BURNED", BurnedInAnnotation="YES"))
    table = "accession,label\n007,a\n007,b\nBURNED,c\nNONE,d\nACC-2,e\nBURNED,f\n"
    done = collect(tmp_path, table, "--from", pacs.address, "--data-dir", "data")
    assert done.stdout.startswith("2 studies")
    assert [line.split(": ")[:2] for line in done.stderr.splitlines()] == [
        ["list.csv, line 4", "The study has no CT or MR scan and no outline."],
        ["list.csv, line 5", "No study has that accession number."],
        ["list.csv, line 7", "The study has no CT or MR scan and no outline."],
    ]
    first, again, last = sheet(tmp_path)
    assert (first["label"], again["label"], last["label"]) == ("a", "b", "e")
    assert first["study"] == again["study"] != last["study"]
    assert not list((tmp_path / "data" / "collecting").iterdir())


def test_a_series_that_is_no_image_is_named_and_the_rest_collected(pacs, tmp_path):
    images = series(2, AccessionNumber="CSA")
    study = {"StudyInstanceUID": images[0].StudyInstanceUID, "AccessionNumber": "CSA"}
    odd = non_images(1, SIEMENS_NON_IMAGE, **study) + non_images(2, "1.2.3.4", **study)
    pacs.store(*odd, *images)
    done = collect(tmp_path, "accession\nCSA\n", "--from", pacs.address, check=True)
    assert "neither a CT or MR scan nor an outline: 1" in done.stdout
    assert "C-GET cannot fetch the class 1.2.3.4: 2" in done.stdout
    assert len(list((tmp_path / "cohort" / sheet(tmp_path)[0]["study"]).iterdir())) == 2


def test_a_killed_run_leaves_no_process_and_can_be_resumed(pacs, tmp_path):
    (tmp_path / "list.csv").write_text(table := "accession\n007\n")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        words = ("list.csv", "--out", "cohort", "--from", f"P@127.0.0.1:{silent.getsockname()[1]}")
        with (
            subprocess.Popen([*COREAD, "collect", *words], cwd=tmp_path) as run,
            silent.accept()[0],
        ):
            children = psutil.Process(run.pid).children()
            run.kill()
    assert children
    eventually(lambda: not any(map(_lives, children)))
    collect(tmp_path, table, "--from", pacs.address, check=True)


def _lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_pacs_without_c_get_moves_to_a_port_of_its_own(pacs, tmp_path):
    port, table = free_port(), "accession\n007\n"
    pacs.know("COREAD", free_port(), AllowGet=False)
    pacs.know("GATHER", port)
    try:
        assert "--move-to" in collect(tmp_path, table, "--from", pacs.address).stderr
        collect(tmp_path, table, "--from", pacs.address, "--move-to", f"GATHER:{port}", check=True)
    finally:
        pacs.know("COREAD", free_port())
    assert len(list((tmp_path / "cohort" / sheet(tmp_path)[0]["study"]).iterdir())) == 3


def test_real_outlines_still_point_at_their_images(pacs, data, tmp_path):
    files = sorted((data / "sarcoma-thigh" / "MR_T1").rglob("*.dcm"))
    originals = [dcmread(path) for path in files]
    for dataset in originals:
        dataset.AccessionNumber = "THIGH"
    pacs.store(*originals)
    collect(tmp_path, "accession\nTHIGH\n", "--from", pacs.address, check=True)
    study = read_study([tmp_path / "cohort"])
    (stack,), (outline,) = study.stacks, study.annotations
    structures = outline.dataset()
    assert "GTV_Mass" in [roi.ROIName for roi in structures.StructureSetROISequence]
    contours = [one for roi in structures.ROIContourSequence for one in roi.ContourSequence]
    drawn_on = {one.ContourImageSequence[0].ReferencedSOPInstanceUID for one in contours}
    assert drawn_on and drawn_on <= {instance.sop_uid for instance in stack.instances}
    assert not drawn_on & {dataset.SOPInstanceUID for dataset in originals}
