"""Each destination hears only of the objects that it received."""

import threading

import pytest
from pydicom.uid import Comprehensive3DSRStorage, SecondaryCaptureImageStorage

from node.admin.withdraw import withdraw
from node.deliver.sender import DestinationSender
from node.ledger.results.recalls import withdrawn_results
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import ResultRow
from node.ledger.schema.monitor import WithdrawalRow
from node.results.kinds import ResultKind
from testbed.ports import free_port
from testbed.recorder import Recorder
from tests.ledger.world import World
from tests.traffic.archive import is_rejection_note, named_in

KINDS = (ResultKind.SR, ResultKind.KEY_IMAGE)


def deliver(world):
    for to in world.settings.destinations:
        for _ in range(3):
            DestinationSender(world.ledger, to, threading.Event()).deliver_due()


@pytest.mark.parametrize("how", ["replaced", "withdrawn"])
def test_a_note_names_what_its_destination_received(tmp_path, how):
    with (
        Recorder() as whole,
        Recorder() as images,
        Recorder(rejected_classes=[Comprehensive3DSRStorage]) as older,
        Recorder(status=0xA700) as full,
    ):
        addresses = {
            "whole": whole.address,
            "older": older.address,
            "full": full.address,
            "down": f"DOWN@127.0.0.1:{free_port()}",
            "web down": f"http://127.0.0.1:{free_port()}/dicom-web",
        }
        destinations = [{"name": name, "address": address} for name, address in addresses.items()]
        taken = ["key-image", "rejection-note"]
        destinations.append({"name": "images", "address": images.address, "objects": taken})
        world = World(tmp_path, destinations=destinations)
        study = world.study()
        job = world.run(study, "a", KINDS)
        deliver(world)
        had = {pacs: {one.sop_uid for one in pacs.received} for pacs in (whole, images, older)}
        assert [len(uids) for uids in had.values()] == [2, 1, 2] and had[whole] != had[older]
        before = len(world.rows(DeliveryRow))
        if how == "replaced":
            world.run(study, "b")
        else:
            reached = withdraw(world.ledger, "admin", job.id, "A test.", unsafe=False)
            assert reached == ["images", "older", "whole"]
        reports = {row.id for row in world.rows(ResultRow, kind="sr")}
        told = [row for row in world.rows(DeliveryRow)[before:] if row.result_id not in reports]
        assert {row.destination for row in told} == {"whole", "images", "older"}
        deliver(world)
    for pacs, uids in had.items():
        (note,) = [one.dataset for one in pacs.received if is_rejection_note(one.dataset)]
        assert named_in(note) == uids
        pictures = [
            one for one in pacs.received if one.sop_class_uid == SecondaryCaptureImageStorage
        ]
        assert len(pictures) == 1 + (how == "withdrawn")
    by_name = {"whole": whole, "images": images, "older": older}
    with world.ledger.read() as tx:
        for task in world.rows(WithdrawalRow):
            listed = {row.sop_uid for row in withdrawn_results(tx, task)}
            assert listed == had[by_name[task.destination]]
