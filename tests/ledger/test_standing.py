"""When a result gives way. Objects are letters; a capital is the same object with other content."""

import pytest

from node.ledger import commands
from node.ledger.results import standing
from node.ledger.results.recalls import withdraw_flawed
from node.ledger.results.standing import Basis, ResultInput
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import StudyRow
from pipelines.errors import InputError
from tests.ledger.world import World

LATER = 2_000_000


def source(uid, read, unread=""):
    digests = {letter.lower(): letter for letter in read}
    return ResultInput(
        uid=uid, read=digests, at_hand=digests | {one.lower(): one for one in unread}
    )


def answer(world, study_id, read="abm", prior=None):
    (study,) = world.rows(StudyRow, id=study_id)
    basis = Basis(own=source(study.uid, read), prior=prior)
    assert world.finish(world.claim(world.route(study_id, read)), basis=basis)
    world.deliver()
    return study, world.current(study_id)


@pytest.mark.parametrize(
    ("read", "unread", "more", "gives_way"),
    [
        pytest.param("abm", "x", {}, False, id="an unrelated object"),
        pytest.param("abmn", "", {}, True, id="another mark"),
        pytest.param("abn", "m", {}, True, id="a newer outline"),
        pytest.param("aBm", "", {}, True, id="a corrected image"),
        pytest.param("am", "", {}, False, id="an image is lost"),
        pytest.param("an", "", {}, False, id="a newer outline, and an image is lost"),
        pytest.param("", "x", {"annotated_at": LATER}, False, id="a report after expiry"),
        pytest.param("", "abmx", {}, False, id="a series that makes it ambiguous"),
        pytest.param("", "abmx", {"conflict": True, "annotated_at": LATER}, False, id="a stray"),
        pytest.param("", "abmn", {"annotated_at": LATER}, True, id="the lesion is taken back"),
        pytest.param("", "abM", {}, True, id="the outline is emptied"),
    ],
)
def test_a_result_gives_way_only_to_a_better_informed_answer(world, read, unread, more, gives_way):
    study, job = answer(world, world.study())
    basis = Basis(own=source(study.uid, read, unread), refuses=not read, **more)
    placed = world.route(study.id, "new", basis=basis, declined=not read)
    assert (placed.id != job.id) == gives_way


@pytest.mark.parametrize(("at_hand", "gives_way"), [("ab", False), ("x", False), ("abx", True)])
def test_a_refusal_is_reworded_only_for_a_study_that_has_grown(world, at_hand, gives_way):
    (study,) = world.rows(StudyRow, id=world.study())
    old, new = (Basis(own=source(study.uid, "", held), refuses=True) for held in ("ab", at_hand))
    job = world.route(study.id, "old", basis=old, declined=True)
    assert world.finish(world.claim(job), basis=old, status="declined")
    assert (world.route(study.id, "new", basis=new, declined=True).id != job.id) == gives_way


def test_lost_inputs_are_sought_before_a_new_mark_is_given_up(world):
    study, job = answer(world, world.study())
    plan = {"basis": Basis(own=source(study.uid, "abn")), "fetch_until": world.now + 600}
    assert world.route(study.id, "new", **plan).need == "images"
    world.now += 600
    assert world.route(study.id, "new", **plan).id == job.id


@pytest.mark.parametrize("refuses", [False, True])
def test_a_worker_that_finds_the_prior_gone_commits_nothing(world, refuses):
    study, job = answer(world, world.study(), prior=source("1.2", "p"))
    claimed = world.claim(world.route(study.id, "new"))
    own = source(study.uid, "abmn")
    basis = Basis(own=own, no_prior=True, refuses=refuses, annotated_at=LATER)
    assert not world.finish(claimed, basis=basis)
    assert world.current(study.id).id == job.id and len(world.deliveries()) == 1


def reject(world, study_id, letters, **options):
    with world.ledger.write() as tx:
        standing.inputs_rejected(tx, tx.lock_study(study_id), letters, **options)
    withdraw_flawed(world.ledger)


def test_a_rejected_input_takes_its_result_unless_a_new_one_is_under_way(world):
    study, job = answer(world, world.study())
    reject(world, study.id, "x")
    assert world.current(study.id).flaw is None
    reject(world, study.id, "m")
    queued = world.route(study.id, "new", basis=Basis(own=source(study.uid, "ab")))
    withdraw_flawed(world.ledger)
    assert queued.state == "queued" and world.rows(WithdrawalRow) == []
    world.command(commands.cancel, "admin", queued.id)
    withdraw_flawed(world.ledger)
    assert [task.job_id for task in world.rows(WithdrawalRow)] == [job.id]


def test_an_unsafe_prior_takes_the_comparison_at_once(world):
    (prior,) = world.rows(StudyRow, id=world.study())
    study, job = answer(world, world.study(), prior=source(prior.uid, "p"))
    reject(world, prior.id, "p", unsafe=True)
    assert world.rows(JobRow, id=job.id)[0].release == "withdrawn"
    assert world.rows(StudyRow, id=study.id)[0].route_at is not None


def test_an_outline_rejected_in_a_study_of_its_own_takes_the_result(world):
    study, _ = answer(world, world.study(patient_id="ONE"))
    reject(world, world.study(patient_id="ONE"), "m")
    assert world.current(study.id).flaw == "rejected"


def test_every_result_of_a_wrong_patient_gets_a_task_and_none_a_second_note(world):
    study, replaced = answer(world, world.study(patient_id="RIGHT"))
    _, last = answer(world, study.id, "abmn")
    with world.ledger.write() as tx:
        standing.patient_corrected(tx, tx.lock_study(study.id))
    withdraw_flawed(world.ledger)
    assert sorted(task.job_id for task in world.rows(WithdrawalRow)) == [replaced.id, last.id]
    sent = [(job, kind) for job, kind, state in world.deliveries() if state == "pending"]
    assert sent == [(last.id, "key-image"), (last.id, "rejection-note")]


def test_a_held_result_that_rests_on_a_rejected_image_cannot_be_approved(tmp_path):
    world = World(tmp_path, review={"alt": "hold"})
    study, job = answer(world, world.study())
    reject(world, study.id, "a")
    with pytest.raises(InputError, match="rejected or corrected"):
        world.command(commands.approve, world.settings, "admin", job.id)
