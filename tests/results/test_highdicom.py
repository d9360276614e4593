"""What highdicom cannot write by itself. When one of these fails, delete our code for the case."""

from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread

from node.results.kinds import ResultKind
from pipelines import codes
from pipelines.imaging.grid import Mask
from pipelines.regions.writers import report
from pipelines.regions.writers.content import coded
from tests.results import scenes
from tests.support import validators

IDS = ("1.2.3", 1, "1.2.4", 1, "maker", "model", "1", "1")
MASS = coded(codes.MASS)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return scenes.mr_study(tmp_path_factory.mktemp("study"))


@pytest.fixture
def sources(study):
    return [instance.header() for instance in study.stacks[0].instances]


def segmentation(sources, filled=(True,)):
    voxels = np.ones((*scenes.GRID.shape, len(filled)), bool) & filled
    segments = [
        hd.seg.SegmentDescription(n + 1, "s", MASS, MASS, "MANUAL") for n in range(len(filled))
    ]
    return hd.seg.Segmentation(sources, voxels, "BINARY", segments, *IDS)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("PatientSex", "U"),
        ("StudyTime", "25:61"),
        ("ImageOrientationPatient", [1, 0, 0, 0, 0.999999, 0]),
    ],
)
def test_it_refuses_what_scanners_write(sources, keyword, value):
    segmentation(sources)
    setattr(sources[0], keyword, value)
    with pytest.raises(ValueError):
        segmentation(sources)


def test_it_refuses_a_source_that_lacks_a_type_2_attribute(sources):
    del sources[0].StudyID
    with pytest.raises(AttributeError, match="StudyID"):
        segmentation(sources)


def test_it_leaves_an_empty_segment_without_a_frame(sources):
    frames = segmentation(sources, (True, False)).PerFrameFunctionalGroupsSequence
    assert {f.SegmentIdentificationSequence[0].ReferencedSegmentNumber for f in frames} == {1}


def test_its_measurement_report_needs_a_group_which_a_refusal_lacks():
    with pytest.raises(ValueError, match="imaging_measurements"):
        hd.sr.MeasurementReport(hd.sr.ObservationContext(), MASS, [])


def test_it_refuses_a_mark_that_reaches_past_the_image():
    with pytest.raises(ValueError, match="non-negative"):
        hd.pr.GraphicObject("POLYLINE", np.array([[-1.0, 2], [3, 4]]), "PIXEL")


def test_it_stores_a_maps_frames_against_the_slice_normal(sources):
    values = scenes.noise().values
    mapping = hd.pm.RealWorldValueMapping("a", "a", coded(codes.NO_UNITS), (0.0, 900.0))
    window = hd.VOILUTTransformation(450, 900)
    stored = hd.pm.ParametricMap(
        sources, values, *IDS, False, [mapping], voi_lut_transformations=[window]
    )
    assert np.array_equal(stored.pixel_array, values[::-1])


def test_a_segmentation_of_nothing_has_one_blank_frame(study, tmp_path):
    (stack,) = study.stacks
    nothing = scenes.region("Empty", stack, Mask.of(np.zeros((1, 1, 1)), stack.grid))
    findings = scenes.findings_on(stack, regions=(nothing,))
    (seg,) = scenes.written(findings, study, tmp_path, [ResultKind.SEG])
    assert (seg.NumberOfFrames, seg.pixel_array.any()) == (1, False)
    assert validators.dciodvfy_errors(seg.filename) == []


@pytest.mark.parametrize("label", ["Mass", "Ödem " * 20, "종양"])
@pytest.mark.parametrize("enhanced", [False, True])
def test_a_long_report_has_the_bytes_that_highdicom_gives(tmp_path, monkeypatch, label, enhanced):
    attributes = {"SpecificCharacterSet": "ISO_IR 100"}
    study = scenes.mr_study(tmp_path / "study", enhanced=enhanced, attributes=attributes)
    findings = scenes.findings_on(study.stacks[0], label)
    named = replace(findings.regions[0], finding=codes.private_code("x" * 30, label))
    findings, kinds = replace(findings, regions=(named,)), [ResultKind.SEG, ResultKind.SR]
    _, built = scenes.written(findings, study, tmp_path / "built", kinds)
    monkeypatch.setattr(report, "MAX_BUILT_ITEMS", 0)

    _, packed = scenes.written(findings, study, tmp_path / "packed", kinds)

    assert scenes.texts(packed, "Tracking Identifier") == [label.strip()]
    assert packed.filename != built.filename
    assert dcmread(packed.filename).get_item("ContentSequence").value == (
        dcmread(built.filename).get_item("ContentSequence").value
    )
