"""How a series splits into stacks, and what counts as a gap."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread

from pipelines.errors import InputError
from pipelines.imaging.coverage import meets_gap, require_no_gap, touches_end, touches_side
from pipelines.imaging.grid import Grid, Mask
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Vendor
from tests.support.imaging import edit, grid_at, image, levels, reasons, stacks, write

EIGHT = grid_at(np.arange(8) * 3)
UNTOLD = dict.fromkeys(["AcquisitionNumber", "AcquisitionTime", "ContentTime"])


def phases(folder, count=3, **attributes):
    images = [image(level=100 + at, grid=EIGHT, after_s=60 * at) for at in range(count)]
    return write(folder, *images, attributes=attributes)


def without(files, *indices):
    return [path for index, path in enumerate(files) if index not in indices]


@pytest.mark.parametrize("kept", [*UNTOLD, None])
@pytest.mark.parametrize("missing", [None, 3, 8])
def test_phases_never_mix_whatever_tells_them_apart(tmp_path, kept, missing):
    files = phases(tmp_path, **{name: None for name in UNTOLD if name != kept})
    found = stacks(without(files, missing))
    assert [levels(stack) for stack in found] == [[100], [101], [102]]
    assert [(stack.phase, stack.phases) for stack in found] == [(0, 3), (1, 3), (2, 3)]
    assert [stack.gaps for stack in found] == [(2,) if missing == 3 else (), (), ()]


def test_phases_numbered_slice_by_slice(tmp_path):
    files = edit(phases(tmp_path, **UNTOLD), InstanceNumber=lambda at: at % 8 * 3 + at // 8 + 1)
    assert [levels(stack) for stack in stacks(files)] == [[100], [101], [102]]
    # Nothing says which phase the missing image belonged to, so all three lose that slice.
    study = read_study(without(files, 4))
    assert [(levels(s), s.gaps) for s in study.stacks] == [([100 + at], (3,)) for at in range(3)]
    assert "missing" in reasons(study)


def test_a_clock_that_ticks_within_a_phase_does_not_split_it(tmp_path):
    files = edit(phases(tmp_path, **UNTOLD), ContentTime=lambda at: f"09000{at // 12}")
    assert [(levels(s), len(s.frames)) for s in stacks(files)] == [([100 + n], 8) for n in range(3)]


def test_phases_take_their_times_from_trigger_time(tmp_path):
    files = edit(phases(tmp_path, 2), AcquisitionTime="0905", TriggerTime=lambda at: at // 8 * 9e4)
    first, second = (stack.acquisition.acquired for stack in stacks(files))
    assert second - first == timedelta(seconds=90)


@pytest.mark.parametrize("shift_mm", [0.05, 1.0])
def test_a_phase_shifted_by_a_breath_is_not_interleaved(tmp_path, shift_mm):
    later = image(level=200, grid=grid_at(np.arange(8) * 3 + shift_mm), after_s=60)
    found = stacks(write(tmp_path, image(grid=EIGHT), later, attributes=UNTOLD))
    assert [(levels(stack), stack.phase) for stack in found] == [([100], 0), ([200], 1)]


@pytest.mark.parametrize("numbering", ["restarted", "by position"])
@pytest.mark.parametrize(
    ("told_by", "shift_mm", "count"),
    [
        ("AcquisitionNumber", 7, 4),
        ("AcquisitionNumber", 1.5, 8),
        ("AcquisitionNumber", 10.5, 1),
        ("each rotation", 8, 6),
        ("AcquisitionTime", 7.5, 4),
        ("nothing", 7, 4),
        ("nothing", -1, 8),
    ],
)
def test_two_ct_passes_are_not_interleaved(tmp_path, numbering, told_by, shift_mm, count):
    depths = np.r_[np.arange(8) * 3, np.arange(count) * 3 + shift_mm]
    second = image(Kind.CT, level=200, grid=grid_at(depths[8:]))
    files = write(tmp_path, image(Kind.CT, grid=EIGHT), second, attributes=UNTOLD)
    ranks = depths.argsort().argsort().tolist()
    stamps = {
        "AcquisitionNumber": {"AcquisitionNumber": lambda at: 1 + at // 8},
        "each rotation": {"AcquisitionNumber": lambda at: 1 + at // 2},
        "AcquisitionTime": {"AcquisitionTime": lambda at: f"090{at // 8}"},
        "nothing": {"SeriesTime": None},
    }
    number = (lambda at: at % 8 + 1) if numbering == "restarted" else (lambda at: ranks[at] + 1)
    found = stacks(edit(files, InstanceNumber=number, **stamps[told_by]))
    assert sorted((levels(s), len(s.frames), s.gaps) for s in found) == [
        ([100], 8, ()),
        ([200], count, ()),
    ]


@given(seconds=st.permutations(range(10)))
def test_a_jittering_clock_does_not_split_overlapping_slices(tmp_path_factory, seconds):
    files = write(tmp_path_factory.mktemp("clock"), image(Kind.CT, grid=grid_at(np.arange(10))))
    edit(files, AcquisitionTime=lambda at: f"09000{seconds[at]}", SliceThickness=3)
    assert [len(stack.frames) for stack in stacks(files)] == [10]


def test_slices_piled_in_one_place_are_not_phases_unless_numbered_so(tmp_path):
    files = edit(write(tmp_path, image(grid=EIGHT)), ImagePositionPatient=[0, 0, 0])
    study = read_study(files)
    assert not study.stacks and "slice spacing is zero" in reasons(study)
    assert len(stacks(edit(files, AcquisitionNumber=lambda at: at + 1))) == 8


def test_echoes_are_not_phases(tmp_path):
    files = edit(phases(tmp_path, 2, RepetitionTime=3000), EchoTime=lambda at: 20 + at // 8 * 10)
    assert [(s.acquisition.echo_time_ms, s.phases) for s in stacks(files)] == [(20, 1), (30, 1)]


def test_values_that_wander_between_slices_do_not_split(tmp_path):
    files = edit(
        write(tmp_path, image(grid=EIGHT)),
        EchoTime=lambda at: 11 + at % 2 / 10,
        AcquisitionNumber=lambda at: at % 2,
        InstanceNumber=lambda at: at % 2 * 4 + at // 2 + 1,
        ImageOrientationPatient=lambda at: [1, at * 1e-6, 0, 0, 1, 0],
    )
    assert [(len(stack.frames), stack.gaps) for stack in stacks(files)] == [(8, ())]


@pytest.mark.parametrize(
    "second",
    [
        grid_at(np.arange(8) * 3, shift_mm=200),
        grid_at(np.arange(8) * 3 + 18),
        grid_at(np.arange(8) * 3 + 16.5),
        grid_at(np.arange(8) * 3 + 24, shift_mm=15),
        grid_at(np.arange(8) * 3 + 300),
    ],
    ids=["beside", "overlapping", "overlapping between slices", "shifted", "distant"],
)
def test_stations(tmp_path, second):
    files = write(tmp_path, image(grid=EIGHT), image(level=200, grid=second), attributes=UNTOLD)
    found = [(levels(s), len(s.frames), s.phases, s.gaps) for s in stacks(files)]
    assert found == [([100], 8, 1, ()), ([200], 8, 1, ())]


@pytest.mark.parametrize("enhanced", [False, True])
def test_stations_b_values_and_adc_in_one_series(tmp_path, enhanced):
    grids = EIGHT, grid_at(np.arange(8) * 3 + 18)
    images = [image(Kind.DWI, b_value=b, grid=grid) for grid in grids for b in (0, 900)]
    images.append(image(Kind.ADC, level=1e-3, grid=EIGHT))
    found = stacks(write(tmp_path, *images, vendor=Vendor.PHILIPS, enhanced=enhanced))
    assert sorted((s.label, s.grid.origins_mm[0, 2], len(s.frames)) for s in found) == [
        ("adc", 0, 8),
        *((f"dwi b={b}", depth, 8) for b in (0, 900) for depth in (0, 18)),
    ]


def test_directions_of_one_b_value_give_their_trace(tmp_path):
    measured = (995, 100), (1000, 200), (1005, 400)
    images = [image(Kind.DWI, b_value=b, level=level, grid=EIGHT) for b, level in measured]
    files = write(tmp_path, *images)
    (stack,) = stacks(files)
    assert (stack.b_value, levels(stack), len(stack.instances)) == (1000, [200], 24)
    (stack,) = stacks(without(files, 11))
    assert (levels(stack), stack.gaps) == ([200], (2,))


def test_an_image_sent_again_under_a_new_uid(tmp_path):
    files = write(tmp_path, image(grid=EIGHT))
    again = dcmread(files[3])
    again.SOPInstanceUID = "1.2.3"
    again.save_as(tmp_path / "again.dcm")
    study = read_study([tmp_path])
    assert [(len(stack.frames), stack.phases) for stack in study.stacks] == [(8, 1)]
    assert "repeats another" in reasons(study)


def test_a_reference_view_inside_a_series_is_left_out(tmp_path):
    files = write(tmp_path, image(grid=EIGHT))
    edit(files[:1], ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    study = read_study(files)
    assert [len(stack.frames) for stack in study.stacks] == [7]
    assert "reference view" in reasons(study)


@pytest.mark.parametrize(
    "attributes",
    [{"ImageType": r"ORIGINAL\PRIMARY\LOCALIZER"}, {"SeriesDescription": "3-Plane Loc"}],
)
def test_localisers_are_left_out(tmp_path, attributes):
    study = read_study(write(tmp_path, attributes=attributes))
    assert (study.stacks, reasons(study)) == ((), "A localiser")


@given(
    missing=st.sets(st.integers(1, 14), max_size=4),
    numbers=st.sampled_from(["kept", "renumbered", "absent"]),
)
def test_every_missing_slice_is_a_gap(tmp_path_factory, missing, numbers):
    kept = [at for at in range(16) if at not in missing]
    files = write(tmp_path_factory.mktemp("gap"), image(Kind.CT, grid=grid_at(np.array(kept) * 3)))
    number = {"kept": kept.__getitem__, "renumbered": lambda at: at, "absent": None}[numbers]
    (stack,) = stacks(edit(files, InstanceNumber=number))
    assert stack.gaps == tuple(np.flatnonzero(np.diff(kept) > 1))


@pytest.mark.parametrize(
    "steps_mm", [[2.5] * 9 + [5] * 4, [5] * 3 + [1] * 9 + [5] * 3, [2, 3, 5, 2, 4, 3]]
)
def test_uneven_spacing_under_a_tilted_gantry_is_one_whole_stack(tmp_path, steps_mm):
    depths = np.cumsum([0, *steps_mm])
    tilt = np.radians(12)
    down = 1.5 * np.array([0, np.cos(tilt), np.sin(tilt)])
    grid = Grid(grid_at(depths).origins_mm, down, np.array([1.0, 0, 0]), 6, 8)
    (stack,) = stacks(write(tmp_path, image(Kind.CT, grid=grid)))
    assert (stack.gaps, round(stack.grid.tilt_deg)) == ((), 12)
    depth_mm = (depths[-1] + (steps_mm[0] + steps_mm[-1]) / 2) * np.cos(tilt)
    whole = Mask(np.ones(grid.shape, bool), stack.grid)
    assert whole.volume_ml == pytest.approx(9 * 8 * depth_mm / 1000)


def test_a_region_beside_a_gap_or_at_the_end(tmp_path):
    (stack,) = stacks(without(write(tmp_path, image(grid=EIGHT)), 4))
    voxel = np.ones((1, 1, 1), bool)
    masks = [Mask(voxel, stack.grid, (at, 2, 2)) for at in range(7)]
    assert [at for at, mask in enumerate(masks) if meets_gap(mask, stack)] == [3, 4]
    assert [at for at, mask in enumerate(masks) if touches_end(mask)] == [0, 6]
    assert not touches_side(masks[0])
    assert touches_side(Mask(voxel, stack.grid, (2, 2, 7)))
    with pytest.raises(InputError, match="missing slices in series 1"):
        require_no_gap(Mask(voxel, EIGHT, (4, 2, 2)), stack)
