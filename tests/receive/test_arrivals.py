"""What the ledger makes of what arrives."""

import time
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread
from pydicom.data import get_charset_files

from node.ledger.schema.copies import CopyRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow, OriginRow, QuarantineRow, StudyRow
from node.net.web.multipart import FileSink
from node.receive import indexer
from node.receive.receiver import Receiver, store_object
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError
from pipelines.identity import result_uid
from testbed.dcmtk import storescu
from testbed.service import eventually
from tests.support.objects import encoded, series, written
from tests.support.parts import new_ledger, receiving, rows
from tests.support.wire import Wire, dataset_bytes, fragment, push, store_command


def pushed(ledger, datasets, **options):
    with receiving(ledger) as port:
        assert set(push(port, datasets, **options)) == {0}
    (study,) = rows(ledger, StudyRow)
    return study


def routed(ledger):
    with ledger.write() as tx:
        tx.lock_study(1).route_at = None


def timeline(ledger):
    return [f"{line.action}: {line.detail}" for line in rows(ledger, EventRow)]


def test_a_study_is_searchable_at_once_and_its_files_are_private(tmp_path, caplog):
    caplog.set_level("DEBUG", "node")
    sender = {"ae_title": "pacs", "address": "127.0.0.1", "patient_domain": "NORTH"}
    ledger, images = (
        new_ledger(tmp_path, receive={"senders": [sender], "host": "127.0.0.1"}),
        series(),
    )
    with receiving(ledger) as port:
        storescu(port, written(tmp_path / "in", images), called="coread_alt", calling="Pacs")
    (study,) = rows(ledger, StudyRow)
    assert (study.uid, study.modalities, study.instance_count) == (
        images[0].StudyInstanceUID,
        "MR",
        3,
    )
    assert (study.patient_id, study.issuer) == ("MRN-73519", "NORTH")
    assert (study.patient_name, study.accession_number) == ("Marigold^Quentin", "ACC-55012")
    assert (str(study.birth_date), str(study.started)) == ("1961-02-03", "2024-05-06 07:08:09")
    assert study.pushed and not study.urgent
    assert study.last_received_at + 10 <= study.route_at <= time.time() + 10
    assert [(o.calling_ae, o.called_ae) for o in rows(ledger, OriginRow)] == [
        ("PACS", "COREAD_ALT")
    ]
    assert timeline(ledger) == ["received: 3 objects from PACS to COREAD_ALT"]
    spool = ledger.settings.spool_dir
    files = {row.sop_uid: spool / row.path for row in rows(ledger, InstanceRow)}
    assert all(dcmread(files[image.SOPInstanceUID]) == image for image in images)
    assert study.size_bytes == sum(path.stat().st_size for path in files.values())
    assert {path for path in spool.rglob("*") if path.is_file()} == set(files.values())
    assert not any(path.stat().st_mode & 0o077 for path in [spool, *spool.rglob("*")])
    assert "Marigold" not in caplog.text and "73519" not in caplog.text


def test_the_same_content_again_only_delays_a_pending_route(ledger):
    images = series()
    first = pushed(ledger, images)
    again = pushed(ledger, images)
    assert (again.revision, again.last_received_at) == (first.revision, first.last_received_at)
    assert again.route_at > first.route_at and again.instance_count == 3
    routed(ledger)
    assert pushed(ledger, images).route_at is None


def test_a_new_ae_title_a_late_image_or_a_correction_routes_it_again(ledger):
    *images, late = series()
    corrected = deepcopy(images[0])
    corrected.PatientID = "MRN-2"
    revision = pushed(ledger, images).revision
    (before,) = rows(ledger, InstanceRow, sop_uid=corrected.SOPInstanceUID)
    for datasets, called in ((images, "COREAD_ALT"), ([late], "COREAD"), ([corrected], "COREAD")):
        routed(ledger)
        study = pushed(ledger, datasets, called=called)
        assert study.route_at and study.revision > revision
        revision = study.revision
    assert (study.patient_id, study.instance_count) == ("MRN-73519", 3), "routing decides whose"
    assert timeline(ledger)[-1] == "replaced: 1 object from PACS to COREAD"
    assert dcmread(ledger.settings.spool_dir / before.path) == images[0], "a job may be reading it"


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), min_size=1), min_size=1))
@settings(max_examples=8)
def test_the_last_content_of_each_uid_stands_however_the_batches_fall(tmp_path_factory, batches):
    ledger, images, last = new_ledger(tmp_path_factory.mktemp("batches")), series(), {}
    for batch in batches:
        with Receiver(ledger) as intake, intake.session(InstanceOrigin("PACS", "COREAD")) as sender:
            for number, length in batch:
                images[number].ImageComments = last[images[number].SOPInstanceUID] = "ab" * length
                file = FileSink(sender.open_sink)
                file.write(encoded(images[number]))
                assert file.finish().code == 0
    (study,) = rows(ledger, StudyRow)
    paths = {row.sop_uid: ledger.settings.spool_dir / row.path for row in rows(ledger, InstanceRow)}
    assert {uid: dcmread(path).ImageComments for uid, path in paths.items()} == last
    assert study.instance_count == len(last)
    files = rows(ledger, InstanceRow) + rows(ledger, CopyRow)
    assert study.size_bytes == sum(row.size_bytes for row in files)


def test_what_the_first_object_leaves_empty_is_filled_in(ledger):
    mark, image = series(2)
    mark.StudyDescription = ""
    assert pushed(ledger, [mark, image]).description == "MR thigh"


def test_objects_wait_in_the_inbox_until_they_can_be_recorded(ledger, caplog):
    with receiving(ledger) as port:
        (obstacle := ledger.settings.spool_dir / "studies").touch()
        assert push(port, series()) == [0] * 3
        eventually(lambda: "wait in the inbox" in caplog.text)
        obstacle.unlink()
        eventually(lambda: rows(ledger, StudyRow, instance_count=3))


def test_an_association_for_each_image_is_one_line_on_the_timeline(ledger):
    with receiving(ledger) as port:
        for image in series(4):
            push(port, [image])
    assert timeline(ledger) == ["received: 4 objects from PACS to COREAD"]


def test_our_own_results_move_no_timer(ledger):
    image, result, copy = series()
    before = pushed(ledger, [image])
    result.SOPInstanceUID = result_uid("a result")
    after = pushed(ledger, [result, dataset_bytes(result)], called="COREAD_ALT")
    assert (after.route_at, after.revision, after.instance_count) == (before.route_at, 1, 1)
    edited = pushed(ledger, [dataset_bytes(copy)], sop_uid=result.SOPInstanceUID)
    assert edited.instance_count == 2


def test_what_answers_our_own_move_is_not_a_push(ledger):
    first, second, third = series()
    assert not pushed(ledger, [first], originator="COREAD").pushed
    with ledger.write() as tx:
        tx.lock_study(1).fetching_until = tx.now + 600
    study = pushed(ledger, [second])
    assert (study.pushed, study.route_at, rows(ledger, OriginRow)) == (False, None, [])
    assert pushed(ledger, [third], called="COREAD_ALT", originator="VIEWER").pushed


@pytest.mark.parametrize("where", ["command", "attribute", "request"])
def test_priority_makes_a_study_urgent(where, ledger):
    (image,) = series(1)
    image.RequestAttributesSequence = [Dataset()]
    holders = {"command": Dataset(), "attribute": image, "request": image[0x00400275][0]}
    holders[where].RequestedProcedurePriority = "STAT"
    assert pushed(ledger, [image], priority=where == "command").urgent


def test_a_study_does_not_settle_while_its_association_is_sending(tmp_path, monkeypatch):
    monkeypatch.setattr(indexer, "_RENEW_HOLD_S", 0.05)
    ledger = new_ledger(tmp_path, routing={"settle_s": 0})
    first, second = series(2)
    with receiving(ledger) as port, Wire(port) as sender:
        sender.store(first)
        sender.send(store_command() + fragment(dataset_bytes(second), last=False))
        (study,) = eventually(lambda: rows(ledger, StudyRow))
        assert study.route_at >= study.last_received_at + 5
        eventually(lambda: rows(ledger, StudyRow)[0].route_at > study.route_at)
        sender.send(fragment(b""))
        assert sender.status() == 0
        sender.release()
    assert rows(ledger, StudyRow)[0].route_at <= time.time()


def test_more_of_a_settling_study_holds_it_without_waiting_for_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(indexer, "_GATHER_S", 3600)
    ledger = new_ledger(tmp_path, routing={"settle_s": 0})
    first, second = series(2)
    pushed(ledger, [first])
    with receiving(ledger) as port, Wire(port) as sender:
        sender.store(second)
        (study,) = eventually(lambda: rows(ledger, StudyRow, instance_count=2), timeout=60)
        assert study.route_at >= study.last_received_at + 5


def test_an_association_that_idles_for_ever_does_not_hold_its_study(tmp_path):
    ledger = new_ledger(tmp_path, routing={"settle_s": 0}, receive={"hold_open_s": 0.2})
    first, second = series(2)
    with receiving(ledger) as port, Wire(port) as sender:
        sender.store(first)
        eventually(lambda: [s for s in rows(ledger, StudyRow) if s.route_at <= time.time()], 30)
        assert sender.store(second) == 0


def test_a_damaged_object_is_kept_with_a_reason_and_stops_nothing(ledger):
    good, cut, nameless, last = series(4)
    del nameless.StudyInstanceUID
    objects = [good, dataset_bytes(good)[:-9], dataset_bytes(cut)[:-9], nameless, b"\xff" * 99, b""]
    with receiving(ledger) as port:
        assert push(port, [*objects, last]) == [0, *[0xB007] * 5, 0]
    kept = rows(ledger, QuarantineRow)
    assert "cut short" in kept[1].reason and "no usable StudyInstanceUID" in kept[2].reason
    assert (ledger.settings.spool_dir / kept[1].path).read_bytes().endswith(objects[2])
    assert len(kept) == 5 and len(rows(ledger, EventRow, action="quarantined", study_id=1)) == 2
    stored = [dcmread(ledger.settings.spool_dir / row.path) for row in rows(ledger, InstanceRow)]
    assert sorted(stored, key=lambda image: image.InstanceNumber) == [good, last]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_no_uid_escapes_the_spool(ledger, tmp_path):
    uids = dict.fromkeys(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), "../../../x")
    pushed(ledger, series(1, **uids))
    (stored,) = tmp_path.rglob("*.dcm")
    assert stored.is_relative_to(ledger.settings.spool_dir / "studies")
    assert not list(tmp_path.rglob("x*"))


@pytest.mark.parametrize("name", ["chrH31", "chrI2", "chrRuss", "chrX1"])
def test_names_in_every_script_reach_the_ledger(name, ledger):
    (path,) = get_charset_files(f"{name}.dcm")
    store_object(ledger, Path(path).read_bytes(), InstanceOrigin("MONITOR", "COREAD"))
    assert rows(ledger, StudyRow)[0].patient_name == str(dcmread(path).PatientName).rstrip("=")


def test_bytes_can_be_stored_without_a_receiver(ledger):
    (image,) = series(1, side=300)
    store_object(ledger, encoded(image), InstanceOrigin("MONITOR", "COREAD_ALT"))
    assert pushed(ledger, [image], calling="MONITOR", called="COREAD_ALT").revision == 1
    with pytest.raises(InputError, match="not a DICOM file"):
        store_object(ledger, b"hello", InstanceOrigin("MONITOR", "COREAD"))
