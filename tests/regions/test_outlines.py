"""SEG and RTSTRUCT to masks."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK

from pipelines.imaging.grid import Grid, Mask
from pipelines.imaging.processing.resampling import resample_mask
from pipelines.imaging.reading import read_studies
from pipelines.phantoms.annotations import write_rtstruct, write_seg
from pipelines.regions.geometry.planes import onto
from pipelines.regions.lesions import all_outlines
from pipelines.regions.outlining import outline_masks
from pipelines.regions.readers.seg import Segments, read_segmentation
from testbed.itk import from_image
from testbed.lesions import dice
from tests.support.regions import AXIAL, CORONAL, RIGHT, Scene, ball, edited
from tests.support.validators import dciodvfy_errors

WRITERS = pytest.mark.parametrize("write", [write_rtstruct, write_seg])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def masks_in(*paths):
    (study,) = read_studies(paths)
    pairs = outline_masks(all_outlines(study), study.stacks[0])
    return {outline.label: mask for outline, mask in pairs}


def nrrd_mask(path, grid, value=None):
    volume = from_image(SimpleITK.ReadImage(path))
    voxels = volume.values > 0 if value is None else volume.values == value
    return resample_mask(Mask.of(voxels, volume.grid), grid)


@WRITERS
def test_holes_islands_and_overlapping_structures_come_back_exactly(scene, write):
    speckled = Mask.of(ball().full() & (np.random.default_rng(1).random(AXIAL.shape) < 0.7), AXIAL)
    shell = ball().full() & ~ball(radii_mm=8).full() | ball(radii_mm=3).full()
    drawn = {"Läsion": speckled, "shell": Mask.of(shell, AXIAL)}
    path = write(scene.path(), scene.axial, drawn)
    found = scene.masks(path)
    assert {label: dice(found[label], mask) for label, mask in drawn.items()} == dict.fromkeys(
        drawn, 1
    )
    assert dciodvfy_errors(path) == []


@WRITERS
def test_an_outline_drawn_in_another_plane_lands_on_the_lesion(scene, write):
    (mask,) = scene.masks(write(scene.path(), scene.coronal, {"a": ball(grid=CORONAL)})).values()
    assert dice(mask, ball()) > 0.94
    assert mask.volume_ml == pytest.approx(ball().volume_ml, rel=0.05)


@WRITERS
def test_parts_that_lie_apart_in_another_plane_stay_apart(scene, write):
    parts = [((-16, -14, 2), 7), ((-16, 12, 2), 7)]
    drawn, expected = (
        Mask.of(ball(*parts[0], grid).full() | ball(*parts[1], grid).full(), grid)
        for grid in (CORONAL, AXIAL)
    )
    assert dice(scene.masks(write(scene.path(), scene.coronal, {"a": drawn}))["a"], expected) > 0.88


@WRITERS
def test_outlines_of_enhanced_images(tmp_path, write):
    scene = Scene(tmp_path, enhanced=True)
    assert dice(scene.masks(write(scene.path(), scene.axial, {"a": ball()}))["a"], ball()) == 1


def test_contours_on_every_second_slice_stand_for_those_between(scene):
    whole = ball(radii_mm=(14, 11, 20))
    sparse = whole.full() & (np.arange(14) % 2 == 1)[:, None, None]
    path = write_rtstruct(scene.path(), scene.axial, {"a": Mask.of(sparse, AXIAL)})
    assert scene.masks(path)["a"].volume_ml == pytest.approx(whole.volume_ml, rel=0.08)


def test_points_open_lines_and_empty_structures_are_not_outlines(scene):
    def open_up(dataset):
        for contour in dataset.ROIContourSequence[0].ContourSequence:
            contour.ContourGeometricType = "OPEN_PLANAR"

    masks = {"line": ball(), "empty": Mask.of(np.zeros(AXIAL.shape), AXIAL), "kept": ball(RIGHT)}
    path = edited(write_rtstruct(scene.path(), scene.axial, masks), open_up)
    assert list(scene.masks(path)) == ["kept"]


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("LABELMAP", pydicom.uid.ExplicitVRLittleEndian),
        ("LABELMAP", pydicom.uid.RLELossless),
        ("FRACTIONAL", pydicom.uid.JPEGLSLossless),
        ("BINARY", pydicom.uid.ImplicitVRLittleEndian),
    ],
)
@pytest.mark.parametrize("own_grid", [False, True])
def test_every_kind_of_segmentation_that_highdicom_writes(scene, kind, syntax, own_grid):
    grid = Grid.axial((24, 70, 75), (2, 1, 1), (-38, -30, -22.5)) if own_grid else AXIAL
    voxels = np.stack([ball(grid=grid).full(), ball(RIGHT, 10, grid).full()], axis=-1)
    pixels = np.where(voxels, 0.7, 0.2) if kind == "FRACTIONAL" else voxels.astype(np.uint8)
    if own_grid:
        # Stored with its rows and slices reversed.
        pixels = highdicom.Volume.from_components(
            pixels[::-1, ::-1],
            direction=np.array([(0, 0, -1), (0, -1, 0), (1, 0, 0)]).T,
            spacing=grid.spacing_mm,
            position=grid.to_patient((23, 69, 0)),
            coordinate_system="PATIENT",
            frame_of_reference_uid=scene.axial.frame_of_reference_uid,
            channels={"SegmentNumber": [1, 2]},
        )
    mass = highdicom.sr.CodedConcept("4147007", "SCT", "Mass")
    path = scene.path()
    highdicom.seg.Segmentation(
        [instance.header() for instance in scene.axial.instances],
        pixels,
        kind,
        [highdicom.seg.SegmentDescription(n, f"s{n}", mass, mass, "MANUAL") for n in (1, 2)],
        *("1.2.3", 1, highdicom.UID(), 1, "maker", "model", "1", "1"),
        transfer_syntax_uid=syntax,
    ).save_as(path)
    found = scene.masks(path)
    assert list(found) == ["s1", "s2"]
    least = 0.94 if own_grid else 1
    assert dice(found["s1"], ball()) >= least
    assert dice(found["s2"], ball(RIGHT, 10)) >= least


def test_dcmqi_segmentations_match_their_own_label_files(data):
    folder = data / "derived-objects/dcmqi/segmentations"
    (liver,) = masks_in(folder / "ct-3slice", folder / "liver.dcm").values()
    assert dice(liver, nrrd_mask(folder / "liver_seg.nrrd", liver.grid)) == 1
    segments = masks_in(folder / "ct-3slice", folder / "partial_overlaps.dcm")
    assert len(segments) == 5
    expected = [
        nrrd_mask(path, liver.grid, value)
        for path in folder.glob("partial_overlaps-*.nrrd")
        for value in np.unique(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)))[1:]
    ]
    for mask in segments.values():
        assert max(dice(mask, other) for other in expected) == 1


def test_highdicom_samples_hold_the_voxels_that_pydicom_decodes(data):
    paths = [*(data / "derived-objects/highdicom").glob("seg_*")]
    assert len(paths) == 5
    for path in [*paths, data / "derived-objects/dcmqi/sr-example/seg.dcm"]:
        dataset = pydicom.dcmread(path)
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        inside = frames >= dataset.get("MaximumFractionalValue", 1) / 2
        outlines = read_segmentation(None, dataset).outlines
        planes = [plane for item in outlines for plane in Segments(dataset).planes(item).planes]
        assert sum(plane.pixels.sum() for plane in planes) == inside.sum()
        far = Grid.axial((2, 2, 2), (1, 1, 1), (5000, 5000, 5000))
        assert onto(Segments(dataset).planes(outlines[0]), far).is_empty


@pytest.mark.parametrize("patient", ["STS_002", "STS_003", "STS_008", "STS_012"])
def test_mim_structures_match_the_reference_raster(data, patient):
    (mask,) = masks_in(data / "sarcoma-t1/dicom" / patient).values()
    reference = nrrd_mask(data / f"sarcoma-t1/nifti/{patient}_mask.nii.gz", mask.grid)
    assert dice(mask, reference) > 0.995


def test_an_rt_utils_square_with_a_hole_and_a_made_up_frame_of_reference(data):
    folder = data / "derived-objects/rt-utils/mock_data"
    (mask,) = masks_in(folder / "ct_1.dcm", folder / "ct_2.dcm", folder / "rt.dcm").values()
    assert (mask.corner, mask.voxels.shape) == ((0, 152, 152), (1, 49, 49))
    assert mask.voxels.sum() == pytest.approx(49**2 - 31**2, abs=4)
