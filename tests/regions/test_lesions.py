"""Which outlines and marks count, and how they add up to lesions."""

import numpy as np
import pydantic
import pytest

from pipelines.contract import Declined, Need, PipelineSettings, Request, Waiting
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies
from pipelines.phantoms.annotations import (
    Mark,
    Shape,
    caliper_across,
    write_measurement_report,
    write_presentation_state,
    write_rtstruct,
    write_seg,
)
from pipelines.regions.annotation import ImageReference
from pipelines.regions.asks import asked_pipelines, missing_images
from pipelines.regions.growing.series import slices_around
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames, pipelines_named
from pipelines.regions.lesions import find_lesions
from pipelines.regions.outlining import CUT_OFF, ESTIMATE, UNOUTLINED, outline_lesions
from testbed.lesions import dice
from tests.support.regions import AXIAL, CORONAL, LEFT, RIGHT, ball, edited, on_day


def outline(scene, masks, day=1, stack=None):
    return write_rtstruct(scene.path(), stack or scene.axial, masks, created=on_day(day))


def calipers(scene, *marks, day=1):
    return write_presentation_state(scene.path(), scene.axial, marks, created=on_day(day))


@pytest.mark.parametrize(
    "label",
    ["GTV_Mass", "gtvp1", "Lesion 2", "TUMOUR", "Liver lesion", "lipoma", "ALT_left", "mass1"],
)
def test_lesion_names(label):
    assert DEFAULT_NAMES.is_lesion(label)


@pytest.mark.parametrize(
    "label",
    ["GTV_Edema", "Tumour oedema", "BODY", "Liver", "PTV_tumor", "Liver-GTV", "Masseter", "Salt"],
)
def test_other_names(label):
    assert not DEFAULT_NAMES.is_lesion(label)


def test_the_coded_type_counts_as_the_label_does():
    assert DEFAULT_NAMES.is_lesion("Segment 1", "Neoplasm, Primary")
    assert not DEFAULT_NAMES.is_lesion("Around the mass", "Edema")
    assert not DEFAULT_NAMES.is_unnamed("Segment 1", "Liver")


@pytest.mark.parametrize(
    ("label", "named"),
    [
        ("COREAD ALT", {"alt"}),
        ("34 mm coread_liver, coread  habitat", {"liver", "habitat"}),
        ("coread alternative", set()),
        ("precoread alt", set()),
        ("coread", set()),
    ],
)
def test_asks(label, named):
    assert pipelines_named(label) == named


def test_names_can_be_configured(scene):
    path = outline(scene, {"Raumforderung": ball(), "Lesion": ball(RIGHT, 10)})
    (lesion,) = scene.lesions(path, names=LesionNames(include=("raumf",)))
    assert lesion.label == "Raumforderung"
    with pytest.raises(pydantic.ValidationError, match="regular expression"):
        LesionNames(include=("(",))


def test_without_a_lesion_an_ask_waits_and_anything_else_is_declined(scene):
    body = outline(scene, {"Body": ball()})
    assert scene.find(body).need is Need.MARK
    assert "named as a lesion" in scene.find(body, asked=False).reason


def test_an_editors_default_label_needs_an_ask_and_no_better_outline(scene):
    unnamed = outline(scene, {"Segment 1": ball()})
    assert len(scene.find(unnamed).outlines) == 1
    assert isinstance(scene.find(unnamed, asked=False), Declined)
    named = outline(scene, {"Lesion": ball(RIGHT, 10)})
    assert [item.label for item in scene.find(unnamed, named).outlines] == ["Lesion"]


def test_an_outline_can_ask(scene):
    path = write_seg(scene.path(), scene.axial, {"thigh coread alt": ball()})
    assert asked_pipelines(scene.study(path)) == {"alt"}
    assert scene.lesions(path)[0].label == "thigh"
    assert isinstance(scene.find(path, pipeline="liver"), Waiting)


def test_routine_measurements_start_nothing_and_change_nothing(scene):
    routine, drawn = (
        calipers(scene, caliper_across(ball(RIGHT, 10))),
        outline(scene, {"GTV": ball()}),
    )
    assert not asked_pipelines(scene.study(routine))
    assert isinstance(scene.find(routine, asked=False), Declined)
    assert [item.path for item in scene.find(routine, drawn, asked=False).instances] == [drawn]


def test_labelled_marks_win_and_those_for_another_pipeline_never_count(scene):
    plain = calipers(scene, caliper_across(ball(RIGHT, 10)))
    ours, theirs = (
        calipers(scene, caliper_across(ball(), f"coread {n}")) for n in ("alt", "liver")
    )
    assert [mark.label for mark in scene.marks(plain, ours, theirs)] == ["coread alt"]
    assert [mark.label for mark in scene.marks(plain, theirs)] == [""]
    assert plain not in [item.path for item in scene.find(plain, ours).instances]


def test_a_labelled_arrow_lends_its_label_to_the_caliper_it_points_at(scene):
    arrow = Mark.on_slice(AXIAL, 7, Shape.POINT, [(22, 20)], "coread alt")
    marks = [arrow, caliper_across(ball()), caliper_across(ball(RIGHT, 10))]
    (found,) = scene.marks(write_measurement_report(scene.path(), scene.axial, marks))
    assert found.length_mm == pytest.approx(marks[1].length_mm)


def test_of_overlapping_outlines_the_newest_wins_and_keeps_the_tracking_uid(scene):
    first = outline(scene, {"old lesion": ball(), "other lesion": ball(RIGHT, 10)})
    newer = outline(scene, {"new lesion": ball(LEFT, 9, CORONAL)}, day=2, stack=scene.coronal)
    before = {item.label: item.tracking_uid for item in scene.lesions(first)}
    after = {item.label: item.tracking_uid for item in scene.lesions(newer, first)}
    assert after == {"new lesion": before["old lesion"], "other lesion": before["other lesion"]}


def test_of_two_as_new_the_one_drawn_on_the_analysed_series_wins(scene):
    own = outline(scene, {"own lesion": ball()})
    for radius_mm in (9, 10, 11):
        other = outline(scene, {"lesion": ball(LEFT, radius_mm, CORONAL)}, stack=scene.coronal)
        assert [item.label for item in scene.lesions(other, own)] == ["own lesion"]


def test_of_two_in_one_file_the_larger_wins(scene):
    path = outline(scene, {"tumour core": ball(LEFT, 6), "tumour": ball()})
    assert [item.label for item in scene.lesions(path)] == ["tumour"]


def test_a_corrected_outline_replaces_a_mark_even_a_newer_one(scene):
    mark = calipers(scene, caliper_across(ball(), "coread alt"), day=2)
    (grown,) = scene.lesions(mark)
    assert (grown.label, grown.origin, grown.warnings) == ("Lesion 1", "SEMIAUTOMATIC", (ESTIMATE,))
    assert dice(grown.mask, ball()) > 0.85
    for day in (1, 3):
        (drawn,) = scene.lesions(mark, outline(scene, {"Segment 1": ball(LEFT, 12)}, day=day))
        assert (drawn.origin, drawn.warnings) == (Origin.MANUAL, ())
    assert drawn.tracking_uid == grown.tracking_uid


def test_polygons_traced_on_each_slice_correct_a_mark(scene):
    square = [(15.5, 10.5), (15.5, 26.5), (26.5, 26.5), (26.5, 10.5)]
    traced = calipers(
        scene, *(Mark.on_slice(AXIAL, at, Shape.POLYGON, square) for at in range(5, 9))
    )
    (lesion,) = scene.lesions(calipers(scene, caliper_across(ball(), "coread alt")), traced)
    assert (lesion.origin, lesion.mask.voxels.shape) == (Origin.MANUAL, (4, 11, 16))


def test_marks_on_one_lesion_are_one_lesion(scene):
    left, right = caliper_across(ball()), caliper_across(ball(RIGHT, 10))
    again = Mark(Shape.LINE, left.points_mm + np.array([0, 0, 4]))
    assert len(scene.lesions(calipers(scene, left, again, right))) == 2


def test_a_mark_on_another_series_grows_there(scene):
    caliper = caliper_across(ball(grid=CORONAL))
    path = write_presentation_state(scene.path(), scene.coronal, [caliper])
    assert set(scene.coronal.instances) < set(scene.find(path).instances)
    assert dice(scene.lesions(path)[0].mask, ball()) > 0.85


def test_the_other_series_are_inputs_of_a_mark(scene):
    sources = scene.find(calipers(scene, caliper_across(ball())))
    assert set(scene.coronal.instances) < set(sources.instances)
    (placed,) = sources.marks
    (slab,) = slices_around(placed.mark, placed.beside)
    assert np.array_equal(slab.values[0], scene.coronal.load().values[0])


def test_calipers_in_two_planes_are_one_lesion_of_the_second_ones_length(scene):
    first = caliper_across(ball())
    second = Mark.on_slice(CORONAL, 6, Shape.LINE, [(13, 16), (27, 16)])
    path = write_presentation_state(scene.path(), scene.coronal, [second])
    (lesion,) = scene.lesions(calipers(scene, first), path)
    assert lesion.second_mark.length_mm == pytest.approx(second.length_mm, abs=0.1)
    assert 4 * len(lesion.mask.voxels) == pytest.approx(second.length_mm, abs=4)


def test_a_grown_volume_has_an_interval_and_a_failed_one_is_no_lesion(scene):
    stray = Mark.on_slice(AXIAL, 7, Shape.LINE, [(42, 5), (42, 20)])
    lesions = scene.lesions(calipers(scene, caliper_across(ball()), stray))
    grown, failed = sorted(lesions, key=lambda lesion: bool(lesion.growth_problem))
    low, high = grown.as_region(scene.axial).measurements[0].interval
    assert low < ball().volume_ml < high and "90% interval" in grown.volume_text
    region = failed.as_region(scene.axial)
    assert (region.mask, region.measurements, region.finding) == (None, (), UNOUTLINED)
    assert region.notes == (failed.growth_problem,) and "mL" not in failed.volume_text


def test_nothing_is_placed_across_frames_of_reference(scene):
    def move(dataset):
        dataset.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "1.2.3"

    moved = edited(outline(scene, {"Lesion": ball()}), move)
    with pytest.raises(InputError, match="another frame of reference"):
        scene.lesions(moved)
    sources = scene.find(moved, outline(scene, {"Mass": ball(RIGHT, 10)})).on(scene.axial)
    assert [item.label for item in sources.outlines] == ["Mass"]
    assert "another frame of reference" in sources.notes[0]


def test_a_lesion_at_the_end_of_the_stack_is_cut_off(scene):
    (lesion,) = scene.lesions(outline(scene, {"Lesion": ball((0, 0, 22))}))
    assert lesion.why_no_class == CUT_OFF
    assert scene.lesions(outline(scene, {"Lesion": ball()}))[0].why_no_class is None


def without(scene, index, *annotations):
    files = [item.path for item in scene.axial.instances]
    (study,) = read_studies([*files[:index], *files[index + 1 :], *annotations])
    return study


@pytest.mark.parametrize("write", [write_rtstruct, write_seg])
def test_a_missing_slice_is_named_and_never_measured_across(scene, write):
    path = write(scene.path(), scene.axial, {"Lesion": ball()})
    study = without(scene, 7, path)
    lost = ImageReference(scene.axial.series_uid, scene.axial.instances[7].sop_uid)
    assert missing_images(study, marks=False) == (lost,)
    assert missing_images(scene.study(path), marks=False) == ()
    sources, (stack,) = find_lesions(Request(study, PipelineSettings()), "alt"), study.stacks
    with pytest.raises(InputError, match="missing slices"):
        outline_lesions(sources, stack, stack.load())


@pytest.mark.parametrize("write", [write_presentation_state, write_measurement_report])
def test_a_marks_image_is_missed_only_on_an_ask(scene, write):
    caliper = caliper_across(ball())
    index = caliper.slice_on(AXIAL)
    body = outline(scene, {"Body": ball()})
    study = without(scene, index, body, write(scene.path(), scene.axial, [caliper]))
    assert missing_images(study, marks=False) == ()
    (lost,) = missing_images(study, marks=True)
    assert lost == ImageReference(scene.axial.series_uid, scene.axial.instances[index].sop_uid)
    assert find_lesions(Request(study, PipelineSettings()), "alt").need is Need.IMAGES


def test_too_many_lesions_are_declined(scene):
    speck = np.ones((1, 1, 1), bool)
    masks = {f"Lesion {n}": Mask(speck, AXIAL, (5, n // 20, n % 20)) for n in range(101)}
    assert "more than 100" in scene.find(outline(scene, masks)).reason
