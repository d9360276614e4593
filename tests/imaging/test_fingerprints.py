import pytest
from pydicom import dcmread

from pipelines.imaging.fingerprints import read_fingerprint
from pipelines.imaging.reading import find_files
from pipelines.imaging.study import Kind
from pipelines.phantoms.annotations import write_presentation_state, write_seg
from pipelines.regions.marks import caliper_across
from tests.support.copies import add_private_tag, converted, edited
from tests.support.toy import Case

NATIVE = [("dcmconv", option) for option in ("+ti", "+te", "+tb", "+td", "+U8", "-e", "+g")]
COMPRESSED = [("dcmcrle",), ("dcmcjpeg", "+e1"), ("dcmcjpls", "+el")]
LOSSY = [("dcmcjpls", "+en", "+un"), ("dcmcjpeg", "+ee", "+un")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    case = Case(folder := tmp_path_factory.mktemp("case"), kind=Kind.T1)
    marks = [caliper_across(case.mask())]

    def in_latin_1(dataset):
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 100", "Müller^Zoë"

    return {
        "image": edited([case.files[3]], folder / "latin", in_latin_1)[0],
        "rtstruct": case.outline(),
        "seg": write_seg(folder / "seg.dcm", case.stack, {"lesion": case.mask()}),
        "mark": write_presentation_state(folder / "mark.dcm", case.stack, marks),
    }


def is_same(one, other):
    return read_fingerprint(one).is_same(read_fingerprint(other))


@pytest.mark.parametrize("kind", ["image", "rtstruct", "seg", "mark"])
def test_a_lossless_copy_is_the_same(files, kind, tmp_path):
    def as_archived(dataset):
        add_private_tag(dataset)
        dataset.RetrieveAETitle, dataset.InstanceAvailability = "PACS", "ONLINE"

    assert is_same(files[kind], *edited([files[kind]], tmp_path, as_archived))
    for command in NATIVE + COMPRESSED * (kind == "image"):
        assert is_same(files[kind], *converted([files[kind]], tmp_path, *command)), command


def one_pixel(dataset):
    dataset.PixelData = bytes([dataset.PixelData[0] ^ 1]) + dataset.PixelData[1:]


def one_point(dataset):
    dataset.ROIContourSequence[0].ContourSequence[0].ContourData[0] += 1


def one_end(dataset):
    dataset.GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicData[0] += 1


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("image", one_pixel),
        ("image", lambda one: one.update({"PixelSpacing": [2, 2.01]})),
        ("image", lambda one: one.update({"ImagePositionPatient": [1, 2, 3]})),
        ("image", lambda one: one.update({"RescaleSlope": 7})),
        ("image", lambda one: one.update({"PatientID": "OTHER"})),
        ("image", lambda one: one.update({"PatientBirthDate": "19010101"})),
        ("image", lambda one: one.add_new(0x0019100C, "IS", 800)),
        ("seg", one_pixel),
        ("seg", lambda one: one.SegmentSequence[0].update({"SegmentLabel": "liver"})),
        ("rtstruct", one_point),
        ("rtstruct", lambda one: one.update({"PatientID": "OTHER"})),
        ("mark", one_end),
    ],
)
def test_a_change_to_what_is_read_shows(files, kind, edit, tmp_path):
    before, after = map(read_fingerprint, (files[kind], *edited([files[kind]], tmp_path, edit)))
    assert not after.is_same(before)
    assert not after.is_lossy_copy_of(before)


@pytest.mark.parametrize("command", LOSSY)
def test_a_lossy_copy_is_known_unless_it_shows_something_else(files, command, tmp_path):
    def blank_half(dataset):
        half = len(dataset.PixelData) // 2
        dataset.PixelData = dataset.PixelData[:half] + bytes(half)

    original = read_fingerprint(files["image"])
    lossy = read_fingerprint(*converted([files["image"]], tmp_path, *command))
    assert (lossy.is_same(original), lossy.is_lossy_copy_of(original)) == (False, True)
    assert not original.is_lossy_copy_of(lossy)
    other = converted(edited([files["image"]], tmp_path / "o", blank_half), tmp_path, *command)
    assert not read_fingerprint(*other).is_lossy_copy_of(original)


def test_real_objects_are_the_same_in_other_syntaxes(data, tmp_path):
    sets = ("vendors", "diffusion", "derived-objects", "viewer-reports", "sarcoma-thigh")
    first = {
        path.parent: path for path in find_files(data / name for name in sets) if is_dicom(path)
    }
    assert len(first) >= 10
    for path in first.values():
        for option in ("+ti", "+td"):
            assert is_same(path, *converted([path], tmp_path, "dcmconv", option)), (path, option)


def is_dicom(path):
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" and not (
            dcmread(path, stop_before_pixels=True).file_meta.TransferSyntaxUID.is_compressed
        )
