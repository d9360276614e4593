"""The wall clock jumps while running time goes on as usual."""

import pytest

from node.ledger.clock import ClockWatch
from node.ledger.database import Ledger
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.retention import apply_retention
from pipelines.contract import Need
from tests.ledger.test_retention import DAY_S, stored_study
from tests.ledger.world import World

YEARS_S = 3 * 365 * DAY_S


class Jumpy(World):
    def __init__(self, folder):
        super().__init__(folder)
        self.now, self.error_s = 2e9, 0
        self.restart()

    def restart(self):
        self.ledger = Ledger(self.settings, clock=lambda: self.now)
        self.ledger.stopwatch = lambda: self.now - self.error_s
        self.ledger.lap_s()
        self.watch = ClockWatch(self.ledger)

    def jump(self, by_s):
        self.now, self.error_s = self.now + by_s, self.error_s + by_s
        self.watch.look()

    def run_for(self, length_s):
        self.now += length_s
        self.watch.look()
        apply_retention(self.ledger)

    def finished_study(self):
        study, path = stored_study(self)
        self.run(study)
        self.deliver()
        return path


@pytest.fixture
def world(tmp_path):
    return Jumpy(tmp_path)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_leap_ahead_removes_nothing_and_is_logged(world, caplog, restarts):
    path = world.finished_study()
    world.jump(YEARS_S)
    if restarts:
        world.restart()
    world.run_for(5)
    assert world.watch.has_just_leapt != restarts
    world.run_for(DAY_S)
    world.jump(-YEARS_S)
    world.run_for(5)
    assert path.exists()
    assert len(world.rows(JobRow)) == len(world.rows(EventRow, action="clock doubted")) == 1
    assert "26,280 h ahead" in caplog.text


def test_a_clock_that_stays_is_believed_and_what_goes_is_logged(world, caplog):
    caplog.set_level("INFO")
    path = world.finished_study()
    world.jump(YEARS_S)
    for pause_s in (5, 2.9 * DAY_S):
        world.run_for(pause_s)
    assert path.exists()
    for pause_s in (0.2 * DAY_S, 600):
        world.run_for(pause_s)
    assert world.rows(StudyRow) == []
    assert "removed the images of study 1, 5 bytes" in caplog.text
    assert "removed the records of study 1" in caplog.text


def test_what_came_while_the_clock_was_behind_is_not_old(world):
    world.run_for(5)
    world.jump(-YEARS_S)
    path = world.finished_study()
    world.run_for(5)
    world.jump(YEARS_S)
    world.run_for(600)
    assert path.exists()


@pytest.mark.parametrize("while_stopped", [False, True])
def test_a_step_back_stalls_nothing(world, while_stopped):
    settling = world.study(route_at=world.now + 10)
    world.route(world.study(), need=Need.SERIES, deadline_at=world.now + 1800)
    world.route(world.study())
    world.run(world.study())
    if while_stopped:
        world.now -= YEARS_S
        world.restart()
        world.watch.look()
    else:
        world.jump(-YEARS_S)
    (study,), (waiting, queued, _) = world.rows(StudyRow, id=settling), world.rows(JobRow)
    assert (study.route_at, study.last_received_at) == (world.now + 10, world.now)
    assert (waiting.due_at, waiting.deadline_at) == (world.now, world.now + 1800)
    assert {row.due_at for row in (queued, *world.rows(DeliveryRow))} == {world.now}
