"""All 1132 features, with PyRadiomics 3.0.1 run on the same files."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.texture.radiomics import FEATURE_NAMES, PREPROCESSING, extract_features
from testbed.pyradiomics import PARAMETERS, disagreements, extractor

SHAPE = (15, 41, 38)
OBLIQUE = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix()


def tissue(shape=SHAPE):
    noise = np.random.default_rng(1).normal(size=shape)
    return (500 + 400 * ndimage.gaussian_filter(noise, 1.5) + 5 * noise).astype(np.float32)


def ball(centre=(7, 20, 18), radii=(3, 9, 7), shape=SHAPE):
    axes = np.indices(shape)
    return sum(((x - at) / r) ** 2 for x, at, r in zip(axes, centre, radii, strict=True)) <= 1


def block(*spans):
    inside = np.zeros(SHAPE, dtype=bool)
    inside[spans] = True
    return inside


def itk(values, spacing=(0.9, 1.1, 3.3), direction=None, origin=(-31.7, 12.3, 140.1)):
    image = sitk.GetImageFromArray(values.astype(np.uint8) if values.dtype == bool else values)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(np.ravel(np.eye(3) if direction is None else direction))
    return image


@pytest.fixture(scope="module")
def peer():
    return extractor()


@pytest.fixture
def both(peer, tmp_path):
    def extract(image, mask, suffix=".nii.gz"):
        paths = [tmp_path / f"{name}{suffix}" for name in ("image", "mask")]
        sitk.WriteImage(image, paths[0])
        sitk.WriteImage(mask, paths[1])
        ours = extract_features(read_image(paths[0]), read_label(paths[1], StructureQuery())[0])
        assert tuple(ours) == FEATURE_NAMES
        assert all(type(value) is float and math.isfinite(value) for value in ours.values())
        return ours, peer(*map(str, paths))

    return extract


@pytest.mark.parametrize("case", ["STS_002", "STS_008", "STS_024", "STS_040"])
def test_sarcomas(data, both, case):
    paths = (data / f"sarcoma-t1/nifti/{case}_{kind}.nii.gz" for kind in ("image", "mask"))
    ours, theirs = both(*map(sitk.ReadImage, paths), ".nii")
    assert list(ours) == list(theirs)
    assert not disagreements(ours, theirs)


def test_a_brain_tumour_stored_as_integers(data, both):
    paths = (data / f"pyradiomics-baseline/brain2_{kind}.nrrd" for kind in ("image", "label"))
    assert not disagreements(*both(*map(sitk.ReadImage, paths), ".nrrd"))


AWKWARD_MASKS = {
    "one slice": ball(radii=(0.5, 9, 7)),
    "one row": block(slice(3, 9), 20, slice(5, 25)),
    "tiny": block(slice(7, 9), slice(20, 24), slice(18, 22)),
    "in a corner": ball(centre=(0, 1, 37)),
    "nearly everything": ~block(0, 0, 0),
    "two parts": ball((3, 8, 8), (2, 5, 5)) | ball((11, 30, 28), (2, 6, 4)),
    "hollow": ball(radii=(5, 14, 14)) & ~ball(),
    "speckled": ball() & (np.random.default_rng(2).random(SHAPE) < 0.4),
}


@pytest.mark.parametrize("name", AWKWARD_MASKS)
def test_awkward_masks(both, name):
    assert not disagreements(*both(itk(tissue()), itk(AWKWARD_MASKS[name])))


GEOMETRIES = {
    "oblique": {"direction": OBLIQUE},
    "left-handed": {"direction": np.diag([1.0, 1, -1])},
    "ties between voxels": {"spacing": (1, 1, 5)},
    "oblique with ties": {"spacing": (1, 1, 3), "direction": OBLIQUE},
    "already 2 mm": {"spacing": (2, 2, 2)},
    "thin slices": {"spacing": (0.6, 0.6, 0.9)},
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_geometries(both, name):
    geometry = GEOMETRIES[name]
    inside = ball(centre=(8, 28, 25), radii=(5, 11, 9))
    assert not disagreements(*both(itk(tissue(), **geometry), itk(inside, **geometry)))


def test_an_image_in_double_precision(both):
    assert not disagreements(*both(itk(1e7 + tissue().astype(float)), itk(ball())))


@pytest.mark.parametrize("image_spacing", [(0.9, 1.1, 3.3), (2, 2, 2)])
@pytest.mark.parametrize("direction", [np.eye(3), OBLIQUE], ids=["parallel", "oblique"])
def test_a_mask_on_another_grid(both, direction, image_spacing):
    inside = ball((10, 10, 10), (5, 6, 7), (21, 21, 21))
    origin = np.array([-15.2, 34.1, 154.3]) - direction @ [13, 12, 15]
    mask = itk(inside, (1.3, 1.2, 1.5), direction, origin.tolist())
    assert not disagreements(*both(itk(tissue(), image_spacing), mask))


def test_an_image_too_thin_for_the_laplacian_of_pyradiomics_still_gets_every_feature(both):
    ours, theirs = both(itk(tissue()[7:8]), itk(ball()[7:8]))
    assert len(theirs) == 1132 - 4 * 86
    assert not disagreements(ours, without_noise(theirs, "H_"))
    assert ours["log-sigma-2-0-mm-3D_firstorder_Variance"] > 1


def without_noise(features, *filters):
    """PyRadiomics finds texture in the rounding noise that these filters leave of a flat image."""
    return {name: v for name, v in features.items() if not any(f in name for f in filters)}


def test_a_flat_lesion_has_no_texture(both):
    shape = (56, 60, 60)
    values = np.full(shape, 300, dtype=np.float32)
    values[0] = tissue(shape)[0]
    inside = ball((42, 30, 30), (4, 5, 6), shape)
    ours, theirs = both(itk(values, (2, 2, 2)), itk(inside, (2, 2, 2)))
    assert not disagreements(ours, without_noise(theirs, "log-", "wavelet-", "Skew", "Kurt"))
    for name in ("firstorder_Entropy", "glcm_Contrast", "firstorder_Skewness", "glszm_ZoneEntropy"):
        assert {round(v, 9) for key, v in ours.items() if key.endswith(name)} == {0}, name


def test_the_settings_on_model_cards_are_those_of_the_peer():
    card = json.loads(json.dumps(PREPROCESSING))
    settings = PARAMETERS["setting"] | PARAMETERS["imageType"]["LoG"]
    assert {name: card[name] for name in settings if name != "label"} | {"label": 1} == settings


def smooth_case(grid):
    """The same ellipsoid in the same waves, wherever the grid's voxels lie."""
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    x, y, z = np.moveaxis(points - 45, -1, 0)
    waves = np.sin(x / 4) + np.cos(y / 5 + z / 7) + np.sin(z / 5)
    inside = (x / 20) ** 2 + (y / 16) ** 2 + (z / 25) ** 2 <= 1
    return Volume(waves.astype(np.float32), grid), Mask.of(inside, grid)


@pytest.mark.parametrize("fault", ["tilted", "uneven"])
def test_tilted_and_uneven_slices_give_the_features_of_even_ones(fault):
    even = Grid.axial((46, 100, 100), (2.0, 0.9, 0.9))
    depths = even.origins_mm[:, 2]
    moved = {
        "tilted": np.outer(depths - 45, [0, 0.35, 0]),
        "uneven": np.outer(7 * np.sin(depths * np.pi / 45), [0, 0, 1]),
    }
    expected = extract_features(*smooth_case(even))
    found = extract_features(*smooth_case(replace(even, origins_mm=even.origins_mm + moved[fault])))
    for name in (
        *(f"original_shape_{n}" for n in ("MeshVolume", "MajorAxisLength", "Flatness")),
        *("original_firstorder_Variance", "original_glcm_Contrast"),
        "log-sigma-3-0-mm-3D_firstorder_Variance",
    ):
        assert found[name] == pytest.approx(expected[name], rel=0.05), name


GRID = Grid.axial(SHAPE, (3.3, 1.1, 0.9))
SCATTERED = np.zeros(SHAPE, dtype=bool)
SCATTERED[::3, ::3, ::3] = True
COARSE = Grid.axial(SHAPE, (2, 2, 2))
VAST = Grid.axial(SHAPE, (900, 900, 900))


@pytest.mark.parametrize(
    ("values", "grid", "mask", "reason"),
    [
        (tissue(), GRID, Mask.of(block(slice(0)), GRID), "mask is empty"),
        (tissue(), GRID, Mask.of(block(7, 20, 18), GRID), "too small"),
        (tissue(), GRID, Mask.of(block(7, 20, slice(5, 30)), GRID), "too small"),
        (tissue(), COARSE, Mask.of(SCATTERED, COARSE), "no two voxels"),
        (tissue(), GRID, Mask.of(ball(), Grid.axial(SHAPE, (3, 1, 1), (20, 0, 0))), "outside"),
        (tissue(), VAST, Mask.of(ball(), VAST), "bounding box"),
        (np.full(SHAPE, 7, np.float32), GRID, Mask.of(ball(), GRID), "same value"),
        (np.where(block(0, 0, 0), np.nan, tissue()), GRID, Mask.of(ball(), GRID), "not finite"),
    ],
)
def test_what_has_no_features_gets_a_reason(values, grid, mask, reason):
    with pytest.raises(InputError, match=reason):
        extract_features(Volume(values, grid), mask)
