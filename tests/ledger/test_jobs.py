import pytest

from node.ledger import commands
from node.ledger.jobs import leases
from node.ledger.schema.deliveries import NotificationRow
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.operations import Pausable
from pipelines.contract import Need
from pipelines.errors import InputError
from tests.ledger.world import World


def test_a_repeated_message_finds_nothing_to_claim(world):
    job = world.route(world.study())
    assert world.claim(job).attempts == 1
    assert world.claim(job) is None


def test_a_worker_that_lost_its_lease_commits_nothing(world):
    job = world.route(world.study())
    slow = world.claim(job)
    world.now += world.settings.work.lease_s + 1
    leases.reclaim_expired(world.ledger)
    quick = world.claim(job)
    assert not world.finish(slow)
    assert world.finish(quick)
    assert world.deliveries() == [(job.id, "sr", "pending")]


def test_a_renewed_lease_is_kept(world):
    claimed = world.claim(world.route(world.study()))
    for _ in range(3):
        world.now += world.settings.work.lease_s - 1
        leases.renew(world.ledger, claimed)
        leases.reclaim_expired(world.ledger)
    assert world.finish(claimed)


def test_input_that_arrives_during_a_run_holds_its_result_back(world):
    study = world.study()
    claimed = world.claim(world.route(study))
    world.late_input(study)
    assert not world.finish(claimed)
    assert world.current(study).state == "waiting"
    assert world.deliveries() == []


def test_a_job_that_kills_its_workers_ends_as_failed_with_the_first_cause(tmp_path):
    world = World(tmp_path, webhook={"url": "http://127.0.0.1:1/"})
    study = world.study()
    world.route(study)
    spent = []
    while claimed := world.claim(world.current(study)):
        spent.append(leases.is_spent(world.settings, claimed))
        leases.fail(world.ledger, claimed, "reporting" if spent[-1] else "the cause")
    assert spent == [False, False, False, True, True]
    assert (world.current(study).state, world.current(study).reason) == ("failed", "the cause")
    assert [row.payload["event"] for row in world.rows(NotificationRow)] == ["job_failed"]


def test_a_clean_stop_costs_no_attempt(world):
    study = world.study()
    world.claim(world.route(study))
    leases.reclaim_from(world.ledger, "host:1", stopped_by_us=True)
    assert (world.current(study).state, world.current(study).attempts) == ("queued", 0)


def test_late_input_that_changes_nothing_gives_no_second_result(world):
    study = world.study()
    first = world.run(study)
    world.late_input(study)
    assert world.route(study, "", need=Need.IMAGES).state == "waiting"
    assert world.route(study).id == first.id
    assert len(world.rows(JobRow)) == 1


def test_a_replacement_rejects_what_was_sent_and_cancels_what_was_not(world):
    study = world.study()
    sent = world.run(study, "a")
    world.deliver()
    unsent = world.run(study, "b")
    last = world.run(study, "c")
    assert world.deliveries() == [
        (sent.id, "sr", "delivered"),
        (unsent.id, "sr", "cancelled"),
        (unsent.id, "rejection-note", "pending"),
        (last.id, "sr", "pending"),
    ]


def test_going_back_to_an_earlier_input_gives_a_new_result(world):
    study = world.study()
    first = world.run(study, "a")
    world.run(study, "b")
    assert world.run(study, "a").id != first.id


def test_an_unasked_refusal_needs_a_worker_only_to_replace_a_result(world):
    study = world.study()
    assert world.route(study, "no", asked=False, declined=True).state == "declined"
    world.run(study, "a")
    assert world.route(study, "no", asked=False, declined=True).state == "queued"


def test_held_results_leave_only_on_approval(tmp_path):
    world = World(tmp_path, review={"alt": "hold"})
    study = world.study()
    outdated, job = world.run(study, "a"), world.run(study, "b")
    assert world.deliveries() == []
    with pytest.raises(InputError, match="given way"):
        world.command(commands.approve, world.settings, "admin", outdated.id)
    world.command(commands.approve, world.settings, "admin", job.id)
    assert world.deliveries() == [(job.id, "sr", "pending")]


def test_silent_results_never_leave(tmp_path):
    world = World(tmp_path, review={"alt": "silent"})
    job = world.run(world.study())
    with pytest.raises(InputError, match="awaits approval"):
        world.command(commands.approve, world.settings, "admin", job.id)
    assert (job.release, world.deliveries()) == ("silent", [])


def test_a_cancelled_job_stays_cancelled_until_it_is_retried(world):
    study = world.study()
    claimed = world.claim(world.route(study))
    world.command(commands.cancel, "admin", claimed.id)
    assert not world.finish(claimed)
    assert world.route(study).reason == "Cancelled by admin."
    world.command(commands.retry, "admin", claimed.id)
    assert world.route(study).state == "queued"


def test_a_paused_pipeline_starts_nothing(world):
    job = world.route(world.study())
    world.command(commands.set_paused, "admin", Pausable.PIPELINE, "alt", paused=True)
    assert world.claim(job) is None
    world.command(commands.set_paused, "admin", Pausable.PIPELINE, "alt", paused=False)
    assert world.claim(job).attempts == 1
