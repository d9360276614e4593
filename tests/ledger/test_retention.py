import pytest

from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import InstanceRow, PriorRow, StudyRow
from node.ledger.studies.retention import apply_retention
from node.spool.files import Spool, write_durably
from pipelines.contract import Need
from tests.ledger.world import World

DAY_S = 86_400


def stored_study(world):
    study_id = world.study(size_bytes=5)
    spool = Spool(world.settings.spool_dir)
    path = spool.study_dir(world.rows(StudyRow, id=study_id)[0].uid) / "image.dcm"
    write_durably(path, b"image")
    columns = {"sop_uid": "1", "series_uid": "1", "digest": "", "size_bytes": 5, "received_at": 0}
    with world.ledger.write() as tx:
        tx.add(InstanceRow(study_id=study_id, path=spool.relative(path), **columns))
    return study_id, path


def after(world, days):
    world.now += days * DAY_S
    apply_retention(world.ledger)


def test_unwanted_studies_go_within_days_and_finished_ones_later(world):
    (_, unwanted), (study, finished) = stored_study(world), stored_study(world)
    world.run(study)
    world.deliver()
    after(world, 2)
    assert unwanted.exists()
    after(world, 2)
    assert (unwanted.exists(), finished.exists()) == (False, True)
    after(world, 27)
    assert not finished.exists()
    after(world, 1)
    assert [row.id for row in world.rows(StudyRow)] == [study]
    after(world, 700)
    assert world.rows(StudyRow) == world.rows(JobRow) == []
    assert not finished.parent.exists()


@pytest.mark.parametrize("state", ["undelivered", "held", "queued", "waiting", "unrouted"])
def test_unfinished_work_is_never_removed(tmp_path, state):
    world = World(tmp_path, review={"alt": "hold"} if state == "held" else {})
    study, path = stored_study(world)
    if state in ("undelivered", "held"):
        world.run(study)
    elif state == "unrouted":
        world.command(lambda tx: tx.lock_study(study).route_soon(tx.now))
    else:
        world.route(study, need=Need.MARK if state == "waiting" else None)
    after(world, 5000)
    assert path.exists()
    assert world.rows(InstanceRow)


def test_a_prior_stays_as_long_as_its_follow_up(world):
    (prior, path), (follow_up, _) = stored_study(world), stored_study(world)
    world.run(follow_up)
    world.deliver()
    world.command(lambda tx: tx.add(PriorRow(study_id=follow_up, pipeline="alt", prior_id=prior)))
    after(world, 20)
    assert path.exists()
    after(world, 20)
    after(world, 0)
    assert not path.exists()
