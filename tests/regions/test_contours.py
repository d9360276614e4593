"""Which contours are interpolated, and which stay on their own slices."""

import numpy as np
import pytest

from pipelines.imaging.grid import Grid, Mask
from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import write_rtstruct
from pipelines.regions.geometry.joining import parts_of
from pipelines.regions.geometry.planes import onto, planes_of_contours, united
from pipelines.regions.lesions import LesionSources, all_outlines
from pipelines.regions.outlining import CUT_OFF, INTERPOLATED, outline_lesions
from tests.support.regions import AXIAL

HERE, THERE, WIDE = np.s_[8:14, 8:14], np.s_[30:36, 40:46], np.s_[18:44, 4:36]


def boxes(*foci):
    voxels = np.zeros(AXIAL.shape, bool)
    for slices, box in foci:
        for at in slices:
            voxels[at][box] = True
    return voxels


def lesion_of(scene, voxels):
    (lesion,) = scene.lesions(
        write_rtstruct(scene.path(), scene.axial, {"GTV": Mask.of(voxels, AXIAL)})
    )
    return lesion


@pytest.mark.parametrize(
    "foci",
    [
        [([2], HERE), ([10], THERE)],
        [([2], HERE), ([4], THERE)],
        [([2], HERE), ([10], HERE)],
        [([2], WIDE), ([4], WIDE)],
        [([2, 6, 10], HERE)],
        [([2, 6], HERE), ([4, 8], THERE)],
        [([1, 2], HERE), ([6], THERE), ([11], HERE)],
        [([2, 3, 4, 6, 7, 8], WIDE)],
    ],
)
def test_separate_foci_keep_exactly_their_own_slices(scene, foci):
    lesion = lesion_of(scene, boxes(*foci))
    assert np.array_equal(lesion.mask.full(), boxes(*foci))
    assert lesion.warnings == ()


@pytest.mark.parametrize(
    ("drawn", "meant"),
    [
        ([([2, 4, 6], HERE)], [(range(2, 7), HERE)]),
        ([([2, 5, 7, 10], HERE)], [(range(2, 11), HERE)]),
        ([([1, 6, 11], WIDE)], [(range(1, 12), WIDE)]),
        ([([1, 3, 5, 12], WIDE)], [([1, 2, 3, 4, 5, 12], WIDE)]),
        ([([2, 4, 6], HERE), ([10], THERE)], [(range(2, 7), HERE), ([10], THERE)]),
        ([([2, 4, 6], HERE), ([3, 5, 7], THERE)], [(range(2, 7), HERE), (range(3, 8), THERE)]),
    ],
)
def test_skipped_slices_are_filled_only_between_contours_of_one_focus(scene, drawn, meant):
    lesion = lesion_of(scene, boxes(*drawn))
    assert np.array_equal(lesion.mask.full(), boxes(*meant))
    assert lesion.warnings == (INTERPOLATED,)


@pytest.mark.parametrize(
    ("slices", "drawn_on"),
    [([5], AXIAL), ([5, 6], AXIAL), ([2, 10], AXIAL), ([5, 6], None), ([2, 3, 10], None)],
)
def test_a_contour_keeps_its_thickness_on_thinner_slices(slices, drawn_on):
    thin = Grid.axial((53, 50, 61), (1.0, 1.6, 1.3), (-40, -40, -26))
    corners = [(7.5, 7.5), (7.5, 13.5), (13.5, 13.5), (13.5, 7.5)]
    contours = [AXIAL.to_patient([(at, *corner) for corner in corners]) for at in slices]
    parts = parts_of(planes_of_contours(contours, thin), thin, drawn_on)
    expected_ml = Mask.of(boxes((slices, HERE)), AXIAL).volume_ml
    assert united([onto(part, thin) for part in parts]).volume_ml == pytest.approx(
        expected_ml, rel=0.02
    )


def test_a_focus_past_the_end_of_the_images_is_not_lost_in_silence(scene):
    foci = Mask.of(boxes(([3], HERE), ([11], THERE)), AXIAL)
    path = write_rtstruct(scene.path(), scene.axial, {"GTV": foci})
    study = read_study([path, *(one.path for one in scene.axial.instances[:8])])
    (stack,), sources = study.stacks, LesionSources(outlines=all_outlines(study))
    assert outline_lesions(sources, stack, stack.load()).lesions[0].warnings == (CUT_OFF,)
