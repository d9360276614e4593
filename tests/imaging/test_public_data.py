"""Real scanners' files against references that other software made."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.dicom.decoding import read_frames
from pipelines.imaging.objects import read_object
from pipelines.imaging.reading import read_files, read_study
from pipelines.imaging.study import Contrast, Kind
from testbed.itk import from_image

VENDORS = [
    *(f"generic/{name}/001" for name in ("anatomical", "compressed_j2k", "compressed_jpeg")),
    *(f"generic/{name}/001" for name in ("compressed_jpegls", "compressed_rle")),
    "philips_enhanced/anatomical/001",
    *(
        f"{name}/001{syntax}"
        for name in ("ge/dti", "philips/dti", "siemens/dti_classic")
        for syntax in ("", "_implicit")
    ),
]
PAIRS = [
    *((f"vendors/{name}", f"vendors/{name}_ground_truth.nii.gz") for name in VENDORS),
    ("diffusion/ge/dicom", "diffusion/ge/ref/Ax_DWI_TENSOR_R2_1.nii"),
    *(
        (
            f"diffusion/siemens-enhanced/dicom/{number}_DWI_dir80_PA",
            f"diffusion/siemens-enhanced/ref/{number}_DWI_dir80_PA.nii",
        )
        for number in (11, 12, 16)
    ),
]


def each_direction(stacks):
    return [replace(s, frames=frames, repeats=()) for s in stacks for frames in s.all_frames]


def reference_on(grid, path):
    """The reference's volumes at the grid's voxel centres, which must be its own."""
    nifti = nibabel.load(path)
    points_ras = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) * (-1, -1, 1)
    indices = nibabel.affines.apply_affine(np.linalg.inv(nifti.affine), points_ras)
    nearest = np.rint(indices).astype(int)
    assert np.abs(indices - nearest).max() < 0.01
    assert nearest.min() == 0
    assert sorted(grid.shape) == sorted(nifti.shape[:3])
    values = nifti.get_fdata().reshape(*nifti.shape[:3], -1)
    return np.moveaxis(values[tuple(np.moveaxis(nearest, -1, 0))], -1, 0)


@pytest.mark.parametrize(("series", "reference"), PAIRS)
def test_values_positions_and_b_values_match_the_reference(data, series, reference):
    stacks = read_study([data / series]).stacks
    volumes = each_direction(stacks)
    expected = reference_on(stacks[0].grid, data / reference)
    assert len(volumes) == len(expected)
    for stack, values in zip(volumes, expected, strict=True):
        # The references hold displayed values, with no unit for ADC or private scale for Philips.
        factor = 1e-6 if stack.kind is Kind.ADC else stack.frames[0].scale.to_signal
        np.testing.assert_allclose(stack.load().values, values * factor, rtol=1e-5)
    b_values = (data / reference.removesuffix(".gz")).with_suffix(".bval")
    if b_values.exists():
        assert [stack.b_value for stack in volumes] == np.loadtxt(b_values).tolist()


@pytest.mark.parametrize("name", ["001", "001_implicit"])
def test_enhanced_philips_diffusion(data, name):
    """Its reference is faulty: the first volume holds the last direction, and the rest are 0."""
    folder = data / "vendors/philips_enhanced/dti"
    volumes = each_direction(read_study([folder / name]).stacks)
    assert [s.b_value for s in volumes] == np.loadtxt(folder / f"{name}_ground_truth.bval").tolist()
    scale = volumes[0].frames[0].scale
    displayed = np.stack([stack.load().values / scale.to_signal for stack in volumes])
    reference = reference_on(volumes[0].grid, folder / f"{name}_ground_truth.nii.gz")
    assert not reference[1:].any()
    np.testing.assert_allclose(displayed[-1], reference[0], rtol=1e-5)
    stored = volumes[0].instances[0].dataset().pixel_array.reshape(8, 4, 128, 128)
    np.testing.assert_allclose(displayed, stored.swapaxes(0, 1) * scale.slope, rtol=1e-5)


def test_philips_signal_follows_the_private_slope(data):
    (stack,) = read_study([data / "vendors/philips_enhanced/anatomical/001"]).stacks
    dataset = stack.instances[0].dataset()
    slope = dataset.PerFrameFunctionalGroupsSequence[0][0x2005140F][0][0x2005100E].value
    assert stack.load().values.mean() == pytest.approx(dataset.pixel_array.mean() / slope, 1e-4)


def test_the_trace_of_the_directions_is_the_scanners(data):
    folder = data / "diffusion/siemens-enhanced"
    stacks = read_study([folder / "dicom"]).stacks
    b_values = [stack.b_value for stack in each_direction(stacks) if stack.series_number == 10]
    assert b_values == np.loadtxt(folder / "ref/10_DWI_dir80_PA.bval").tolist()
    ours, scanners = (s.load().values for s in stacks if s.b_value == 2500)
    tissue = scanners > 40
    assert np.median(np.abs(ours[tissue] / scanners[tissue] - 1)) < 0.02


def test_a_trace_series_gives_a_stack_for_each_b_value(data):
    stacks = read_study([data / "diffusion/siemens-three-b"]).stacks
    assert [(s.b_value, len(s.frames)) for s in stacks] == [(50, 6), (400, 6), (800, 6)]


@pytest.mark.parametrize("number", range(1, 10))
def test_each_encoding_decodes_to_the_references_pixels(data, number):
    folder = data / "transfer-syntaxes/dcm_qa_ts"
    found = read_object(folder / "In" / f"{number}.dcm")
    assert "mosaic" in found.reason
    (mosaic,) = read_frames(found.path, found.instance.pixels, [0])
    tiles = mosaic.reshape(6, 64, 6, 64).transpose(0, 2, 1, 3).reshape(36, 64, 64)
    series = found.instance.header().SeriesNumber
    reference = nibabel.load(folder / "Ref" / f"{series}.nii").get_fdata().T[:, ::-1]
    np.testing.assert_array_equal(tiles[:35], reference)


@pytest.mark.parametrize("folder", ["transfer-syntaxes", "skin/malformed", "derived-objects"])
def test_every_file_is_used_or_has_a_reason(data, folder):
    reading = read_files([data / folder])
    skipped = [*reading.strays, *(item for study in reading.studies for item in study.skipped)]
    paths = {path for item in skipped if item.reason for path in item.paths}
    for study in reading.studies:
        paths |= {instance.path for instance in study.annotations}
        for stack in study.stacks:
            assert np.isfinite(stack.load().values).all()
            paths |= {instance.path for instance in stack.instances}
    assert paths == {path for path in (data / folder).rglob("*") if path.is_file()}


def test_three_contrast_phases_in_one_series(data):
    stacks = read_study([data / "contrast-breast"]).stacks
    assert [(stack.kind, stack.phase, stack.phases) for stack in stacks] == [
        (Kind.T1, phase, 3) for phase in range(3)
    ]
    for phase, stack in enumerate(stacks):
        numbers = {instance.header().InstanceNumber for instance in stack.instances}
        assert numbers == set(range(60 * phase + 1, 60 * phase + 61))
        assert stack.contrast is Contrast.UNKNOWN  # The agent is NONE throughout, and wrongly so.


def test_weighting_without_timings(data):
    study = read_study([data / "sarcoma-thigh"])
    assert [stack.label for stack in study.stacks] == ["t2 fat-suppressed", "t1"]
    assert len(study.annotations) == 2
    assert not study.is_phantom


@pytest.mark.parametrize(
    ("folder", "contrast"),
    [("liver-ct/HCC_007", Contrast.NO), ("abdomen-ct/example_ct_dicom", Contrast.YES)],
)
def test_ct_matches_simpleitk(data, folder, contrast):
    (stack,) = read_study([data / folder]).stacks
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / folder)))
    expected = from_image(image)
    assert (stack.kind, stack.contrast, stack.gaps) == (Kind.CT, contrast, ())
    assert stack.grid.matches(expected.grid)
    np.testing.assert_array_equal(stack.load().values, expected.values)
    assert stack.instances[0].header().SOPInstanceUID == stack.instances[0].sop_uid != ""
