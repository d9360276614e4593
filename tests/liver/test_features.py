"""Each family against an oracle that shares no code with it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import ndimage

from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.reading import read_study
from pipelines.texture.planar.features import features_of, planar_features
from pipelines.texture.planar.settings import PlanarSettings
from tests.liver import features_script

USUAL = PlanarSettings()


def named(image, inside=None, settings=USUAL):
    inside = np.ones(image.shape, bool) if inside is None else inside
    return dict(zip(settings.names, features_of(image, inside, settings), strict=True))


def ours(image, inside, spacing_mm):
    grid = Grid.axial((1, *image.shape), (5, *spacing_mm))
    return planar_features(Volume(image[None], grid), Mask.of(inside[None], grid), USUAL)


def test_there_are_89():
    assert [len(names) for names in USUAL.families.values()] == [6, 48, 20, 12, 3]
    assert len(set(USUAL.names)) == 89


@given(st.integers(0, 10**6), st.integers(12, 70), st.floats(0.5, 1.2), st.floats(0.5, 1.2))
def test_ragged_regions_match_scikit_image_and_scipy(seed, size, row_mm, column_mm):
    random = np.random.default_rng(seed)
    image = ndimage.gaussian_filter(random.normal(50, 90, (size, size + 9)), 0.8).astype("f4")
    field = ndimage.gaussian_filter(random.normal(size=image.shape), 3)
    inside = field > np.quantile(field, 0.35)
    expected = features_script.features(image, inside, (row_mm, column_mm))
    np.testing.assert_allclose(ours(image, inside, (row_mm, column_mm)), expected, 1e-5, 1e-5)


def test_a_real_tumour_matches_too(data):
    volume = read_study([data / "liver-ct/HCC_007"]).stacks[0].load()
    inside = np.hypot(*(np.indices((512, 512)) - [[[210]], [[110]]])) < 40
    image, spacing_mm = volume.values[8], volume.grid.spacing_mm[1:]
    expected = features_script.features(image, inside, spacing_mm)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(ours(image, inside, spacing_mm), expected, 1e-5, 1e-5)


def test_stripes_give_the_values_worked_out_by_hand():
    found = named(np.tile([40.0, 48.0], (20, 10)))  # Two grey levels apart, column by column.
    assert (found["firstorder_mean"], found["firstorder_sd"]) == (44, 4)
    assert found["firstorder_entropy"] == 1
    assert found["difference_mean_d1"] == pytest.approx(2 * 3 / 4)
    assert found["difference_idm_d1"] == pytest.approx((3 / 5 + 1) / 4)
    assert found["cooccurrence_contrast_d1"] == pytest.approx(4 * 3 / 4)
    assert found["cooccurrence_contrast_d2"] == 0
    board = named(44 + 4.0 * (-1.0) ** np.indices((20, 20)).sum(axis=0))
    assert board["laws_absolute_R5R5"] == pytest.approx(4 * 16**2 / 70)
    assert board["laws_energy_L5E5"] == pytest.approx(0)


@pytest.mark.parametrize("hurst", [0.2, 0.5, 0.8])
def test_fractional_brownian_surfaces_give_their_dimension(hurst):
    """Exact surfaces, from the Cholesky factor of their covariance."""
    points = np.indices((26, 26)).reshape(2, -1).T + 1.0
    own = np.linalg.norm(points, axis=1) ** (2 * hurst)
    apart = np.linalg.norm(points[:, None] - points, axis=2) ** (2 * hurst)
    factor = np.linalg.cholesky((own[:, None] + own - apart) / 2)
    surfaces = (factor @ np.random.default_rng(1).normal(size=(len(points), 60))).T
    found = [named(72 + one.reshape(26, 26))["fractal_hurst_1"] for one in surfaces]
    assert 3 - np.mean(found) == pytest.approx(3 - hurst, abs=0.04)


def test_pixels_outside_the_region_do_not_count():
    random = np.random.default_rng(0)
    image, inside = random.normal(50, 10, (50, 50)), np.hypot(*(np.indices((50, 50)) - 25)) < 22
    assert named(image, inside) == named(np.where(inside, image, -1000), inside)


def test_the_same_tissue_at_another_pixel_size_gives_like_features():
    fine = ndimage.gaussian_filter(np.random.default_rng(0).normal(50, 200, (200, 200)), 4)
    one, other = (
        ours(image.astype("f4"), np.ones(image.shape, bool), (mm, mm))
        for image, mm in ((fine, 0.5), (fine[::2, ::2], 1.0))
    )
    np.testing.assert_allclose(one, other, rtol=0.05, atol=0.03)


def test_a_small_region_lacks_only_the_features_it_is_too_small_for():
    found = named(np.random.default_rng(0).normal(50, 10, (9, 9)))
    lacking = {name.rsplit("_", 1)[1] for name, value in found.items() if np.isnan(value)}
    assert lacking == {"d12", "4"}
    assert np.isnan(list(named(np.zeros((2, 2))).values())).all()


@pytest.mark.parametrize("hu", [-1000, 40, 3000])
def test_a_flat_region_has_finite_features(hu):
    assert np.isfinite(list(named(np.full((30, 30), float(hu))).values())).all()


def test_settings_change_the_features_and_are_checked():
    settings = PlanarSettings(
        window_level_hu=60, window_width_hu=150, grey_levels=256, laws_masks=("W5L5",)
    )
    found = named(np.random.default_rng(0).normal(50, 90, (30, 30)), settings=settings)
    assert (
        len(found) == 80 and found["firstorder_entropy"] > named(np.eye(30))["firstorder_entropy"]
    )
    for wrong in ({"laws_masks": ("L5L5",)}, {"difference_distances": (1, 1)}):
        with pytest.raises(ValidationError):
            PlanarSettings(**wrong)
