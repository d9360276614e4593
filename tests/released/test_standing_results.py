"""A result of the first ledger format stands as a new one does."""

import sqlite3

import pytest
from sqlalchemy import delete

from node.ledger.results import standing
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import GroundsRow, JobRow
from node.ledger.schema.studies import InstanceRow
from node.route.priors import search_for_prior
from node.route.router import route_study
from pipelines.registry import load_pipeline
from tests.released.test_released_data import folder  # noqa: F401 - a fixture
from tests.support.parts import new_ledger, rows


def routed(ledger, job):
    with ledger.write() as tx:
        study = tx.lock_study(job.study_id)
        study.revision, study.route_at = study.revision + 1, tx.now
    route_study(ledger, job.study_id)
    for waiting in rows(ledger, JobRow, need="prior"):
        search_for_prior(ledger, waiting)
        route_study(ledger, job.study_id)
    return [(one.id, one.state) for one in rows(ledger, JobRow, is_current=True)]


@pytest.mark.parametrize("lost", ["nothing", "an image", "its record"])
def test_a_newer_pipeline_runs_and_sends_nothing(folder, monkeypatch, lost):  # noqa: F811
    ledger = new_ledger(folder)
    monkeypatch.setattr(type(load_pipeline("alt")), "version", "99")
    (job,), deliveries = rows(ledger, JobRow), len(rows(ledger, DeliveryRow))
    with ledger.write() as tx:
        if lost == "an image":
            tx.execute(delete(InstanceRow).filter_by(sop_uid=rows(ledger, InstanceRow)[0].sop_uid))
        elif lost == "its record":  # as when the images had expired before the upgrade
            tx.get_one(GroundsRow, (job.id, tx.lock_study(job.study_id).uid)).digests = {}
    assert routed(ledger, job) == [(job.id, "done")]
    assert len(rows(ledger, DeliveryRow)) == deliveries


def test_it_goes_when_an_image_of_it_is_rejected(folder):  # noqa: F811
    ledger = new_ledger(folder)
    image = rows(ledger, InstanceRow)[0]
    with ledger.write() as tx:
        standing.inputs_rejected(tx, tx.lock_study(image.study_id), [image.sop_uid])
    assert [job.flaw for job in rows(ledger, JobRow)] == ["rejected"]


@pytest.mark.parametrize("folder", ["0.1.0"], indirect=True)
def test_what_each_destination_received_is_carried_over(folder):  # noqa: F811
    ledger = sqlite3.connect(folder / "data" / "ledger.sqlite")
    change = "UPDATE deliveries SET attempts = 1, state = ?, status = ?, reason = ? WHERE id = ?"
    ledger.execute(change, ("delivered", 0, "", 1))
    ledger.execute(change, ("cancelled", 0xA700, "Given up by admin.", 2))
    ledger.execute(change, ("pending", None, "", 3))
    ledger.commit()
    ledger.close()
    found = [(row.receipt, row.given_up) for row in rows(new_ledger(folder), DeliveryRow)]
    assert found == [("stored", False), ("none", True), ("unknown", False)]
