"""Results with chosen volumes, in a real ledger that delivers when told to."""

import threading
import uuid
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from node.analysis.run import blank_entry
from node.deliver.service import sender_for
from node.ledger.jobs import leases
from node.ledger.results.files import store_results
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.studies import StudyRow
from node.messages.extract import content_of
from node.results.kinds import ResultKind
from pipelines import codes
from pipelines.findings import Findings, Measurement
from tests.ledger.world import World, _new_object
from tests.results.scenes import context_of, mr_study, region


@cache
def _study():
    folder = TemporaryDirectory()
    return folder, mr_study(Path(folder.name))


def volume(value, **fields):
    return Measurement("volume_ml", "Volume", value, codes.VOLUME, codes.MILLILITRE, **fields)


def content(findings, *, accession="A7", **patient):
    study = _study()[1]
    patient = replace(study.patient, **{"id": "P1", "name": "Doe^Jane"} | patient)
    study = replace(study, patient=patient, accession_number=accession)
    return content_of(findings, context_of(study, seed=uuid.uuid4().hex))


def measured(**volumes):
    regions = (region(label, measurements=(volume(ml),)) for label, ml in volumes.items())
    return Findings(summary="Measured.", regions=tuple(regions))


class Hospital(World):
    def __init__(self, folder, *destinations, **tables):
        named = [{"name": f"to{n}"} | to for n, to in enumerate(destinations)]
        super().__init__(folder, destinations=named, **tables)
        self.study_id = self.study()

    def analysed(self, findings, **filing):
        """None for findings declines."""
        job = self.claim(self.route(self.study_id, uuid.uuid4().hex))
        (study,) = self.rows(StudyRow, id=self.study_id)
        rows = store_results(self.settings, job.id, study.uid, [_new_object(ResultKind.SR)])
        entry = blank_entry("alt", study.uid) | (
            {"status": "done"} | findings.as_json() if findings else {}
        )
        said = findings and content(findings, **filing)
        assert leases.finish(self.ledger, job, job.key, entry, rows, None, said)
        return job

    def send(self, rounds=1):
        for _ in range(rounds):
            self.now += 61
            for to in self.settings.destinations:
                while sender_for(self.ledger, to, threading.Event()).deliver_due():
                    pass
        return self.rows(DeliveryRow)
