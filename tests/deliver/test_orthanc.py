"""Delivery and storage commitment against Orthanc."""

import threading

import pytest
from pydicom import Dataset, dcmread
from pynetdicom import AE, evt
from pynetdicom.sop_class import StorageCommitmentPushModel, StorageCommitmentPushModelInstance

from node.ledger.schema.deliveries import DeliveryRow
from node.net.commitment import Commitment, Item
from testbed.dcmtk import storescu
from testbed.orthanc import Orthanc
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.deliver.results import destination, finish_job, settled, states
from tests.support.objects import series, written
from tests.support.parts import delivering, new_ledger, receiving, rows


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as orthanc:
        yield orthanc


@pytest.mark.parametrize("protocol", ["address", "dicomweb"])
def test_orthanc_gets_the_results(protocol, pacs, tmp_path):
    ledger = new_ledger(tmp_path, destinations=[destination(getattr(pacs, protocol))])
    results = finish_job(ledger)
    with delivering(ledger):
        assert states(settled(ledger)) == ["delivered"] * 3
    for result in results:
        stored = dcmread(ledger.settings.spool_dir / result.path)
        assert pacs.datasets(SOPInstanceUID=result.sop_uid) == [stored]


def test_delivery_waits_for_orthanc_to_commit(pacs, tmp_path):
    to = destination(pacs.address, commitment=True, commitment_timeout_s=0.3)
    ledger = new_ledger(tmp_path, destinations=[to])
    pacs.know("COREAD", ledger.settings.receive.port)
    lost, *_ = finish_job(ledger)
    with delivering(ledger):
        eventually(lambda: all("waiting" in row.reason for row in rows(ledger, DeliveryRow)))
        assert states(rows(ledger, DeliveryRow)) == ["pending"] * 3
        pacs.call("DELETE", f"/instances/{pacs.find(SOPInstanceUID=lost.sop_uid)[0]}")
        with receiving(ledger):
            assert states(settled(ledger)) == ["delivered"] * 3
    assert pacs.find(SOPInstanceUID=lost.sop_uid), "what it had dropped is sent again"


def test_a_peer_without_commitment_is_not_sent_the_object_again(tmp_path):
    with Recorder() as peer:
        ledger = new_ledger(tmp_path, destinations=[destination(peer.address, commitment=True)])
        finish_job(ledger, ["sr"])
        with delivering(ledger):
            eventually(lambda: rows(ledger, DeliveryRow)[0].attempts > 2)
            eventually(lambda: "is not offered" in rows(ledger, DeliveryRow)[0].reason)
    assert len(peer.offered) == 1


def test_a_report_on_the_same_association_counts(tmp_path):
    def commit(event):
        arguments = (event.action_information, 1, StorageCommitmentPushModel)
        report = event.assoc.send_n_event_report
        threading.Timer(0.1, report, (*arguments, StorageCommitmentPushModelInstance)).start()
        return 0, None

    with Recorder(on_commitment=commit) as peer:
        to = destination(peer.address, commitment=True, commitment_timeout_s=2)
        ledger = new_ledger(tmp_path, destinations=[to])
        finish_job(ledger)
        with delivering(ledger):
            assert states(settled(ledger)) == ["delivered"] * 3


def test_we_commit_to_what_orthanc_sent_and_to_nothing_else(pacs, tmp_path):
    sent, unsent, other_class = series(3)
    ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
    with receiving(ledger) as port:
        pacs.know("COREAD", port)
        pacs.forward("COREAD", pacs.store(sent, other_class))
        asked = [[one.SOPClassUID, one.SOPInstanceUID] for one in (sent, unsent)]
        asked.append(["1.2.840.10008.5.1.4.1.1.2", other_class.SOPInstanceUID])
        request = pacs.call(
            "POST", "/modalities/COREAD/storage-commitment", {"DicomInstances": asked}
        )
        eventually(lambda: pacs.call("GET", request["Path"])["Status"] != "Pending")
    report = pacs.call("GET", request["Path"])
    assert [item["SOPInstanceUID"] for item in report["Success"]] == [sent.SOPInstanceUID]
    failures = {item["SOPInstanceUID"]: item["FailureReason"] for item in report["Failures"]}
    assert failures == {unsent.SOPInstanceUID: 0x0112, other_class.SOPInstanceUID: 0x0119}


def test_a_requester_with_no_known_address_is_answered_on_its_association(tmp_path):
    (image,) = series(1)
    item, request, reports = Dataset(), Dataset(), []
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = (
        image.SOPClassUID,
        image.SOPInstanceUID,
    )
    request.TransactionUID, request.ReferencedSOPSequence = "1.2.3", [item]

    def take(event):
        reports.append((event.event_type, event.event_information))
        return 0, None

    scanner = AE("SCANNER")
    scanner.add_requested_context(StorageCommitmentPushModel)
    with receiving(new_ledger(tmp_path)) as port:
        storescu(port, written(tmp_path / "images", [image]))
        handlers = [(evt.EVT_N_EVENT_REPORT, take)]
        association = scanner.associate("127.0.0.1", port, ae_title="COREAD", evt_handlers=handlers)
        known = (StorageCommitmentPushModel, StorageCommitmentPushModelInstance)
        assert association.send_n_action(item, 1, *known)[0].Status == 0x0115
        assert association.send_n_action(request, 1, *known)[0].Status == 0
        eventually(lambda: reports)
        association.abort()
    assert reports == [(1, request)]


def test_a_request_that_crosses_our_report_is_answered_too(tmp_path):
    reports, reporting, asked_again = [], threading.Event(), threading.Event()

    def take(event):
        reporting.set()
        assert asked_again.wait(60)  # so that the second request comes before this reply
        reports.append(event.event_information.TransactionUID)
        return 0, None

    def ask(transaction_uid):
        request = Commitment(transaction_uid, (Item("1.2.840.10008.5.1.4.1.1.4", "1.2.9"),))
        known = (StorageCommitmentPushModel, StorageCommitmentPushModelInstance)
        return association.send_n_action(request.encode(), 1, *known)[0].get("Status")

    scanner = AE("SCANNER")
    scanner.add_requested_context(StorageCommitmentPushModel)
    with receiving(new_ledger(tmp_path)) as port:
        handlers = [(evt.EVT_N_EVENT_REPORT, take)]
        association = scanner.associate("127.0.0.1", port, ae_title="COREAD", evt_handlers=handlers)
        assert ask("1.2.1") == 0 and reporting.wait(60)
        answers = [ask("1.2.2"), ask("1.2.3")]
        asked_again.set()
        assert answers == [0, 0]
        eventually(lambda: len(reports) == 3)
        assert association.is_established
        association.abort()
    assert reports == ["1.2.1", "1.2.2", "1.2.3"]
