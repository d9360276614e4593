"""A pushed study reaches the RIS and the FHIR server, and `analyze` writes the same to files."""

import json

import hl7

from node.admin.detail import open_withdrawals
from node.admin.withdraw import withdraw
from node.analysis.offline import analyse_studies
from node.ledger.schema.jobs import JobRow
from pipelines.imaging.reading import read_study
from testbed.dcmtk import storescu
from testbed.receivers import FhirServer, Ris
from testbed.service import eventually
from tests.support.parts import delivering, receiving, rows
from tests.support.toy import Case
from tests.traffic.stepping import SteppedService


def test_a_study_goes_from_the_scanner_to_the_report(patched, tmp_path):
    case = Case(tmp_path / "case")
    with Ris() as ris, FhirServer() as fhir:
        destinations = [{"name": to, "address": to} for to in (ris.address, fhir.address)]
        service = SteppedService(tmp_path / "data", patched, destinations=destinations)
        with receiving(service.ledger) as port:
            storescu(port, *case.files, case.outline(), called="COREAD_SUM")
        service.run_for(11, 61)
        assert (ris.statuses(), fhir.statuses()) == (["P"], ["preliminary"])
        (job,) = rows(service.ledger, JobRow, pipeline="sum", state="done")
        withdraw(service.ledger, "admin", job.id, "A test.", unsafe=False)
        with delivering(service.ledger):
            eventually(lambda: len(ris.messages) == len(fhir.bundles) == 2, timeout=60)
        assert (ris.statuses(), fhir.statuses()) == (["P", "X"], ["entered-in-error"])
        with service.ledger.read() as tx:
            assert ris.address in [task.destination for task, *_ in open_withdrawals(tx)]

    study, out = read_study([case.folder]), tmp_path / "out"
    (entry,) = analyse_studies(service.settings, [study], out, pipeline="sum", messages=True)
    message, transaction = ((out / name).read_bytes() for name in entry["files"][-2:])
    for name in ("PID", "OBX"):
        assert str(hl7.parse(message).segments(name)) == str(ris.messages[0].segments(name))
    written, sent = (json.loads(one)["entry"][-1] for one in (transaction, fhir.bundles[0]))
    assert written["resource"]["conclusion"] == sent["resource"]["conclusion"]
