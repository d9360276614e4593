"""Studies from files: identity, copies, damage and limits."""

import os
import random
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread, dcmwrite, uid
from pydicom.data import get_charset_files, get_testdata_file

from pipelines.dicom import limits
from pipelines.dicom.parser import parse_tree
from pipelines.errors import InputError
from pipelines.identity import result_uid
from pipelines.imaging.objects import read_object
from pipelines.imaging.reading import read_files, read_studies, read_study
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Vendor
from tests.support.imaging import edit, grid_at, image, levels, reasons, stacks, write


@pytest.mark.parametrize("path", get_charset_files("chr[!S]*.dcm"), ids=os.path.basename)
def test_names_in_every_character_set(path):
    dataset = dcmread(path)
    patient = read_object(Path(path)).visit.patient
    assert patient.name == str(dataset.PatientName).rstrip("=")
    assert patient.id == dataset.PatientID


def test_missing_type_2_attributes(tmp_path):
    names = "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime AccessionNumber"
    names += " SeriesNumber InstanceNumber Manufacturer SliceThickness SeriesDescription"
    study = read_study(write(tmp_path, attributes=dict.fromkeys(names.split())))
    assert (study.started, study.conflict, levels(study.stacks[0])) == (None, None, [100])


@pytest.mark.parametrize(
    ("attributes", "conflict"),
    [
        ({"PatientID": "B"}, "Patient IDs"),
        ({"PatientName": "Other^Person"}, "patient names"),
        ({"PatientBirthDate": "19990909"}, "birth dates"),
        ({"PatientName": "PHANTOM^phantom 1é^^", "PatientBirthDate": ""}, None),
    ],
)
def test_mixed_patients(tmp_path, attributes, conflict):
    write(tmp_path)
    write(tmp_path, number=2, attributes=attributes)
    found = read_study([tmp_path]).conflict
    assert found == (
        conflict and f"The study mixes patients: its objects have 2 different {conflict}"
    )


def test_every_file_is_accounted_for(tmp_path):
    files = write(tmp_path)
    shutil.copy(files[0], tmp_path / "z-copy")
    edit([shutil.copy(files[0], tmp_path / "result")], SOPInstanceUID=result_uid(1))
    (tmp_path / "notes.txt").write_text("not an image at all")
    (tmp_path / "empty").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe")
    os.truncate(files[2], files[2].stat().st_size - 10)
    reading = read_files([tmp_path])
    (study,) = reading.studies
    assert (len(study.instances), study.stacks[0].gaps) == (3, (1,))
    assert "cut short" in reasons(study)
    assert "same SOP Instance UID" in reasons(study)
    assert [path.name for path in reading.results] == ["result"]
    strays = {path.name for item in reading.strays for path in item.paths}
    assert strays == {"notes.txt", "empty", "dangling", "pipe"}
    assert "Not a DICOM file" in reasons(read_study([tmp_path]))


def test_no_study_or_two(tmp_path):
    (tmp_path / "notes.txt").write_text("not an image at all")
    with pytest.raises(InputError, match="Not a DICOM file"):
        read_studies([tmp_path])
    with pytest.raises(FileNotFoundError):
        read_studies([tmp_path / "absent"])
    edit(write(tmp_path)[:2], StudyInstanceUID="1.2.3")
    with pytest.raises(InputError, match="hold 2"):
        read_study([tmp_path])


def test_files_without_a_preamble_or_with_the_wrong_syntax(tmp_path):
    files = write(tmp_path, implicit_vr=True)
    data = files[0].read_bytes()
    files[0].write_bytes(data[data.index(b"\x08\0\x05\0") :])
    dataset = dcmread(files[1])
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(files[1], implicit_vr=True, little_endian=True, force_encoding=True)
    (stack,) = stacks(files)
    assert (len(stack.frames), levels(stack)) == (4, [100])
    assert stack.instances[0].dataset().pixel_array.max() == 100


def test_one_unmarked_image_makes_a_patient(tmp_path):
    files = write(tmp_path, implicit_vr=True)
    assert read_study(files).is_phantom
    edit(files[:1], SoftwareVersions="syngo")
    study = read_study(files)
    assert (study.is_phantom, study.holds_phantom) == (False, True)


def file_of(path, syntax, body):
    syntax = syntax.encode().ljust(24, b"\0")
    path.write_bytes(bytes(128) + b"DICM\2\0\x10\0UI\x18\0" + syntax + body)
    return path


@pytest.mark.parametrize("open_ended", [False, True])
def test_deep_nesting_is_refused(tmp_path, open_ended):
    body = b""
    for _ in range(2000):
        sizes = (2**32 - 1,) * 2 if open_ended else (len(body) + 8, len(body))
        body = struct.pack("<HHIHHI", 0x40, 0xA730, sizes[0], 0xFFFE, 0xE000, sizes[1]) + body
    found = read_object(file_of(tmp_path / "deep", uid.ImplicitVRLittleEndian, body))
    assert "nested more than 32" in found.reason


def test_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INFLATED_BYTES", 2**20)
    bomb = zlib.compress(bytes(2**21), wbits=-15)
    assert "inflates" in read_object(file_of(tmp_path / "a", "1.2.840.10008.1.2.1.99", bomb)).reason
    files = write(tmp_path)
    assert "pixels" in read_object(edit(files[:1], Rows=60000, Columns=60000)[0]).reason
    assert "frames" in read_object(edit(files[1:2], NumberOfFrames=10**9)[0]).reason
    monkeypatch.setattr(limits, "MAX_VOXELS", 90)
    assert "voxels" in reasons(read_study(files[2:]))
    monkeypatch.setattr(limits, "MAX_ELEMENTS", 20)
    assert "elements" in read_object(files[3]).reason


def compressed(folder, *command):
    (path,) = write(folder, image(Kind.CT, grid=grid_at([0])))
    dataset = dcmread(path)
    values = np.random.default_rng(0).integers(0, 4096, (32, 32), np.uint16)
    dataset.set_pixel_data(values, "MONOCHROME2", 12, generate_instance_uid=False)
    if not command:
        dataset.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
    dataset.save_as(path)
    if command:
        subprocess.run([*command, path, path], check=True)
    return path


def test_a_codestream_larger_than_its_header_says_is_not_decoded(tmp_path):
    path = edit([compressed(tmp_path, "dcmcjpeg")], Rows=16)[0]
    with pytest.raises(InputError, match="not of the size"):
        stacks([path])[0].load()


def fuzzed(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(data))
        damage = chance.choice(
            [chance.randbytes(1), chance.randbytes(4), b"\xff" * 4, bytes(2), b"9e99", b"\\", b"-"]
        )
        data[at : at + chance.choice([len(damage)] * 9 + [0])] = damage
    return data[: chance.randrange(len(data))] if chance.random() < 0.1 else data


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_a_damaged_file_gives_a_stack_or_a_reason(tmp_path):
    """COREAD_FUZZ_ROUNDS makes it longer."""
    dwi = [image(Kind.DWI, b_value=b) for b in (0, 800)]
    samples = [
        write(tmp_path / "a", *dwi, vendor=Vendor.GE),
        write(tmp_path / "b", image(Kind.ADC, level=1e-3), vendor=Vendor.PHILIPS, implicit_vr=True),
        write(tmp_path / "c", *dwi, vendor=Vendor.PHILIPS, enhanced=True, contrast=True),
        write(tmp_path / "d", image(Kind.CT), enhanced=True, implicit_vr=True),
        [compressed(tmp_path / "e")],
        *([compressed(tmp_path / tool, tool)] for tool in ("dcmcjpeg", "dcmcjpls", "dcmcrle")),
        [compressed(tmp_path / "f", "dcmconv", "+td")],
        [compressed(tmp_path / "g", "dcmconv", "+tb", "-e")],
    ]
    chance, damaged, outcomes = random.Random(0), tmp_path / "damaged", set()
    for _ in range(int(os.environ.get("COREAD_FUZZ_ROUNDS", 600))):
        victim, *others = chance.choice(samples)
        damaged.write_bytes(fuzzed(victim.read_bytes(), chance))
        reading = read_files([damaged, *others])
        skipped = [*reading.strays, *(item for study in reading.studies for item in study.skipped)]
        found = [stack for study in reading.studies for stack in study.stacks]
        used = [i for study in reading.studies for i in study.annotations + study.photographs]
        used += [instance for stack in found for instance in stack.instances]
        assert damaged in {i.path for i in used} | {p for item in skipped for p in item.paths}
        outcomes |= {item.reason for item in skipped}
        for stack in found:
            try:
                assert np.isfinite(stack.load().values).all()
            except InputError as error:
                outcomes.add(str(error))
    assert len(outcomes) > 15


def test_memory_grows_by_little_for_each_image(tmp_path):
    files = write(tmp_path, image(Kind.CT, grid=grid_at(range(400))))
    tracemalloc.start()
    read_study(files)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes / len(files) < 3000


def test_reading_imports_nothing_heavy(tmp_path):
    write(tmp_path)
    script = (
        "import sys; from pipelines.imaging.reading import read_study;"
        "read_study(sys.argv[1:]).stacks[0].load(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert not {"numba", "SimpleITK", "highdicom", "scipy"} & set(modules)


@pytest.mark.parametrize("syntax", uid.UncompressedTransferSyntaxes, ids=lambda one: one.keyword)
@pytest.mark.parametrize("open_ended", [False, True])
def test_a_report_s_tree_is_what_pydicom_reads(tmp_path, syntax, open_ended):
    report = dcmread(get_testdata_file("test-SR.dcm", download=False))
    for element in report.iterall():
        element.is_undefined_length = open_ended and element.VR == "SQ"
    report.file_meta.TransferSyntaxUID = syntax
    dcmwrite(tmp_path / "report", report)
    sequences = "ContentSequence", "ConceptNameCodeSequence"

    def ours(item):
        value = item.get("CodeValue", b"").decode().strip()
        return value, [[ours(one) for one in item.sequence(name)] for name in sequences]

    def theirs(item):
        value = item.get("CodeValue", "")
        return value, [[theirs(one) for one in item.get(name, [])] for name in sequences]

    root, order = parse_tree(tmp_path / "report", " ".join(["CodeValue", *sequences]))
    assert len(root.sequence("ContentSequence")) == 5
    assert (ours(root), order == "<") == (theirs(report), syntax.is_little_endian)
