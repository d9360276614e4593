import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy.spatial.distance import pdist

from pipelines.errors import InputError
from pipelines.regions.geometry.polygons import farthest_pair, fill_contours, fill_polygon

SHAPE = (30, 40)


def square(top, left, side):
    return np.array([(0, 0), (0, side), (side, side), (side, 0)]) + np.array([top, left]) - 0.5


@given(st.integers(0, 2**32), st.integers(3, 30))
def test_any_polygon_is_filled_as_matplotlib_fills_it(seed, corners):
    points = np.random.default_rng(seed).uniform(-10, 50, (corners, 2))
    expected = Path(points).contains_points(np.argwhere(np.ones(SHAPE))).reshape(SHAPE)
    assert (fill_contours([points], SHAPE, xor=False) == expected).all()


@given(st.integers(0, 2**32), st.integers(2, 700))
def test_the_farthest_pair_is_found(seed, count):
    points = np.random.default_rng(seed).normal(size=(count, 2)) @ [(1, 2, 0), (0, 1, 1)]
    assert pdist(farthest_pair(points))[0] == pytest.approx(pdist(points).max(), rel=1e-3)


@pytest.mark.parametrize(
    ("contours", "xor", "pixels"),
    [
        ([square(5, 5, 4), square(2, 2, 10)], False, 100 - 16),
        ([square(6, 6, 2), square(5, 5, 4), square(2, 2, 10)], False, 100 - 16 + 4),
        ([square(2, 2, 10), square(7, 7, 10)], False, 200 - 25),
        ([square(2, 2, 10), square(7, 7, 10)], True, 200 - 50),
        ([square(2, 2, 10), square(2, 2, 10)], False, 100),
        ([square(2, 2, 10), square(2, 2, 10)[::-1]], False, 100),
        ([square(2, 2, 10) + 0.5], False, 121),
    ],
    ids=["hole", "island", "overlap", "xor", "repeated", "reversed", "through pixel centres"],
)
def test_contours_in_one_slice_combine(contours, xor, pixels):
    assert fill_contours(contours, SHAPE, xor=xor).sum() == pixels


def test_a_keyhole_leaves_its_hole_empty():
    outer, inner = square(2, 2, 10), square(5, 5, 4)
    keyhole = np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])
    assert fill_contours([keyhole], SHAPE, xor=False).sum() == 100 - 16


def test_a_zigzag_that_would_fill_memory_is_refused():
    zigzag = np.column_stack([np.arange(10_000) % 2 * 4000, np.arange(10_000) / 3])
    with pytest.raises(InputError, match="crosses"):
        fill_polygon(zigzag, (4096, 4096))
