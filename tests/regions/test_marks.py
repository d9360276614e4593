"""Presentation states and measurement reports to marks."""

import copy

import highdicom
import numpy as np
import pydicom
import pytest

from pipelines.contract import Waiting
from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import write_measurement_report, write_presentation_state
from pipelines.phantoms.writing import dataset_of
from pipelines.regions.asks import asked_pipelines
from pipelines.regions.marks import Mark, Shape
from pipelines.regions.readers.annotations import read_annotations
from tests.support.regions import AXIAL, Scene, edited, on_day
from tests.support.validators import dciodvfy_errors

SLICE = 7
PIXELS = {
    Shape.POINT: [(21, 18)],
    Shape.LINE: [(20, 8), (23, 29)],
    Shape.CROSS: [(21, 8), (21, 29), (14, 18), (28, 18)],
    Shape.ELLIPSE: [(21, 8), (21, 29), (14, 18.5), (28, 18.5)],
    Shape.POLYGON: [(21, 8), (14, 15), (15, 24), (21, 29), (28, 19)],
}
CALIPER = [(10.5, 20.5), (40.5, 20.5)]
"""As a file has it: (x, y) from the corner. In the image, (20, 10) to (20, 40)."""


def mark(shape, label=""):
    return Mark.on_slice(AXIAL, SLICE, shape, PIXELS[shape], label)


def pixels_of(found):
    return np.array(sorted(AXIAL.to_index(found.points_mm)[:, 1:].round(3).tolist()))


def graphic(points, kind="POLYLINE", units="PIXEL", **more):
    data = np.ravel(points).astype(float).tolist()
    return dataset_of(GraphicAnnotationUnits=units, GraphicType=kind, GraphicData=data, **more)


def compound(kind, points, **more):
    data = np.ravel(points).astype(float).tolist()
    return dataset_of(
        CompoundGraphicUnits="PIXEL", CompoundGraphicType=kind, GraphicData=data, **more
    )


def note(words, box=(45, 30, 55, 34), **more):
    return dataset_of(
        UnformattedTextValue=words,
        BoundingBoxAnnotationUnits="PIXEL",
        BoundingBoxTopLeftHandCorner=list(box[:2]),
        BoundingBoxBottomRightHandCorner=list(box[2:]),
        **more,
    )


def state(scene, graphics=(), notes=(), compounds=(), **attributes):
    def draw(dataset):
        layer = dataset.GraphicAnnotationSequence[0]
        layer.GraphicObjectSequence, layer.TextObjectSequence = list(graphics), list(notes)
        layer.CompoundGraphicSequence = list(compounds)
        dataset.update(attributes)

    return edited(write_presentation_state(scene.path(), scene.axial, [mark(Shape.LINE)]), draw)


@pytest.mark.parametrize("write", [write_presentation_state, write_measurement_report])
@pytest.mark.parametrize("shape", Shape)
def test_every_shape_comes_back_with_its_label(scene, write, shape):
    path = write(scene.path(), scene.axial, [mark(shape, "Coread ALT")])
    (found,) = scene.marks(path)
    assert (found.shape, found.label, found.slice_on(AXIAL)) == (shape, "Coread ALT", SLICE)
    assert pixels_of(found) == pytest.approx(np.array(sorted(PIXELS[shape])))
    assert asked_pipelines(scene.study(path)) == {"alt"}
    assert dciodvfy_errors(path) == []


@pytest.mark.parametrize("write", [write_presentation_state, write_measurement_report])
def test_a_mark_on_an_enhanced_image_finds_its_frame(tmp_path, write):
    scene = Scene(tmp_path, enhanced=True)
    (found,) = scene.marks(write(scene.path(), scene.axial, [mark(Shape.LINE)]))
    assert found.slice_on(AXIAL) == SLICE


def test_a_mark_keeps_the_window_of_its_frame_and_an_inverted_image_inverted(tmp_path):
    def restyle(image):
        image.PhotometricInterpretation = "MONOCHROME1"
        for groups in image.PerFrameFunctionalGroupsSequence:
            depth_mm = groups.PlanePositionSequence[0].ImagePositionPatient[2]
            groups.FrameVOILUTSequence = [dataset_of(WindowCenter=depth_mm, WindowWidth=77)]

    scene = Scene(tmp_path, enhanced=True)
    edited(scene.axial.instances[0].path, restyle)
    saved = pydicom.dcmread(write_presentation_state(scene.path(), scene.axial, [mark(Shape.LINE)]))
    (window,) = saved.SoftcopyVOILUTSequence
    assert (window.WindowCenter, window.WindowWidth) == (AXIAL.to_patient([SLICE, 0, 0])[2], 77)
    assert saved.PresentationLUTShape == "INVERSE"


def test_only_a_phantoms_marks_carry_the_phantom_marker(scene, tmp_path):
    patient = Scene(tmp_path, attributes={"SoftwareVersions": "E11"})
    for subject, marked in ((scene, True), (patient, False)):
        path = write_presentation_state(subject.path(), subject.axial, [mark(Shape.LINE)])
        assert subject.study(path).holds_phantom is marked


def test_an_ellipse_has_its_own_area():
    area = mark(Shape.ELLIPSE).area_on(AXIAL)
    assert area.box[0] == slice(SLICE, SLICE + 1)
    assert area.voxels.sum() == pytest.approx(np.pi * 10.5 * 7, rel=0.05)
    assert mark(Shape.LINE).area_on(AXIAL) is None


def ticks(*offsets):
    return [
        graphic(np.add(end, [offset, np.negative(offset)])) for end in CALIPER for offset in offsets
    ]


CALIPERS = {
    "ticks": {"graphics": [*ticks((0, 3)), graphic(CALIPER)]},
    "crosses": {"graphics": [graphic(CALIPER), *ticks((0, 2), (2, 0))]},
    "dots": {"graphics": [graphic(CALIPER), *(graphic([end], "POINT") for end in CALIPER)]},
    "handles": {
        "graphics": [graphic(CALIPER), *(graphic([e, np.add(e, 2)], "CIRCLE") for e in CALIPER)]
    },
    "one stroke": {
        "graphics": [graphic([(10.5, 17), (10.5, 24), *CALIPER, (40.5, 17), (40.5, 24)])]
    },
    "shadow": {"graphics": [graphic(CALIPER), graphic(CALIPER)]},
    "leader": {
        "graphics": [graphic(CALIPER), graphic([(25, 20.5), (45, 32)])],
        "notes": [note("39.0 mm")],
    },
    "beside an angle": {"graphics": [graphic(CALIPER), graphic([(5, 45), (25, 45), (10, 30)])]},
    "ruler": {
        "compounds": [compound("RULER", CALIPER, CompoundGraphicInstanceID=1)],
        "graphics": [graphic([(12, 5), (30, 5)], CompoundGraphicInstanceID=1)],
    },
    "turned ruler": {
        "compounds": [
            compound(
                "RULER", [(10.5, 20.5), (10.5, 50.5)], RotationAngle=90, RotationPoint=[10.5, 20.5]
            )
        ]
    },
}


@pytest.mark.parametrize("drawn", CALIPERS.values(), ids=CALIPERS)
def test_a_caliper_is_one_line_however_a_viewer_dresses_it(scene, drawn):
    (found,) = scene.marks(state(scene, **drawn))
    assert found.shape is Shape.LINE
    assert pixels_of(found) == pytest.approx(np.array([(20, 10), (20, 40)]))


@pytest.mark.parametrize(
    "drawn",
    [
        {"graphics": [graphic(CALIPER), graphic([(14, 18), CALIPER[0], (14, 23)])]},
        {"graphics": [graphic(CALIPER), *(graphic([CALIPER[0], (14, y)]) for y in (18, 23))]},
        {"compounds": [compound("ARROW", CALIPER)]},
    ],
)
def test_an_arrow_marks_its_tip(scene, drawn):
    (found,) = scene.marks(state(scene, **drawn))
    assert (found.shape, pixels_of(found).tolist()) == (Shape.POINT, [[20, 10]])


@pytest.mark.parametrize(
    ("drawn", "pixels"),
    [
        ({"graphics": [graphic([(20, 20), (20, 30)], "CIRCLE")]}, np.pi * 100),
        ({"compounds": [compound("ELLIPSE", [(10, 10), (40, 30)])]}, np.pi * 150),
        ({"compounds": [compound("RECTANGLE", [(10, 10), (40, 30)])]}, 600),
    ],
)
def test_circles_ellipses_and_boxes_enclose_their_area(scene, drawn, pixels):
    (found,) = scene.marks(state(scene, **drawn))
    assert found.area_on(AXIAL).voxels.sum() == pytest.approx(pixels, rel=0.02)


@pytest.mark.parametrize("flip", ["N", "Y"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_display_units_follow_the_displayed_area_rotation_and_flip(scene, rotation, flip):
    image = np.zeros(AXIAL.shape[1:])
    image[20, 10] = image[31, 40] = 1
    shown = np.rot90(image[4:44, 6:56], -rotation // 90)[:, :: -1 if flip == "Y" else 1]
    fractions = ((np.argwhere(shown) + 0.5) / shown.shape)[:, ::-1]
    area = dataset_of(
        DisplayedAreaTopLeftHandCorner=[7, 5], DisplayedAreaBottomRightHandCorner=[56, 44]
    )
    path = state(
        scene,
        [graphic(fractions, units="DISPLAY")],
        ImageRotation=rotation,
        ImageHorizontalFlip=flip,
        DisplayedAreaSelectionSequence=[area],
    )
    assert pixels_of(scene.marks(path)[0]) == pytest.approx(np.array([(20, 10), (31, 40)]))


def test_a_label_goes_to_the_linked_mark_or_else_the_nearest(scene):
    lines = [graphic(CALIPER, GraphicGroupID=1), graphic([(35, 40), (55, 40)])]
    for link, row in (({}, 39.5), ({"GraphicGroupID": 1}, 20)):
        (found,) = scene.marks(state(scene, lines, [note("coread alt", **link)]))
        assert pixels_of(found)[0, 0] == row


def test_the_name_of_the_presentation_state_can_ask(scene):
    path = state(scene, [graphic(CALIPER)], ContentLabel="COREAD_LIVER")
    assert asked_pipelines(scene.study(path)) == {"liver"}
    assert isinstance(scene.find(path, pipeline="alt"), Waiting)


def test_a_mark_for_every_image_has_no_slice(scene):
    def spread(dataset):
        for layer in dataset.GraphicAnnotationSequence:
            del layer.ReferencedImageSequence

    marks = [Mark.on_slice(AXIAL, index, Shape.LINE, PIXELS[Shape.LINE]) for index in (6, 7)]
    answer = scene.find(edited(write_presentation_state(scene.path(), scene.axial, marks), spread))
    assert "slice is unknown" in answer.reason


def report(scene, shape, change):
    def in_group(dataset):
        *_, measurements, _ = dataset.ContentSequence
        change(measurements.ContentSequence[0].ContentSequence)

    path = write_measurement_report(scene.path(), scene.axial, [mark(shape)], created=on_day(1))
    return edited(path, in_group)


@pytest.mark.filterwarnings("ignore:The value length")
def test_older_ohif_labels_are_code_meanings(scene):
    label = dataset_of(
        CodeValue="CORNERSTONEFREETEXT", CodingSchemeDesignator="CST4", CodeMeaning="coread alt"
    )
    finding = dataset_of(ValueType="CODE", ConceptCodeSequence=[label])
    (found,) = scene.marks(report(scene, Shape.LINE, lambda group: group.append(finding)))
    assert found.label == "coread alt"


def test_ohifs_repeated_graphics_and_label_positions_are_not_marks(scene):
    def repeat(group):
        place = copy.deepcopy(group[2].ContentSequence[0])
        place.GraphicType, place.GraphicData = "POINT", [50.0, 5.0]
        group += [copy.deepcopy(group[2]), place]

    assert [found.shape for found in scene.marks(report(scene, Shape.POLYGON, repeat))] == [
        "polygon"
    ]


def test_ohifs_arrow_is_a_point_and_its_angle_is_nothing(scene):
    def by(tool):
        return report(
            scene, Shape.LINE, lambda group: setattr(group[0], "TextValue", f"C3D:{tool}")
        )

    assert pixels_of(scene.marks(by("ArrowAnnotate"))[0]).tolist() == [[20, 8]]
    assert isinstance(scene.find(by("CobbAngle")), Waiting)


def test_a_mark_in_patient_coordinates(scene):
    def in_space(group):
        item = group[2].ContentSequence[0]
        item.ValueType, item.GraphicData = "SCOORD3D", mark(Shape.LINE).points_mm.ravel().tolist()
        item.ReferencedFrameOfReferenceUID = scene.axial.frame_of_reference_uid
        del item.ContentSequence

    sources = scene.find(report(scene, Shape.LINE, in_space))
    assert pixels_of(sources.marks[0].mark) == pytest.approx(np.array(PIXELS[Shape.LINE]))
    assert sources.why_not_on(scene.axial) is None


def test_a_presentation_state_by_highdicom(scene):
    image = scene.axial.frames[SLICE].instance.header()
    layer = highdicom.pr.GraphicLayer("L", 1)
    line = highdicom.pr.GraphicObject("POLYLINE", np.array(CALIPER), "PIXEL")
    words = highdicom.pr.TextObject("see coread: alt", "PIXEL", anchor_point=(44.0, 22.0))
    path = scene.path()
    highdicom.pr.GrayscaleSoftcopyPresentationState(
        [image],
        *("1.2.3", 1, highdicom.UID(), 1, "maker", "model", "1", "1", "MARKS"),
        graphic_annotations=[
            highdicom.pr.GraphicAnnotation(
                [image], layer, graphic_objects=[line], text_objects=[words]
            )
        ],
        graphic_layers=[layer],
    ).save_as(path)
    (found,) = scene.marks(path)
    assert (pixels_of(found).tolist(), found.label) == ([[20, 10], [20, 40]], "see coread: alt")


def test_real_reports(data):
    from pipelines.regions.readers.report import read_report

    def shapes(name):
        dataset = pydicom.dcmread(data / "derived-objects" / name)
        return [drawing.shape for drawing in read_report(None, dataset).drawings]

    assert shapes("highdicom/sr_document.dcm") == ["ellipse"]
    assert shapes("highdicom/sr_document_with_multiple_groups.dcm")
    assert shapes("dcmqi/sr-example/sr.dcm") == []


def pointing(place, box=(45, 30, 55, 34)):
    anchor = {"AnchorPointAnnotationUnits": "PIXEL", "AnchorPointVisibility": "Y"}
    return note("coread alt", box, AnchorPoint=list(place), **anchor)


@pytest.mark.parametrize("saved", ["after", "before", "in another file"])
def test_a_note_on_a_layer_of_its_own_labels_the_nearest_mark(scene, saved):
    def add_layer(dataset):
        layers = dataset.GraphicAnnotationSequence
        layer = dataset_of(TextObjectSequence=[pointing((46, 23))], GraphicObjectSequence=[])
        layer.ReferencedImageSequence = layers[0].ReferencedImageSequence
        layers.insert(int(saved == "after"), layer)

    paths = [state(scene, [graphic([(2, 48), (14, 48)]), graphic(CALIPER)])]
    if saved == "in another file":
        paths.append(state(scene, notes=[pointing((46, 23))], SOPInstanceUID="1.2.3"))
    else:
        edited(paths[0], add_layer)
    (found,) = scene.marks(*paths)
    assert (pixels_of(found).tolist(), found.label) == ([[20, 10], [20, 40]], "coread alt")


@pytest.mark.parametrize("graphics", [[], [graphic([(1, 1), (6, 1)])]], ids=["alone", "far off"])
def test_a_note_with_no_mark_beside_it_is_a_point(scene, graphics):
    (found,) = scene.marks(state(scene, graphics, [pointing((55.5, 45.5))]))
    assert (found.shape, pixels_of(found).tolist()) == (Shape.POINT, [[45, 55]])


@pytest.mark.parametrize(
    "carrier",
    [[(25, 20.5), (45, 32)], [(10.5, 17), (10.5, 24)], CALIPER],
    ids=["leader", "tick", "shadow"],
)
def test_a_label_on_a_calipers_dressing_is_the_calipers(scene, carrier):
    graphics = [graphic(CALIPER), graphic([(2, 48), (14, 48)]), graphic(carrier, GraphicGroupID=1)]
    (found,) = scene.marks(state(scene, graphics, [note("coread alt", GraphicGroupID=1)]))
    assert (pixels_of(found).tolist(), found.label) == ([[20, 10], [20, 40]], "coread alt")


@pytest.mark.parametrize("number", [2, 3, 4, 5, 8, 12])
def test_every_class_of_presentation_state_that_draws_on_images(scene, number):
    def reclass(dataset):
        dataset.SOPClassUID = f"1.2.840.10008.5.1.4.1.1.11.{number}"
        (series,) = dataset.ReferencedSeriesSequence
        if number == 4:
            below = dataset_of(BlendingPosition="UNDERLYING", ReferencedSeriesSequence=[series])
            dataset.BlendingSequence = [below]
        if number == 8:
            series.GeometryForDisplay, dataset.AdvancedBlendingSequence = "TRUE", [series]
        if number in (4, 8):
            del dataset.ReferencedSeriesSequence
        del dataset.GraphicAnnotationSequence[0].ReferencedImageSequence

    path = edited(state(scene, [graphic(CALIPER)], [note("coread alt")]), reclass)
    (found,) = scene.marks(path)
    assert (pixels_of(found).tolist(), found.slice_on(AXIAL)) == ([[20, 10], [20, 40]], SLICE)
    assert asked_pipelines(scene.study(path)) == {"alt"}


def test_a_volumetric_presentation_state(scene):
    volumetric = {
        "SOPClassUID": "1.2.840.10008.5.1.4.1.1.11.6",
        "VolumetricPresentationStateInputSequence": [],
        "FrameOfReferenceUID": scene.axial.frame_of_reference_uid,
    }
    line = graphic(mark(Shape.LINE).points_mm, TextObjectSequence=[note("coread alt")])
    (found,) = scene.marks(state(scene, VolumetricAnnotationSequence=[line], **volumetric))
    assert (pixels_of(found).tolist(), found.label) == ([[20, 8], [23, 29]], "coread alt")
    on_screen = [graphic([(0.1, 0.1), (0.5, 0.5)], units="DISPLAY")]
    assert "saved for a view" in scene.find(state(scene, on_screen, **volumetric)).reason


def test_a_shape_that_cannot_be_read_is_named(scene):
    assert "cannot be read" in scene.find(state(scene, [graphic(CALIPER, "ELLIPSE")])).reason


def in_space(scene, kind, *shapes_mm):
    def draw(group):
        measurement = group.pop(2)
        for points_mm in shapes_mm:
            group.append(copy.deepcopy(measurement))
            item = group[-1].ContentSequence[0]
            item.ValueType, item.GraphicType = "SCOORD3D", kind
            item.GraphicData = np.ravel(points_mm).tolist()
            item.ReferencedFrameOfReferenceUID = scene.axial.frame_of_reference_uid
            del item.ContentSequence

    return report(scene, Shape.LINE, draw)


@pytest.mark.parametrize(
    ("plane", "index", "edge"),
    [("axial", SLICE, (0, 7)), ("axial", SLICE, (4, -5)), ("coronal", 6, (0, 7))],
)
def test_a_circle_in_patient_coordinates_lies_in_the_slice_it_was_drawn_on(
    scene, plane, index, edge
):
    stack = getattr(scene, plane)
    centre, rim = stack.grid.to_patient(
        np.array([(index, 21, 18), (index, *np.add(edge, (21, 18)))])
    )
    (placed,) = scene.find(in_space(scene, "CIRCLE", [centre, rim])).marks
    pixels = np.insert(np.indices(stack.grid.shape[1:]).reshape(2, -1).T, 0, index, axis=1)
    inside = np.linalg.norm(stack.grid.to_patient(pixels) - centre, axis=1)
    area = placed.mark.area_on(stack.grid)
    assert (area.corner[0], placed.stack.series_uid) == (index, stack.series_uid)
    assert area.voxels.sum() == pytest.approx((inside < np.linalg.norm(rim - centre)).sum(), abs=4)


def test_a_circle_across_the_slices_is_still_a_circle(scene):
    (found,) = scene.marks(in_space(scene, "CIRCLE", [(-16, -6, 1), (-12, -2, 8)]))
    assert np.linalg.norm(found.border_mm - (-16, -6, 1), axis=1) == pytest.approx(9)


def test_boxes_traced_in_patient_coordinates_are_one_outline(scene):
    handles = [(10, 10), (10, 20), (20, 10), (20, 20), (10, 10)]
    boxes = [AXIAL.to_patient(np.insert(np.add(handles, 0.5), 0, at, axis=1)) for at in (5, 6, 7)]
    (lesion,) = scene.lesions(in_space(scene, "POLYGON", *boxes))
    assert (lesion.mark, lesion.mask.voxels.sum()) == (None, 300)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["dwv034", "tid1500-0"])
@pytest.mark.parametrize(
    ("tool", "shape"),
    {
        "arrow": "point",
        "circle": "ellipse",
        "ellipse": "ellipse",
        "protractor": None,
        "rectangle": "polygon",
        "roi": "polygon",
        "ruler": "line",
    }.items(),
)
def test_dwvs_reports(data, tmp_path, layout, tool, shape):
    dataset = pydicom.dcmread(data / f"viewer-reports/dwv/{layout}-sr-{tool}.dcm")
    texts = [e for e in dataset.iterall() if e.keyword == "TextValue" and e.value[:1] in "{l"]
    texts[-1].value = "coread alt"
    dataset.save_as(tmp_path / "report.dcm")
    (annotation,) = read_annotations(read_study([tmp_path])).values()
    found = [(drawing.shape, drawing.label) for drawing in annotation.drawings]
    assert found == ([(shape, ""), (shape, ""), (shape, "coread alt")] if shape else [])
    assert not annotation.problem


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "shapes"),
    [("sample-sr", "cross"), ("structured_report", "point ellipse cross line line ellipse")],
)
def test_dcmjs_reports(data, name, shapes):
    study = read_study([data / f"viewer-reports/dcmjs/{name}.dcm"])
    (annotation,) = read_annotations(study).values()
    assert " ".join(drawing.shape for drawing in annotation.drawings) == shapes
