"""An outline finds its images where its UIDs are partly wrong, and never another patient's."""

import pytest
from pydicom import dcmread

from pipelines.errors import InputError
from pipelines.imaging.reading import read_studies, read_study
from pipelines.phantoms.annotations import write_rtstruct, write_seg
from pipelines.regions.asks import missing_images
from tests.support.outline_forms import made_up_frame, own_study, removing, written
from tests.support.regions import ball, edited

WRITERS = pytest.mark.parametrize("write", [write_rtstruct, write_seg])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = ball(radii_mm=7)


@WRITERS
@pytest.mark.parametrize("shift_mm", [1.5, 12])
def test_another_frame_is_believed_where_the_outline_is_not_on_its_images(scene, write, shift_mm):
    def shift(_, element):
        if element.keyword in ("ContourData", "ImagePositionPatient"):
            element.value = [
                round(x + shift_mm * (at % 3 == 2), 4) for at, x in enumerate(element.value)
            ]

    path = written(write, made_up_frame)(scene.path(), scene.axial, SMALL)
    with pytest.raises(InputError, match="another frame of reference"):
        scene.lesions(edited(path, lambda dataset: dataset.walk(shift)))


@WRITERS
@pytest.mark.parametrize(
    ("keyword", "value"),
    [("PatientID", "OTHER"), ("PatientID", ""), ("PatientName", "Other^Person")],
)
def test_an_outline_in_another_patients_study_stays_there(scene, write, keyword, value):
    path = written(write, own_study)(scene.path(), scene.axial, SMALL)
    edited(path, lambda dataset: setattr(dataset, keyword, value))
    studies = read_studies([scene.images, path])
    assert sorted((len(one.stacks), len(one.annotations)) for one in studies) == [(0, 1), (2, 0)]
    assert read_study([scene.images], beside=[path]).annotations == ()
    with pytest.raises(InputError, match="patient is not the same"):
        read_study([scene.images, path])


@pytest.mark.parametrize(
    "form",
    [
        written(write_seg),
        written(write_rtstruct),
        written(
            write_rtstruct,
            lambda dataset: removing("ContourImageSequence")(dataset.ROIContourSequence[0]),
        ),
    ],
)
def test_only_the_images_that_an_outline_lies_on_are_awaited(scene, form):
    path, files = (
        form(scene.path(), scene.axial, SMALL),
        [one.path for one in scene.axial.instances],
    )
    assert SMALL.box[0] == slice(6, 9)
    assert missing_images(read_study([*files[3:11], path]), marks=True) == ()
    missing = missing_images(read_study([*files[3:8], path]), marks=True)
    assert scene.axial.instances[8].sop_uid in {image.sop_uid for image in missing}


@pytest.mark.parametrize("patient", ["STS_002", "STS_008"])
def test_images_that_were_given_new_uids_are_not_awaited(data, tmp_path, patient):
    folder = data / "sarcoma-t1/dicom" / patient
    assert missing_images(read_study([folder]), marks=True) == ()
    moved = dcmread(folder / "mask/RS.dcm")
    own_study(moved)
    moved.save_as(tmp_path / "RS.dcm")
    study = read_study([folder / "image", tmp_path])
    assert len(study.annotations) == 1
    half = [one.path for one in study.stacks[0].instances[:14]]
    assert missing_images(read_study([*half, tmp_path]), marks=True)
