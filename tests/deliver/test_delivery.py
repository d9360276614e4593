import json
import logging
from collections import Counter

import pytest
from pydicom import dcmread
from pydicom.uid import (
    Comprehensive3DSRStorage,
    ComprehensiveSRStorage,
    EnhancedSRStorage,
    ImplicitVRLittleEndian,
    SegmentationStorage,
)

from node.config import Settings
from node.config.deliver import Retrying
from node.ledger.commands import set_paused
from node.ledger.database import Ledger
from node.ledger.deliveries import outbox
from node.ledger.notifying import notify
from node.ledger.results.recalls import stop_sending
from node.ledger.schema.deliveries import DeliveryRow, NotificationRow
from node.ledger.schema.jobs import JobRow, Release, ResultRow
from node.ledger.schema.operations import EventRow, Pausable
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.deliver.results import CLASSES, destination, finish_job, settled, states
from tests.support.http import Endpoint
from tests.support.parts import delivering, new_ledger, rows


def test_results_go_in_order_on_one_association_with_their_stored_bytes(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with Recorder() as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        results = finish_job(ledger)
        with delivering(ledger):
            deliveries = settled(ledger)
    assert [(row.state, row.status, row.attempts) for row in deliveries] == [
        ("delivered", 0, 1)
    ] * 3
    assert pacs.associations == 1
    for result, received in zip(results, pacs.received, strict=True):
        assert (ledger.settings.spool_dir / result.path).read_bytes().endswith(received.content)
        assert (received.sop_uid, received.calling_ae) == (result.sop_uid, "COREAD")
    assert len(rows(ledger, EventRow, action="delivered", job_id=1)) == 3
    assert "delivered" in caplog.text
    assert "MRN-73519" not in caplog.text and "Marigold" not in caplog.text


@pytest.mark.parametrize(
    ("status", "state"),
    [(0xB000, "delivered"), (0xB007, "delivered"), (0x0111, "delivered"), (0xA900, "failed")],
)
def test_each_object_has_its_own_status(status, state, tmp_path):
    def answer(event):
        return status if event.request.AffectedSOPClassUID == SegmentationStorage else 0

    with Recorder(status=answer) as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        finish_job(ledger)
        with delivering(ledger):
            seg, *others = settled(ledger)
    assert (seg.state, seg.status) == (state, status) and f"{status:04X}" in seg.reason
    assert [(row.state, row.attempts) for row in others] == [("delivered", 1)] * 2


@pytest.mark.parametrize("status", [0xA700, 0xC000])
def test_a_troubled_pacs_is_sent_the_same_bytes_until_it_takes_them(status, tmp_path):
    with Recorder(status=status) as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        finish_job(ledger, ["sr"])
        with delivering(ledger):
            eventually(lambda: len(pacs.offered) > outbox.ATTEMPTS_BEFORE_FAILING)
            (row,) = rows(ledger, DeliveryRow)
            assert row.state == "pending" and f"{status:04X}" in row.reason
            pacs.status = 0
            assert states(settled(ledger)) == ["delivered"]
    assert len({one.content for one in pacs.offered}) == 1
    assert len(rows(ledger, EventRow, action="delivery delayed")) == 1


def test_back_off_doubles_up_to_its_cap():
    assert [Retrying().pause_s(n) for n in (1, 2, 3, 7, 10**6)] == [1, 2, 4, 60, 60]


def test_a_dead_and_a_stalled_destination_hold_up_no_other(tmp_path):
    dead = Recorder()
    with Recorder() as stalled, Recorder() as healthy:
        stalled.stall()
        peers = {"dead": dead, "stalled": stalled, "healthy": healthy}
        destinations = [destination(peer.address, name) for name, peer in peers.items()]
        ledger = new_ledger(tmp_path, destinations=destinations)
        with delivering(ledger):
            finish_job(ledger)
            eventually(lambda: stalled.offered)
            finish_job(ledger)
            assert states(settled(ledger, destination="healthy")) == ["delivered"] * 6
            assert len(stalled.offered) == 1
            eventually(lambda: "cannot be reached" in rows(ledger, DeliveryRow, id=1)[0].reason)
            stalled.resume()
            with dead:
                assert states(settled(ledger)) == ["delivered"] * 18


def test_no_answer_is_not_success_and_one_object_does_not_block_the_rest(tmp_path):
    def hang_up_on_seg(event):
        if event.request.AffectedSOPClassUID == SegmentationStorage:
            event.assoc.abort()
        return 0

    with Recorder(status=hang_up_on_seg) as pacs:
        ledger = new_ledger(
            tmp_path, destinations=[destination(pacs.address, give_up_after_s=1e-3)]
        )
        finish_job(ledger)
        with delivering(ledger):
            seg, *others = settled(ledger)
    assert seg.state == "failed" and "did not answer" in seg.reason
    assert states(others) == ["delivered"] * 2


def test_a_stall_times_out(tmp_path):
    with Recorder() as pacs:
        pacs.stall()
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address, timeout_s=0.3)])
        finish_job(ledger, ["sr"])
        with delivering(ledger):
            eventually(lambda: "fell silent" in rows(ledger, DeliveryRow)[0].reason)


def test_two_deliverers_send_each_object_once(tmp_path):
    with Recorder() as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        with delivering(ledger), delivering(Ledger(ledger.settings)):
            for _ in range(8):
                finish_job(ledger)
            settled(ledger)
    assert list(Counter(one.sop_uid for one in pacs.offered).values()) == [1] * 24


def test_a_dead_deliverers_lease_runs_out(tmp_path):
    ledger = new_ledger(tmp_path, destinations=[destination("PACS@127.0.0.1:1")])
    finish_job(ledger, ["sr"])
    with ledger.write() as tx:
        (lost,) = outbox.claim(tx, "pacs")
        assert outbox.claim(tx, "pacs") == []
        tx.now += outbox.LEASE_S + 1
        (taken,) = outbox.claim(tx, "pacs")
        assert outbox.hand_back(tx, lost) is None and outbox.hand_back(tx, taken)


def test_a_result_recalled_while_its_batch_is_under_way_goes_no_further(tmp_path):
    with Recorder() as pacs:
        pacs.stall()
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        finish_job(ledger)
        with delivering(ledger):
            eventually(lambda: pacs.offered)
            with ledger.write() as tx:
                (received,) = stop_sending(tx, tx.get(JobRow, 1), Release.WITHDRAWN).values()
                assert list(received.values()) == ["unknown"]
            pacs.resume()
            eventually(lambda: len(rows(ledger, DeliveryRow, leased_until=0)) == 3)
    assert len(pacs.offered) == 1 and states(settled(ledger)) == ["cancelled"] * 3


def test_a_paused_destination_waits(tmp_path):
    with Recorder() as paused, Recorder() as other:
        destinations = [destination(paused.address), destination(other.address, "other")]
        ledger = new_ledger(tmp_path, destinations=destinations)
        with ledger.write() as tx:
            set_paused(tx, "admin", Pausable.DESTINATION, "pacs", paused=True)
        finish_job(ledger)
        with delivering(ledger):
            settled(ledger, destination="other")
            assert not paused.associations
            with ledger.write() as tx:
                set_paused(tx, "admin", Pausable.DESTINATION, "pacs", paused=False)
            assert states(settled(ledger)) == ["delivered"] * 6


def test_a_destination_taken_out_of_the_configuration_gets_a_reason(tmp_path):
    ledger = new_ledger(tmp_path, destinations=[destination("OLD@127.0.0.1:1", "old")])
    finish_job(ledger, ["sr"])
    with delivering(Ledger(Settings(data_dir=ledger.settings.data_dir))):
        (row,) = settled(ledger)
    assert row.state == "failed" and "No destination is named 'old'" in row.reason


def test_a_peer_with_only_implicit_vr_gets_the_same_content(tmp_path):
    with Recorder(syntaxes=[ImplicitVRLittleEndian]) as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)])
        (result,) = finish_job(ledger, ["key-image"])
        with delivering(ledger):
            settled(ledger)
    (received,) = pacs.received
    assert received.transfer_syntax == ImplicitVRLittleEndian
    assert received.dataset == dcmread(ledger.settings.spool_dir / result.path)


def test_a_refused_sr_class_falls_back_and_the_profile_skips_ahead(tmp_path):
    refused = [Comprehensive3DSRStorage, ComprehensiveSRStorage]
    with Recorder(rejected_classes=refused) as old, Recorder() as fussy:
        destinations = [
            destination(old.address),
            destination(fussy.address, "b", sr_class="enhanced"),
        ]
        ledger = new_ledger(tmp_path, destinations=destinations)
        (original,) = finish_job(ledger, ["sr"])
        with delivering(ledger):
            deliveries = settled(ledger)
    (enhanced,) = rows(ledger, ResultRow, sop_class_uid=EnhancedSRStorage)
    assert [(row.state, row.result_id) for row in deliveries] == [("delivered", enhanced.id)] * 2
    (first,), (second,) = old.offered, fussy.offered
    assert first.content == second.content
    assert first.sop_uid == enhanced.sop_uid != original.sop_uid


def test_a_refused_seg_is_replaced_by_what_the_viewer_can_draw(tmp_path):
    with Recorder(rejected_classes=[SegmentationStorage]) as pacs:
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address, objects=["seg"])])
        finish_job(ledger, CLASSES)
        finish_job(ledger, ["seg"])
        with delivering(ledger):
            replaced, alone, *stand_ins = settled(ledger)
    assert (replaced.state, replaced.attempts) == ("cancelled", 1)
    assert "does not accept Segmentation Storage" in replaced.reason
    assert (alone.state, alone.attempts) == ("failed", 1)
    assert states(stand_ins) == ["delivered"] * 2
    expected = {CLASSES["key-image"], CLASSES["presentation-state"]}
    assert {one.sop_class_uid for one in pacs.received} == expected


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (200, b"<html>Please log in</html>", "did not answer in DICOM JSON"),
        (202, b"{}", "did not answer in DICOM JSON"),
        (302, b"", "HTTP 302"),
        (401, b"", "HTTP 401"),
        (409, b'{"00081198": {"Value": [{"00081197": {"Value": [42752]}}]}}', "A700"),
    ],
)
def test_a_stow_answer_that_is_not_success_is_not_delivery(status, body, reason, tmp_path):
    with Endpoint(status, body) as web:
        ledger = new_ledger(tmp_path, destinations=[destination(web.url, token="sesame")])
        finish_job(ledger, ["sr"])
        with delivering(ledger):
            eventually(lambda: rows(ledger, DeliveryRow)[0].reason)
    (row,) = rows(ledger, DeliveryRow)
    assert row.state == "pending" and reason in row.reason
    assert web.posts[0][0]["Authorization"] == "Bearer sesame"


def test_the_webhook_is_retried_and_tells_of_failures_without_patient_data(tmp_path, caplog):
    with Endpoint(503) as web, Recorder(status=0xA900) as pacs:
        webhook = {"url": f"{web.url}/secret-key", "first_retry_s": 0.01, "longest_retry_s": 0.05}
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address)], webhook=webhook)
        with ledger.write() as tx:
            notify(tx, ledger.settings, {"event": "job_done", "job": 1, "pipeline": "alt"})
        finish_job(ledger, ["sr"])
        with delivering(ledger):
            settled(ledger)
            eventually(lambda: len(web.posts) > 2)
            assert len(rows(ledger, NotificationRow)) == 2
            web.answer = (204, b"")
            eventually(lambda: not rows(ledger, NotificationRow))
    calls = {call["event"]: call for call in (json.loads(body) for _, body in web.posts)}
    assert calls["job_done"]["text"] == "coread: job done (job 1, pipeline alt)"
    assert set(calls["delivery_failed"]) == {"event", "job", "object", "destination", "at", "text"}
    assert "HTTP 503" in caplog.text and "secret-key" not in caplog.text
