from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread
from scipy.ndimage import gaussian_filter

from pipelines.habitat.method.contrast import judge_contrast, ordered_by_images
from pipelines.habitat.method.maps import enhancement_fraction, fat_fraction, fit_adc
from pipelines.habitat.phases import contrast_pair
from pipelines.habitat.series import b_value_set
from pipelines.imaging import Contrast, Stack, Volume
from pipelines.imaging.reading import read_studies
from testbed.habitats import breast_enhancement, hidden_shares, siemens_adc_error


def signals(*values):
    return np.array(values, np.float32)


@given(st.floats(0.1e-3, 3.2e-3), st.lists(st.integers(0, 30), min_size=2, max_size=6, unique=True))
def test_the_fit_recovers_an_exponential_decay(adc, steps):
    b_values = [50 * step for step in sorted(steps)]
    decay = [signals(700 * np.exp(-b * adc)) for b in b_values]
    assert fit_adc(decay, b_values)[0] == pytest.approx(adc, rel=1e-3)


def test_the_fractions_follow_their_formulas():
    assert fat_fraction(signals(300, 0), signals(100, 50)).tolist() == [0.25, 1]
    fractions = enhancement_fraction(signals(100, 300, 100), signals(200, 100, 100))
    assert fractions == pytest.approx([1 / 3, -0.5, 0])


def test_no_signal_gives_no_value():
    nothing = signals(0, np.nan)
    for values in (fat_fraction, enhancement_fraction, lambda *s: fit_adc(s, [0, 800])):
        assert np.isnan(values(nothing, nothing)).all()
    assert np.isfinite(fit_adc([signals(90), signals(0)], [0, 800])).all()


def test_the_adc_matches_the_siemens_scanners(data):
    assert siemens_adc_error(data) < 2e-6


def test_three_b_values_are_fitted_by_least_squares(data):
    stacks = read_studies([data / "diffusion" / "siemens-three-b"])[0].stacks
    used = b_value_set(stacks[0], stacks)
    values = np.array([stack.load().values for stack in used])
    bright = values[:, values[-1] > 20]
    assert [stack.b_value for stack in used] == [50, 400, 800]
    slopes = np.polyfit([50, 400, 800], np.log(bright), 1)[0]
    assert fit_adc(bright, [50, 400, 800]) == pytest.approx(np.maximum(-slopes, 0), abs=1e-8)


@pytest.fixture(scope="module")
def phases(data):
    return read_studies([data / "contrast-breast"])[0].stacks


@pytest.fixture(scope="module")
def breast(phases):
    (pre, post), _ = contrast_pair(phases, dict.fromkeys(phases, 1.0), 240)
    return (pre, post), pre.load(), post.load()


def test_breast_enhancement_is_right_in_sign_and_size(data, breast):
    series, pre, post = breast
    before, after = (dcmread(s.frames[30].instance.path) for s in series)
    assert before.InstanceNumber <= 60 < after.InstanceNumber <= 120
    first, second = before.pixel_array.astype(float), after.pixel_array.astype(float)
    seen = first + second > 0
    expected = (second - first)[seen] / (second + first)[seen]
    assert enhancement_fraction(pre.values, post.values)[30][seen] == pytest.approx(
        expected, abs=1e-6
    )
    typical, tumour = breast_enhancement(data)
    assert 0 < typical < 0.15
    assert 0.3 < tumour < 0.6


@pytest.mark.parametrize("gain", [0.5, 0.85, 1, 1.18, 1.4])
def test_the_gain_is_measured_in_a_real_study(breast, gain):
    series, pre, post = breast
    found = judge_contrast(series, (pre, replace(post, values=post.values * np.float32(gain))))
    assert found.factor == pytest.approx(gain, rel=0.05)


@pytest.mark.parametrize("blanked", [False, True])
@pytest.mark.parametrize("pair", [(0, 0), (1, 0), (1, 2), (2, 1)])
def test_a_pair_without_the_true_pre_gives_no_enhancement_whatever_its_headers_say(
    phases, pair, blanked
):
    stacks = [
        replace(phases[i], contrast=c)
        for i, c in zip(pair, (Contrast.NO, Contrast.YES), strict=True)
    ]
    body = gaussian_filter(phases[0].load().values, (0, 2, 2)) > (10 if blanked else -1)
    volumes = [Volume(stack.load().values * body, stack.grid) for stack in stacks]
    assert "No contrast is seen to arrive" in judge_contrast(stacks, volumes)


@pytest.mark.parametrize(("pre", "post", "rivals"), [(1, 2, [0]), (1, 0, []), (0, 1, [2])])
def test_the_images_say_which_scan_is_before_contrast(phases, pre, post, rivals):
    others = [phases[index] for index in rivals]
    pair = ordered_by_images(phases[pre], phases[post], rivals=others, load=Stack.load)
    assert pair == (phases[0], phases[max(pre, post)])


def test_an_adc_of_noise_is_hidden_in_real_images_and_that_of_tissue_is_kept(data):
    for kept, hidden in (
        hidden_shares(data, name) for name in ("siemens-enhanced", "siemens-three-b")
    ):
        assert kept > 0.8  # At b = 2500, the fluid of the head falls to the floor.
        assert hidden > 0.95
