"""Parameter files, with PyRadiomics 3.0.1 given the same file, image and mask."""

import csv
import json
from typing import get_args

import numpy as np
import pytest
import SimpleITK as sitk
from ruamel.yaml import YAML
from scipy import ndimage

import coread
from pipelines.batch.image_files import read_image
from pipelines.batch.recipe import Recipe
from pipelines.batch.table import write_features
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image, PhantomStudy
from pipelines.texture.interpolation import interpolate_by
from pipelines.texture.lattice import lattice_around
from pipelines.texture.names import FEATURE_NAMES
from pipelines.texture.parameters import MAX_BYTES, parameters_of, read_parameters
from pipelines.texture.radiomics import extract_features
from pipelines.texture.settings import Interpolator
from testbed import cli
from testbed.pyradiomics import EXAMPLES, PARAMETERS, disagreements, extractor, for_example

SHAPE = (13, 33, 30)
NOISE = np.random.default_rng(1).normal(size=SHAPE)
TISSUE = 60 + 500 * ndimage.gaussian_filter(NOISE, 1.5) + 15 * NOISE
BALL = (((np.indices(SHAPE).T - (6, 16, 14)) / (2.5, 7, 6)).T ** 2).sum(axis=0) <= 1
FIRST_ORDER = {"featureClass": {"firstorder": None}}


def itk(values, spacing=(0.9, 1.1, 3.3)):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(spacing)
    return image


IMAGE, MASK = itk(TISSUE.astype(np.int16)), itk(BALL.astype(np.uint8))


@pytest.fixture
def agree(tmp_path):
    def check(content, image=IMAGE, mask=MASK):
        # JSON first, so that what the content shares is not written as an alias.
        YAML().dump(json.loads(json.dumps(content)), path := tmp_path / "params.yaml")
        ours, theirs = coread.features(image, mask, params=path), extractor(str(path))(image, mask)
        assert list(ours) == list(theirs)
        assert all(type(value) is float for value in ours.values())
        assert not disagreements(ours, theirs)

    return check


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples(agree, name):
    agree(EXAMPLES[name], mask=for_example(name, MASK))


def test_the_ct_example_on_a_real_ct_whose_voxels_it_lands_on(data, agree):
    image, organs = (data / f"abdomen-ct/example_{name}.nii.gz" for name in ("ct_sm", "seg"))
    image, gall_bladder = sitk.ReadImage(image), sitk.ReadImage(organs) == 4
    gall_bladder.CopyInformation(image)
    agree(EXAMPLES["CT"] | {"imageType": {"Original": {}}}, image, gall_bladder)


@pytest.mark.parametrize("slices", [1, 3])
def test_a_spline_through_whole_numbers_is_cut_as_in_pyradiomics(agree, slices):
    values = np.tile(TISSUE[:slices], (1, 5, 5)).astype(np.int16)
    inside = np.zeros(values.shape, np.uint8)
    inside[:, 70:80, 65:77] = 1
    content = FIRST_ORDER | {"setting": {"resampledPixelSpacing": [1, 1, 1]}}
    agree(content, itk(values, (3, 3, 3)), itk(inside, (3, 3, 3)))


@pytest.mark.parametrize("interpolator", [n for n in get_args(Interpolator) if n != "sitkBSpline"])
def test_the_part_of_a_large_image_around_a_lesion_is_resampled_as_the_whole_is(interpolator):
    image = itk(np.tile(TISSUE, (3, 3, 3)).astype(np.int16), (1, 1, 3))
    volume = read_image(image)
    lesion = Mask.of(BALL, volume.grid, SHAPE)
    lattice = lattice_around(lesion, volume.grid, (2, 2, 2), 0)
    whole = sitk.Resample(
        image, lattice.blank(), sitk.Transform(), getattr(sitk, interpolator), 0, sitk.sitkFloat64
    )
    part, _ = interpolate_by(interpolator, volume, lattice)
    np.testing.assert_array_equal(part, sitk.GetArrayFromImage(whole))


@pytest.mark.parametrize("stored", [np.uint8, np.int32, np.float32, np.float64])
def test_each_type_of_voxel_is_resampled_and_filtered_as_in_pyradiomics(agree, stored):
    image = itk(TISSUE.clip(0, 255).astype(stored))
    agree(EXAMPLES["CT, every filter"] | FIRST_ORDER, image)


SETTINGS = [
    {"normalize": True, "normalizeScale": 200, "removeOutliers": 1.5},
    {"normalize": True, "removeOutliers": 1, "binWidth": 0.1, "resampledPixelSpacing": [2, 2, 2]},
    {"resampledPixelSpacing": [2, 2, 2], "interpolator": "sitkNearestNeighbor"},
    {"resampledPixelSpacing": [2, 2, 2], "interpolator": "sitkLanczosWindowedSinc"},
    {"resampledPixelSpacing": [0, 0, 0], "padDistance": 2},
    {"resegmentRange": [60]},
    {"resegmentRange": [0.9, 0.5], "resegmentMode": "relative", "resegmentShape": True},
    {"force2D": True, "force2Ddimension": 2, "distances": [2], "gldm_a": 2},
    {"weightingNorm": "manhattan"},
    {"weightingNorm": "infinity", "distances": [1, 3]},
    {"binWidth": 5000, "voxelArrayShift": -10},
]


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: ",".join(setting))
def test_other_settings(agree, setting):
    agree(EXAMPLES["IBSI A"] | {"setting": setting})


def test_filters_on_the_whole_image_with_settings_of_their_own(agree):
    kinds = {
        "Wavelet": {"wavelet": "db2", "start_level": 1, "level": 2, "binCount": 16},
        "LoG": {"sigma": [1, 2.5], "force2D": True},
        "Gradient": {"gradientUseSpacing": False, "binWidth": 3},
        "Square": {},
    }
    classes = {"ngtdm": [], "firstorder": ["StandardDeviation", "Entropy", "Mean"]}
    agree({"imageType": kinds, "featureClass": classes})


def test_features_that_are_given_only_on_request(agree):
    solid = ["Compactness1", "Compactness2", "SphericalDisproportion"]
    classes = {"shape2D": solid[2:], "shape": solid}
    agree({"featureClass": classes, "setting": {"force2D": True}}, mask=for_example("MR 2D", MASK))


def test_a_file_that_names_no_class_gets_them_all(agree):
    agree({"setting": {"binWidth": 10}})


@pytest.mark.parametrize("interpolator", ["sitkBSpline", "sitkLinear"])
def test_tilted_slices_are_squared_though_no_resampling_is_asked_for(interpolator):
    grid = Grid.from_steps(SHAPE, [(0, 1.1, 3.3), (0, 1.1, 0), (0.9, 0, 0)], (0, 0, 0))
    parameters = parameters_of({"setting": {"interpolator": interpolator}})
    found = extract_features(Volume(TISSUE, grid), Mask.of(BALL, grid), parameters)
    assert found["original_shape_VoxelVolume"] == pytest.approx(BALL.sum() * 3.267, rel=0.05)
    assert found["original_firstorder_Mean"] == pytest.approx(TISSUE[BALL].mean(), rel=0.05)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (EXAMPLES["MR 2D"], "shape2D needs a mask on one slice, and this one spans 5"),
        ({"setting": {"minimumROISize": int(BALL.sum())}}, "minimumROISize"),
        ({"setting": {"resegmentRange": [9000]}}, "too small after resegmentation"),
        ({"setting": {"binWidth": 1e-9}}, "widen the bins"),
        ({"setting": {"resampledPixelSpacing": [1e-3] * 3}}, "bounding box"),
        ({"imageType": {"Wavelet": {"wavelet": "dmey", "level": 8}}}, "reach too far"),
        ({"setting": {"label": 3}}, "no value 3"),
    ],
)
def test_a_lesion_that_the_parameters_do_not_suit_gets_a_reason(content, reason):
    with pytest.raises(InputError, match=reason):
        coread.features(IMAGE, MASK, params=content)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("imageType: {LBP3D: {}}", "imageType 'LBP3D' is not supported"),
        ("setting: {lbp2DRadius: 1}", "'lbp2DRadius' is not supported"),
        ("voxelSetting: {kernelRadius: 2}", "'voxelSetting' is not supported"),
        ("setting: {force2DDimension: 0}", "did you mean force2Ddimension"),
        ("setting: {symmetricalGLCM: false}", "symmetricalGLCM is not supported"),
        ("setting: {interpolator: sitkLabelGaussian}", "interpolator is not supported"),
        ("setting: {binWidth: 0}", "binWidth .* greater than 0"),
        ("setting: {binWidth: .nan}", "binWidth"),
        ("setting: {binWidth: true}", "binWidth .* a number"),
        ("setting:\n  binWidth: 2,5", "binWidth .* number"),
        ("setting: {resampledPixelSpacing: [1, 1]}", "three lengths"),
        ("setting: {wavelet: morl}", "discrete wavelet"),
        ("imageType: {Original: {normalize: true}}", "normalize belongs under setting"),
        ("imageType: {LoG: {}}", "LoG needs sigma"),
        ("imageType: [Original]", "imageType must hold lines"),
        ("featureClass: {glcm: [Homogeneity1]}", "glcm feature 'Homogeneity1' is not supported"),
        ("featureClass: {shape2D: }", "shape2D needs force2D"),
        ("setting:\n  binWidth: 5\n  binWidth: 9", "line 3: found duplicate key"),
        ("setting:\n\tbinWidth: 5", "not valid YAML on line 2"),
        ("setting: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "must be a mapping"),
        pytest.param("- " * 2000, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_BYTES + 1), "bytes at most", id="long"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, text, reason):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=reason):
        read_parameters(tmp_path / "params.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_default_is_known_in_any_spelling(tmp_path, encoding):
    (path := tmp_path / "params.json").write_text(json.dumps(PARAMETERS, indent=2), encoding)
    assert Recipe(path).record["coread_parameters"] == "default"
    assert Recipe(path).parameters.feature_names == FEATURE_NAMES


def test_other_values_under_the_same_names_are_recorded_as_custom():
    changes = [{"binWidth": 6}, {"normalizeScale": 50}, {"wavelet": "haar"}, {"padDistance": 6}]
    files = [PARAMETERS | {"setting": PARAMETERS["setting"] | change} for change in changes]
    records = {Recipe(file).record["coread_parameters"] for file in files}
    assert len(records) == 4 and all(record.startswith("custom-") for record in records)


def read(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_the_command_takes_a_file_and_corrects_bias_and_records_both(tmp_path):
    shaded = itk((400 + 20 * NOISE) * np.linspace(0.7, 1.3, SHAPE[2]))
    sitk.WriteImage(shaded, tmp_path / "image.nrrd")
    sitk.WriteImage(itk(np.where(BALL, 2, 1).astype(np.uint8)), tmp_path / "mask.nrrd")
    (tmp_path / "cases.csv").write_text(
        "Image,Mask,Label\nimage.nrrd,mask.nrrd,\nimage.nrrd,mask.nrrd,1\n"
    )
    (params := tmp_path / "p.yaml").write_text(
        "setting:\n  label: 2\nfeatureClass:\n  shape: [VoxelVolume]\n  firstorder: [Variance]\n"
    )
    out = tmp_path / "out.csv"
    cli.coread(
        "features", tmp_path / "cases.csv", "--out", out, "--params", params, "--bias-correct"
    )
    ball, rest = read(out)
    assert list(ball)[3:] == [
        *("coread_phantom", "coread_problem", "coread_bias_correction", "coread_parameters"),
        *("original_shape_VoxelVolume", "original_firstorder_Variance"),
    ]
    assert ball["coread_bias_correction"] == "N4" and ball["coread_parameters"][:7] == "custom-"
    assert float(ball["original_shape_VoxelVolume"]) == pytest.approx(BALL.sum() * 3.267)
    shading = sitk.GetArrayFromImage(shaded)[~BALL].var()
    assert float(rest["original_firstorder_Variance"]) < shading / 2


def test_the_corrected_default_does_not_depend_on_how_a_converter_orders_the_rows():
    image = itk((400 + TISSUE).astype(np.float32))
    straight = coread.features(image, MASK, bias_correct=True)
    flipped = coread.features(image[:, ::-1], MASK[:, ::-1], bias_correct=True)
    assert not disagreements(flipped, straight)


def test_dicom_of_whole_numbers_is_resampled_as_pyradiomics_resamples_it(tmp_path):
    grid = Grid.axial(SHAPE, (3.3, 1.1, 0.9))
    series = [Image(Volume(TISSUE.round().astype(np.float32), grid), Kind.CT)]
    (stack,) = PhantomStudy("PHANTOM-1").write(tmp_path / "dicom", series).stacks
    folder = stack.instances[0].path.parent
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    sitk.WriteImage(MASK, tmp_path / "mask.nrrd")
    (tmp_path / "cases.csv").write_text(f"Image,Mask\n{folder},mask.nrrd\n")
    content = FIRST_ORDER | {"setting": {"resampledPixelSpacing": [2, 2, 2]}}
    write_features(tmp_path / "cases.csv", tmp_path / "out.csv", Recipe(content), lambda row: None)
    (row,), theirs = read(tmp_path / "out.csv"), extractor(content)(image, MASK)
    assert not disagreements({name: float(row[name]) for name in theirs}, theirs)
