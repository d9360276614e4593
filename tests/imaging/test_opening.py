"""`Stack.open` gives what `Stack.load` does, without holding the whole."""

import tracemalloc

import numpy as np
import pytest

from pipelines.dicom import loading
from pipelines.imaging import Grid, Kind, Volume, resample
from pipelines.imaging.processing.raster import Raster
from pipelines.phantoms import Image, PhantomStudy
from pipelines.regions.growing.view import View
from pipelines.regions.marks import Mark, Shape


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    tilted = Grid.from_steps((80, 128, 112), [[0, 0.2, 1], [0, 1, 0], [1, 0, 0]], (0, 0, 0))
    values = np.random.default_rng(0).integers(-1000, 1000, tilted.shape).astype(np.float32)
    image = Image(Volume(values, tilted), Kind.CT)
    return PhantomStudy("OPENED").write(tmp_path_factory.mktemp("ct"), [image]).stacks[0]


@pytest.mark.parametrize(
    "key", [3, -1, np.int64(5), np.s_[2:9], np.s_[::7, 4:, :-3], np.s_[4, 2:9, 1:], np.s_[5:5]]
)
def test_indexing_gives_what_the_loaded_array_does(stack, key):
    np.testing.assert_array_equal(stack.open().values[key], stack.load().values[key], strict=True)


@pytest.mark.parametrize("depth_mm", [-40, -8, 30, 76])
def test_an_oblique_plane_is_the_same_also_beyond_the_ends(stack, depth_mm):
    plane = Grid(np.array([[-5, 30, depth_mm]]), np.array([0, 0.8, 0.6]), np.eye(3)[0], 30, 30)
    opened, loaded = (resample(one, plane, outside=np.nan) for one in (stack.open(), stack.load()))
    np.testing.assert_allclose(opened.values, loaded.values, atol=0.01)


def test_a_mark_is_sampled_alike(stack):
    view = View.of(Mark.on_slice(stack.grid, 4, Shape.LINE, [(5, 5), (20, 20)]), stack.grid)
    np.testing.assert_array_equal(view.sample(stack.open()), view.sample(stack.load()))


def test_a_coarse_copy_never_holds_the_whole(stack, monkeypatch):
    whole = stack.load()
    expected = Raster.of(whole, 2).values
    monkeypatch.setattr(loading, "_KEPT_BYTES", 200_000)
    tracemalloc.start()
    try:
        coarse = Raster.of(stack.open(), 2).values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(coarse, expected)
    assert peak < 0.7 * whole.values.nbytes
