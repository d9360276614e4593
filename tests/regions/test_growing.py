import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.regions.growing import grow as growing
from pipelines.regions.growing.estimate import CT, MR
from pipelines.regions.growing.grow import NOTHING_SEEN, grow
from pipelines.regions.marks import Mark, Shape, caliper_across
from testbed.fat import in_fat
from testbed.lesions import KINDS, careless, dice, edge_to_edge, mark_on, painted_lesion
from testbed.sarcomas import blind_to, calipers_on_muscle, read_sarcomas

GRID = Grid.axial((60, 80, 80), (4, 1, 1), (-40, -40, -120))


def mass(radii_mm, grid=GRID):
    share = ellipsoid(grid, (0, 0, 0), radii_mm)
    noise = np.random.default_rng(0).normal(0, 10, grid.shape)
    return Volume((100 + 200 * share + noise).astype(np.float32), grid), Mask.of(share > 0.5, grid)


def line(half_mm):
    return Mark(Shape.LINE, np.array([(-half_mm, 0, 0), (half_mm, 0, 0)], float))


@pytest.mark.parametrize("kind", KINDS)
def test_a_caliper_grows_into_every_kind_of_lesion(kind):
    volume, truth = painted_lesion(kind, 11)
    growth = grow(caliper_across(truth), volume, CT if "CT" in kind else MR)
    assert dice(growth.mask, truth) > 0.8
    assert growth.problem is None


@pytest.mark.parametrize("shape", [Shape.POINT, Shape.CROSS, Shape.ELLIPSE, Shape.POLYGON])
@pytest.mark.parametrize("kind", ["darker", "fat in muscle"])
def test_every_shape_grows(kind, shape):
    volume, truth = painted_lesion(kind, 12)
    growth = grow(mark_on(truth, shape), volume)
    assert dice(growth.mask, truth) > 0.85
    assert growth.problem is None


def test_a_point_is_not_trusted_where_the_border_is_faint():
    volume, truth = painted_lesion("fat touching fat", 4)
    assert grow(mark_on(truth, Shape.POINT), volume).problem == growing.UNCLEAR


def test_a_careless_caliper_still_finds_the_border():
    volume, truth = painted_lesion("brighter", 13)
    mark = careless(caliper_across(truth), truth.grid, np.random.default_rng(0))
    assert dice(grow(mark, volume).mask, truth) > 0.9


def test_real_sarcomas_that_the_network_has_not_seen(data):
    grown = [
        (grow(edge_to_edge(truth), volume, blind_to(number)), truth)
        for number, (volume, truth) in enumerate(read_sarcomas())
    ]
    assert np.median([dice(growth.mask, truth) for growth, truth in grown]) >= 0.82
    ratios = np.array([truth.volume_ml / growth.mask.volume_ml for growth, truth in grown])
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    margin = MR.one_plane.volume
    assert np.mean((margin.low < ratios) & (ratios < margin.high)) >= 0.9
    assert not any(growth.problem for growth, _ in grown)


def test_a_lipoma_in_fat_is_outlined_by_its_capsule_alone(data):
    volume, truth = next(read_sarcomas())
    bordered, plain = (
        grow(edge_to_edge(truth), in_fat(volume, truth, 1000, capsule), blind_to(0))
        for capsule in (0.7, 1)
    )
    assert not bordered.problem and dice(bordered.mask, truth) > 0.9
    assert plain.problem == NOTHING_SEEN


def test_a_caliper_on_normal_muscle_grows_no_tumour(data):
    number, (volume, truth) = 16, list(read_sarcomas())[16]
    problems = [
        grow(mark, volume, blind_to(number)).problem for mark in calipers_on_muscle(volume, truth)
    ]
    assert problems == [NOTHING_SEEN] * 3


def test_a_caliper_in_another_plane_fixes_the_length():
    volume, _ = mass((14, 12, 3000))  # It fills a muscle of its own signal.
    second = Mark(Shape.LINE, np.array([(0, 0, -18), (0, 0, 34.0)]))
    growth = grow(line(14), volume, second=second)
    depths_mm = GRID.origins_mm[growth.mask.box[0], 2]
    assert depths_mm[[0, -1]] == pytest.approx([-16, 32], abs=4)
    assert growth.margins == MR.two_planes


@pytest.mark.parametrize(("shift_mm", "helps"), [(0, True), (14, False)])
def test_another_series_shows_the_ends_unless_the_patient_moved(shift_mm, helps):
    truth = Mask.of(ellipsoid(GRID, (0, 0, 0), (20, 16, 14)) > 0.5, GRID)
    faint = 100 + 6 * ellipsoid(GRID, (0, 0, 0), (20, 16, 30))
    faint = Volume(np.random.default_rng(0).normal(faint, 10).astype(np.float32), GRID)
    coronal = Grid.from_steps((20, 120, 80), [(0, 4, 0), (0, 0, -1), (1, 0, 0)], (-40, -40, 60))
    clear = mass((20, 16, 14), coronal)[0]
    moved = replace(coronal, origins_mm=coronal.origins_mm + np.array([shift_mm, 0, 0]))
    alone = grow(line(20), faint).mask
    helped = grow(line(20), faint, others=[Volume(clear.values, moved)]).mask
    if helps:
        assert dice(helped, truth) > dice(alone, truth) + 0.03
    else:
        assert dice(helped, alone) == 1


def test_an_ellipse_on_the_tip_of_a_larger_mass_gives_no_size():
    ends = [(-12, 0, 16), (12, 0, 16), (0, -12, 16), (0, 12, 16)]
    assert grow(Mark(Shape.ELLIPSE, np.array(ends, float)), mass(20)[0]).problem


def test_growing_copies_no_whole_volume():
    grid = Grid.axial((200, 512, 512), (4, 1, 1), (-40, -40, -120))
    values = np.zeros(grid.shape, np.float32)
    values[:60, :80, :80] = mass(14)[0].values
    grow(line(14), mass(14)[0])
    tracemalloc.start()
    growth = grow(line(14), Volume(values, grid))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert growth.problem is None and peak < values.nbytes / 4


@pytest.mark.parametrize("radii_mm", [(12, 10, 45), (25, 8, 6)], ids=["long", "flat"])
def test_a_lesion_need_not_be_round(radii_mm):
    volume, truth = mass(radii_mm)
    growth = grow(caliper_across(truth), volume)
    assert dice(growth.mask, truth) > 0.88
    assert growth.problem is None


def test_tilted_uneven_slices_and_a_line_drawn_across_them():
    depths = np.cumsum(np.tile([2.0, 3.0], 15)) - 38
    origins = np.column_stack([np.full(30, -40.0), 0.3 * depths - 40, depths])
    volume, truth = mass((14, 12, 18), Grid(origins, np.eye(3)[1], np.eye(3)[0], 80, 80))
    for mark in (caliper_across(truth), Mark(Shape.LINE, np.array([(0, 0, -18), (0, 0, 18.0)]))):
        assert dice(grow(mark, volume).mask, truth) > 0.9


def test_the_unit_of_intensity_does_not_matter():
    volume, _ = mass(14)
    as_adc = Volume(volume.values * np.float32(1e-6), GRID)
    assert dice(grow(line(14), volume).mask, grow(line(14), as_adc).mask) > 0.99


@pytest.mark.parametrize(
    ("radii_mm", "mark", "problems"),
    [
        ((10, 10, 3000), line(10), [growing.LEAKED]),
        ((10, 3000, 10), line(10), [growing.LEAKED]),
        (20, line(14), [growing.LEAKED, growing.NOTHING_SEEN]),
        (3000, line(14), [growing.NOTHING_SEEN]),
        (3000, Mark(Shape.POINT, np.zeros((1, 3))), [growing.NOTHING_SEEN]),
        (12, line(26), [growing.MISSED, growing.NOTHING_SEEN]),
        (12, line(1), [growing.TOO_SMALL]),
    ],
    ids=["tube", "tube in plane", "short", "nothing", "point on nothing", "too long", "tiny"],
)
def test_leaks_and_failures_are_told(radii_mm, mark, problems):
    growth = grow(mark, mass(radii_mm)[0])
    assert growth.problem in problems
    assert growth.mask.voxels.shape[:2] == (1, 1) and growth.margins is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("mark", [line(14), line(900), Mark(Shape.POINT, np.zeros((1, 3)))])
def test_a_blank_image_fails_cleanly(value, mark):
    assert grow(mark, Volume(np.full(GRID.shape, value, np.float32), GRID)).problem
