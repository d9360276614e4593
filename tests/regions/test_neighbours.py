import numpy as np
import pytest
from scipy import ndimage

from pipelines.regions.geometry.neighbours import widened


@pytest.mark.parametrize("shape", [(3, 30, 41), (2, 4, 1)])
@pytest.mark.parametrize("size", [(1, 1, 1), (1, 3, 3), (1, 7, 3), (1, 11, 11)])
def test_widening_is_scipys_maximum_filter_up_to_the_edges(shape, size):
    flags = np.random.default_rng(0).random(shape) < 0.01
    flags[0, 0, -1] = True
    before = flags.copy()
    np.testing.assert_array_equal(widened(flags, size), ndimage.maximum_filter(before, size))
    np.testing.assert_array_equal(flags, before)
