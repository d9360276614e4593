"""A damaged or huge annotation gives a reason, and never another kind of error."""

import contextlib
import copy
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from pipelines.contract import Declined, PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.phantoms import annotations
from pipelines.phantoms.annotations import Mark, Shape, caliper_across
from pipelines.phantoms.writing import dataset_of
from pipelines.regions.asks import asked_pipelines, missing_images
from pipelines.regions.lesions import LesionSources, find_lesions
from pipelines.regions.outlining import outline_masks
from tests.support.regions import AXIAL, RIGHT, ball, edited

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = 60
SMALL = {"Lesion": ball(radii_mm=5)}
MARKS = [
    caliper_across(ball(), "coread alt"),
    Mark.on_slice(AXIAL, 6, Shape.ELLIPSE, [(21, 8), (21, 29), (14, 18), (28, 18)]),
]
WRITTEN = {
    "write_rtstruct": SMALL,
    "write_seg": SMALL,
    "write_presentation_state": MARKS,
    "write_measurement_report": MARKS,
}


def use(study, stack):
    asked_pipelines(study)
    missing_images(study, marks=True)
    sources = find_lesions(Request(study, PipelineSettings()), "alt")
    if isinstance(sources, LesionSources):
        sources.coverage(stack)
        with contextlib.suppress(InputError):
            list(outline_masks(sources.on(stack).outlines, stack))
            for placed in sources.marks:
                placed.mark.area_on(stack.grid)
    return sources


def break_an_element(dataset, random):
    elements = []
    dataset.walk(lambda parent, element: elements.append((parent, element)))
    parent, element = elements[random.integers(len(elements))]
    choice = random.integers(4)
    if choice == 0:
        del parent[element.tag]
    elif choice == 1 or element.VR not in ("DS", "FL", "US", "IS"):
        element.clear()
    else:
        odd = [0, 1, 65535] if element.VR in ("US", "IS") else [0, -1, 1e-9, 9e4, 1e30, np.nan]
        numbers = list(element.value) if element.VM > 1 else [element.value]
        numbers[random.integers(len(numbers))] = odd[random.integers(len(odd))]
        element.value = numbers[: None if choice == 2 else -1]


@pytest.mark.parametrize("writer", WRITTEN)
def test_broken_elements_and_bytes(scene, writer):
    path = getattr(annotations, writer)(scene.path(), scene.axial, WRITTEN[writer])
    study, sound, random = scene.study(path), path.read_bytes(), np.random.default_rng(0)
    answers = set()
    for turn in range(ROUNDS):
        broken = scene.path()
        if turn % 3:
            dataset = pydicom.dcmread(path)
            for _ in range(3):
                break_an_element(dataset, random)
            dataset.save_as(broken)
        else:
            data = np.frombuffer(sound, np.uint8).copy()
            data[random.integers(700, len(data), 3)] = random.integers(0, 256, 3)
            broken.write_bytes(data[: None if turn % 2 else random.integers(200, len(data))])
        instance = replace(study.annotations[0], path=broken)
        answers.add(type(use(replace(study, annotations=(instance,)), scene.axial)))
    assert len(answers) > 1


def test_a_damaged_outline_is_named_and_does_not_stop_a_sound_one(scene):
    def spoil(dataset):
        dataset.ROIContourSequence[0].ContourSequence[0].ContourData = [1, 2]

    damaged = edited(annotations.write_rtstruct(scene.path(), scene.axial, SMALL), spoil)
    answer = scene.find(damaged)
    assert isinstance(answer, Declined)
    assert answer.reason == "A structure set is damaged or incomplete"
    sound = annotations.write_rtstruct(scene.path(), scene.axial, {"Mass": ball(RIGHT, 10)})
    assert "damaged" in scene.find(damaged, sound).notes[0]


def test_a_segmentation_whose_pixels_end_early(scene):
    def shorten(dataset):
        dataset.PixelData = dataset.PixelData[:100]

    with pytest.raises(InputError, match="segmentation is damaged"):
        scene.lesions(edited(annotations.write_seg(scene.path(), scene.axial, SMALL), shorten))


def test_huge_annotations_are_refused(scene):
    def many_frames(dataset):
        dataset.NumberOfFrames = 1_000_000

    def far_corners(dataset):
        corners = [-9000, -9000, 2, 9000, -9000, 2, 0, 9000, 2]
        for contour in dataset.ROIContourSequence[0].ContourSequence:
            contour.ContourData = corners

    def many_graphics(dataset):
        graphics = dataset.GraphicAnnotationSequence[0].GraphicObjectSequence
        graphics += [copy.deepcopy(graphics[0]) for _ in range(100)]

    def deep(dataset):
        for _ in range(18):
            inner = dataset_of(ValueType="TEXT", ContentSequence=dataset.ContentSequence)
            dataset.ContentSequence = [dataset_of(ValueType="TEXT", ContentSequence=[inner])]

    def spoilt(writer, change):
        return edited(
            getattr(annotations, writer)(scene.path(), scene.axial, WRITTEN[writer]), change
        )

    assert "20,000 frames" in scene.find(spoilt("write_seg", many_frames)).reason
    assert "64 graphics" in scene.find(spoilt("write_presentation_state", many_graphics)).reason
    assert "could not be read" in scene.find(spoilt("write_measurement_report", deep)).reason
    with pytest.raises(InputError, match="limit"):
        scene.lesions(spoilt("write_rtstruct", far_corners))
