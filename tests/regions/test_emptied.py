"""Taking a lesion back by emptying its segment."""

import numpy as np
import pytest

from pipelines.contract import Declined
from pipelines.phantoms.annotations import (
    caliper_across,
    write_measurement_report,
    write_presentation_state,
    write_rtstruct,
    write_seg,
)
from pipelines.regions.lesions import TAKEN_BACK
from testbed.lesions import dice
from tests.support.regions import LEFT, RIGHT, ball, edited, on_day


def drawn(scene, kind, centre_mm, day):
    if kind is write_rtstruct:
        return kind(scene.path(), scene.axial, {"lesion": ball(centre_mm)}, created=on_day(day))
    return kind(scene.path(), scene.axial, [caliper_across(ball(centre_mm))], created=on_day(day))


def result_without(scene, lesions, number, *, frames="blank", tracked=True):
    """The lesions as a SEG, as a viewer saves it once segment `number` has been erased."""

    def erase(dataset):
        groups = dataset.PerFrameFunctionalGroupsSequence
        owners = (one.get("SegmentIdentificationSequence") for one in groups)  # or else shared
        numbers = [owner[0].ReferencedSegmentNumber if owner else 1 for owner in owners]
        kept, pixels = np.array(numbers) != number, dataset.pixel_array
        pixels[~kept] = 0
        if frames == "dropped":
            pixels, dataset.NumberOfFrames = pixels[kept], int(kept.sum())
            dataset.PerFrameFunctionalGroupsSequence = [
                g for g, k in zip(groups, kept, strict=True) if k
            ]
        dataset.PixelData = np.packbits(pixels, bitorder="little").tobytes()
        for segment, lesion in zip(dataset.SegmentSequence, lesions * tracked, strict=False):
            segment.TrackingID, segment.TrackingUID = lesion.label, lesion.tracking_uid

    masks = {lesion.label: lesion.mask for lesion in lesions}
    return edited(write_seg(scene.path(), scene.axial, masks, created=on_day(5)), erase)


@pytest.mark.parametrize("frames", ["blank", "dropped"])
@pytest.mark.parametrize(
    "kind", [write_presentation_state, write_measurement_report, write_rtstruct]
)
def test_an_emptied_segment_takes_its_lesion_back(scene, kind, frames):
    both = drawn(scene, kind, RIGHT, 1), drawn(scene, kind, LEFT, 2)
    _, meant = lesions = scene.lesions(*both)
    emptied = result_without(scene, lesions, 1, frames=frames)
    (left,) = scene.lesions(*both, emptied)
    assert left.tracking_uid == meant.tracking_uid and dice(left.mask, meant.mask) > 0.99
    assert TAKEN_BACK in scene.find(*both, emptied).notes
    assert len(scene.lesions(*both, emptied, drawn(scene, kind, RIGHT, 6))) == 2


def test_emptying_the_only_lesion_declines_until_one_is_drawn_anew(scene):
    twice = [drawn(scene, write_presentation_state, RIGHT, day) for day in (1, 2)]
    emptied = result_without(scene, scene.lesions(*twice), 1)
    assert isinstance(scene.find(*twice, emptied), Declined)
    files = *twice, emptied, drawn(scene, write_presentation_state, LEFT, 6)
    (lesion,) = scene.lesions(*files)
    assert dice(lesion.mask, ball(LEFT)) > 0.8
    assert emptied in [instance.path for instance in scene.find(*files).instances]


def test_an_empty_segment_of_no_known_lesion_takes_nothing_back(scene):
    mark = drawn(scene, write_presentation_state, LEFT, 1)
    unrelated = result_without(scene, scene.lesions(mark), 1, tracked=False)
    assert len(scene.lesions(mark, unrelated)) == 1
