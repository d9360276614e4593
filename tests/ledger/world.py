"""A real ledger on an injected clock, with the router's and workers' moves made by hand."""

import uuid
from copy import deepcopy
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom.uid import generate_uid
from sqlalchemy import select

from node.config import Settings
from node.ledger.database import open_ledger
from node.ledger.jobs import leases
from node.ledger.jobs.upsert import Plan, place_job
from node.ledger.results.files import store_results
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState, Receipt
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from node.results.context import ResultContext, ResultObject
from node.results.encode import encode_refusal
from node.results.kinds import ResultKind
from tests.support.toy import Case


@cache
def _objects():
    with TemporaryDirectory() as folder:
        context = ResultContext(Case(Path(folder)).study, "alt", "ALT", "1", "", datetime.now())
        return {one.kind: one.dataset for one in encode_refusal("None.", "", context)}


def _new_object(kind):
    dataset = deepcopy(_objects()[kind])
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    return ResultObject(kind, dataset)


class World:
    def __init__(self, folder, **tables):
        self.now = 1_000_000.0
        destinations = [{"name": "pacs", "address": "PACS@127.0.0.1:1"}]
        self.settings = Settings(data_dir=folder, **{"destinations": destinations} | tables)
        self.ledger = open_ledger(self.settings, clock=lambda: self.now)

    def study(self, **columns):
        with self.ledger.write() as tx:
            times = {"first_received_at": self.now, "last_received_at": self.now}
            row = StudyRow(uid=uuid.uuid4().hex, instance_count=1, **times | columns)
            tx.add(row)
        return row.id

    def late_input(self, study_id):
        with self.ledger.write() as tx:
            tx.lock_study(study_id).revision += 1

    def route(self, study_id, key="a", *, asked=True, **plan):
        with self.ledger.write() as tx:
            study = tx.lock_study(study_id)
            study.route_at = None
            place_job(tx, study, Plan(pipeline="alt", because="", asked=asked, key=key, **plan))
        return self.current(study_id)

    def current(self, study_id):
        return next(iter(self.rows(JobRow, study_id=study_id, is_current=True)), None)

    def claim(self, job):
        return leases.claim(self.ledger, job.id, "host:1")

    def finish(self, claimed, kinds=(ResultKind.SR,), basis=None, status="done"):
        (study,) = self.rows(StudyRow, id=claimed.study_id)
        made = map(_new_object, kinds)
        results = store_results(self.settings, claimed.id, study.uid, made)
        entry = {"status": status, "reason": None, "conclusion": None}
        entry |= {"summary": "", "model": None, "notes": [], "regions": []}
        return leases.finish(self.ledger, claimed, claimed.key, entry, results, basis)

    def run(self, study_id, key="a", kinds=(ResultKind.SR,)):
        assert self.finish(self.claim(self.route(study_id, key)), kinds)
        return self.current(study_id)

    def deliver(self):
        with self.ledger.write() as tx:
            for row in tx.scalars(select(DeliveryRow).filter_by(state=DeliveryState.PENDING)):
                row.state, row.attempts, row.receipt = DeliveryState.DELIVERED, 1, Receipt.STORED

    def deliveries(self):
        with self.ledger.read() as tx:
            columns = select(ResultRow.job_id, ResultRow.kind, DeliveryRow.state).join(DeliveryRow)
            return [tuple(row) for row in tx.execute(columns.order_by(DeliveryRow.id))]

    def command(self, command, *arguments, **options):
        with self.ledger.write() as tx:
            command(tx, *arguments, **options)

    def rows(self, table, **where):
        with self.ledger.read() as tx:
            return tx.scalars(select(table).filter_by(**where)).all()
