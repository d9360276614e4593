"""On a real thigh's T1 and fat-suppressed T2, which were acquired in line."""

from dataclasses import replace

import numpy as np
import pytest

from pipelines.habitat.method.motion import Motion
from pipelines.imaging.grid import Volume
from pipelines.imaging.reading import read_studies


@pytest.fixture(scope="module")
def thigh(data):
    t1, t2 = (stack.load() for stack in read_studies([data / "sarcoma-thigh"])[0].stacks)
    box = (slice(2, 40), slice(40, 471), slice(0, 411))  # the tumour and 45 mm around it
    return t2.cropped(box), t1.cropped(box)


def motion_after(thigh, shift_mm):
    fixed, moving = thigh
    shifted = replace(moving.grid, origins_mm=moving.grid.origins_mm + shift_mm)
    return Motion.between("T1", fixed, Volume(moving.values, shifted), 2.5)


def test_aligned_series_are_left_alone(thigh):
    motion = motion_after(thigh, (0, 0, 0))
    assert motion.corrected(thigh[1]) is thigh[1]
    assert not motion.unconfirmed


@pytest.mark.parametrize("shift_mm", [(0, 3, 0), (10, 10, 0), (0, 20, 5)])
def test_motion_is_undone(thigh, shift_mm):
    motion = motion_after(thigh, shift_mm)
    centre_mm = thigh[0].grid.to_patient(np.divide(thigh[0].grid.shape, 2))
    assert motion.corrects
    moved_mm = (motion.found.transform @ [*centre_mm, 1])[:3] - centre_mm
    assert moved_mm == pytest.approx(shift_mm, abs=1.2)


def test_too_large_a_move_is_a_failure(thigh):
    assert motion_after(thigh, (32, 0, 0)).failed


def test_unrelated_images_are_not_moved_or_trusted(thigh):
    noise = np.random.default_rng(0).random(thigh[1].values.shape, np.float32)
    motion = Motion.between("noise", thigh[0], Volume(noise, thigh[1].grid), 2.5)
    assert motion.unconfirmed
    assert not motion.helps


def test_anatomy_that_matches_nowhere_is_a_failure(thigh):
    assert motion_after(thigh, (55, 60, 0)).failed
