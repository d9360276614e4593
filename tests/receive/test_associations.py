"""Who gets in, what they may send, and that nobody blocks anybody."""

import gc
import random
import shutil
import socket
import struct
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, AllStoragePresentationContexts

from node.config.peer import Peer
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow, QuarantineRow, StudyRow
from node.net.classes import LABEL_MAP_SEGMENTATION
from node.net.files import DicomFile
from node.net.sending import send_files
from node.receive import admission
from pipelines.errors import InputError
from pipelines.imaging.reading import find_files
from testbed.dcmtk import dcmtk, echoscu, storescu
from tests.support import wire
from tests.support.objects import series, written
from tests.support.parts import new_ledger, receiving, rows
from tests.support.wire import ABORT, ACCEPT, REJECT, Wire, dataset_bytes, fragment, push


def refusals(ledger):
    return " ".join(line.detail for line in rows(ledger, EventRow, action="refused"))


def negotiated(port, contexts):
    sender = AE("PACS")
    for sop_class, syntaxes in contexts:
        sender.add_requested_context(sop_class, syntaxes)
    association = sender.associate("127.0.0.1", port, ae_title="COREAD")
    accepted = [
        (one.abstract_syntax, one.transfer_syntax[0]) for one in association.accepted_contexts
    ]
    association.release()
    return accepted


def test_every_class_is_accepted_and_explicit_vr_preferred(ledger):
    classes = [context.abstract_syntax for context in AllStoragePresentationContexts]
    classes = [one for one in classes if one.startswith("1.2.840.10008.5.1.4.1.1.")]
    classes += [LABEL_MAP_SEGMENTATION, "1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.6"]
    offered = [uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian]
    with receiving(ledger) as port:
        for some in (classes[:100], classes[100:]):
            accepted = negotiated(port, [(one, offered) for one in some])
            assert accepted == [(one, uid.ExplicitVRLittleEndian) for one in some]
        find, scan = "1.2.840.10008.5.1.4.1.2.2.1", uid.CTImageStorage
        contexts = [(find, offered), (scan, offered[:2]), (scan, ["1.2.3"]), (scan, offered[:1])]
        assert negotiated(port, contexts) == [(scan, offered[1]), (scan, offered[0])]


@pytest.mark.parametrize(
    ("tool", "conversion", "proposal", "syntax"),
    [
        ("dcmcjpeg", "+e1", "-xs", uid.JPEGLosslessSV1),
        ("dcmcjpls", "+el", "-xt", uid.JPEGLSLossless),
        ("dcmcrle", "+t", "-xr", uid.RLELossless),
        ("dcmconv", "+td", "-xd", uid.DeflatedExplicitVRLittleEndian),
        ("dcmconv", "+tb", "-xb", uid.ExplicitVRBigEndian),
        ("dcmconv", "+ti", "-xi", uid.ImplicitVRLittleEndian),
    ],
)
def test_each_syntax_is_stored_as_it_came(tool, conversion, proposal, syntax, ledger, tmp_path):
    (image,) = series(1, side=32)
    source = written(tmp_path / "in", [image]) / "00000.dcm"
    dcmtk(tool, *[conversion] * (tool != "dcmcrle"), source, tmp_path / "converted.dcm")
    with receiving(ledger) as port:
        storescu(port, tmp_path / "converted.dcm", options=[proposal])
    stored = dcmread(ledger.settings.spool_dir / rows(ledger, InstanceRow)[0].path)
    assert stored.file_meta.TransferSyntaxUID == syntax
    assert (stored.pixel_array == image.pixel_array).all()


def test_an_unknown_called_title_is_refused_with_a_reason(ledger):
    with receiving(ledger) as port:
        echoscu(port)
        echoscu(port, called="COREAD_SKIN")
        for _ in range(3):
            assert "Called AE Title Not Recognized" in echoscu(port, called="X", check=False).stdout
    assert refusals(ledger) == "PACS at 127.0.0.1 called X: that is not one of our AE titles."


def test_only_named_senders_get_in(tmp_path):
    places = {"HERE": "127.0.0.0/8", "NAMED": "localhost", "THERE": "127.0.0.2"}
    senders = [{"ae_title": title, "address": address} for title, address in places.items()]
    assert new_ledger(tmp_path).settings.receive.listening_host == "127.0.0.1"
    ledger = new_ledger(tmp_path, receive={"senders": senders, "host": "127.0.0.1"})
    with receiving(ledger) as port:
        echoscu(port, calling="here")
        echoscu(port, calling="NAMED")
        for title in ("THERE", "STRANGER"):
            refused = echoscu(port, calling=title, check=False)
            assert "Calling AE Title Not Recognized" in refused.stdout
    assert "STRANGER at 127.0.0.1" in refusals(ledger)


def test_it_will_not_start_exposed_or_on_a_taken_port(ledger, tmp_path):
    exposed = new_ledger(tmp_path, receive={"host": "0.0.0.0"})
    with pytest.raises(InputError, match="name the senders"), receiving(exposed):
        pass
    with receiving(ledger), pytest.raises(InputError, match="already in use"), receiving(ledger):
        pass


def test_32_senders_at_once(ledger):
    together = threading.Barrier(32, timeout=120)

    def send(images):
        with Wire(port) as sender:
            together.wait()
            return [sender.store(image) for image in images]

    shared = series(16 * 4)
    batches = [*(series(4) for _ in range(16)), *(shared[n::16] for n in range(16))]
    with receiving(ledger) as port, ThreadPoolExecutor(32) as pool:
        assert list(pool.map(send, batches)) == [[0] * 4] * 32
    assert sorted(study.instance_count for study in rows(ledger, StudyRow)) == [4] * 16 + [64]


def test_too_many_associations_are_told_to_come_back_unless_one_is_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "SILENT_ENOUGH_TO_DROP_S", 600)
    ledger = new_ledger(tmp_path, receive={"max_associations": 2})
    with receiving(ledger) as port, Wire(port) as silent, Wire(port) as busy:
        with Wire(port) as third:
            assert third.answer == (REJECT, bytes([0, 2, 3, 2]))
        busy.store(*series(1))
        monkeypatch.setattr(admission, "SILENT_ENOUGH_TO_DROP_S", 0)
        assert push(port, series(1)) == [0]
        assert silent.receive()[0] == ABORT and busy.store(*series(1)) == 0


def test_silent_connections_block_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "MAX_UNNAMED_CONNECTIONS", 8)
    ledger = new_ledger(tmp_path, receive={"max_associations": 1, "request_timeout_s": 600})
    with receiving(ledger) as port, ExitStack() as stack:
        silent = [stack.enter_context(Wire(port, associate=False)) for _ in range(20)]
        assert push(port, series(1)) == [0]
        assert silent[0].receive()[0] == ABORT


def test_a_sender_that_stalls_or_trickles_is_dropped_and_leaves_nothing(tmp_path):
    ledger = new_ledger(tmp_path, receive={"idle_timeout_s": 1, "request_timeout_s": 1})
    with receiving(ledger) as port, Wire(port) as stalled, Wire(port, associate=False) as slow:
        stalled.send(wire.store_command() + fragment(bytes(9000))[:5000])
        with pytest.raises(ConnectionError):
            for byte in wire.request():
                slow.send(bytes([byte]))
                threading.Event().wait(0.1)
        assert stalled.receive()[0] == ABORT
    assert not [path for path in ledger.settings.spool_dir.rglob("*") if path.is_file()]


def test_objects_and_studies_over_their_limits_are_refused(tmp_path):
    limits = {"max_object_mb": 0.1, "max_study_objects": 3, "max_study_mb": 0.2}
    ledger, many = new_ledger(tmp_path, receive=limits), series(4)
    with receiving(ledger) as port:
        assert push(port, [*series(1, side=300), *series(3, side=200)]) == [0xA700, 0, 0, 0xA700]
        assert push(port, [*many[:2], *many[:2], *many]) == [0] * 7 + [0xA700]
        assert push(port, [many[0], many[3], many[1]]) == [0, 0xA700, 0]
    assert [study.instance_count for study in rows(ledger, StudyRow)] == [2, 3]
    for reason in ("over the limit of 0.1 MB", "over the limit of 0.2 MB", "has 3 objects"):
        assert reason in refusals(ledger)


def test_a_filling_disk_is_refused_in_time(tmp_path):
    free_mb = shutil.disk_usage(tmp_path).free >> 20
    ledger = new_ledger(tmp_path, receive={"min_free_mb": 2 * free_mb})
    with receiving(ledger) as port:
        done = storescu(port, written(tmp_path / "in", series(1)), options=["-v"], check=False)
        echoscu(port)
    assert "OutOfResources" in done.stdout and "MB free" in refusals(ledger)
    assert not rows(ledger, StudyRow)


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(content))
        content[at : at + chance.choice([0, 1, 1, 1, 4])] = chance.choice(
            [chance.randbytes(1), b"\0", b"\xff", b"\xff" * 4, b""]
        )
    return bytes(content)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_fuzzed_conversations_never_break_the_receiver(ledger):
    chance, (image,) = random.Random(11), series(1, side=2, SOPInstanceUID="1.2.3.4")
    echo = b"".join(
        struct.pack("<HHL", 0, element, len(value)) + value
        for element, value in {2: b"1.2.840.10008.1.1\0", 0x100: b"0\0", 0x800: b"\1\1"}.items()
    )
    steps = [wire.request(), fragment(echo, command=True), wire.store_command()]
    steps += [fragment(dataset_bytes(image)), wire.pdu(wire.RELEASE, bytes(4))]
    with receiving(ledger) as port:
        for number in range(400):
            at = number % len(steps)
            with Wire(port, associate=False) as sender, suppress(OSError):
                sender.send(b"".join([*steps[:at], mutated(steps[at], chance), *steps[at + 1 :]]))
                sender.socket.shutdown(socket.SHUT_WR)
                while sender.receive()[0] != ABORT:
                    pass
        with Wire(port) as sender:
            assert sender.answer[0] == ACCEPT
            statuses = {sender.store(mutated(dataset_bytes(image), chance)) for _ in range(200)}
            assert statuses == {0, 0xB007}
    assert not list(ledger.settings.spool_dir.glob("inbox/*"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_files_of_every_kind_arrive_byte_for_byte(ledger, data):
    """Classic and enhanced images, compressed ones, SEG, SR and RTSTRUCT."""
    folders = [data / name for name in ("transfer-syntaxes", "vendors", "derived-objects")]
    with receiving(ledger) as port:
        ours = Peer(address=f"COREAD@127.0.0.1:{port}")
        report = send_files(folders, ours)
    assert report.sent > 100 and not report.failed
    assert [row.reason for row in rows(ledger, QuarantineRow)] == [
        "It has no usable StudyInstanceUID."
    ]
    passed_over = {path for paths in report.problems.values() for path in paths}
    stored = set(map(_content, ledger.settings.spool_dir.glob("studies/*/*/*.dcm")))
    assert [
        p for p in find_files(folders) if p not in passed_over and _content(p) not in stored
    ] == []


def _content(path):
    content = path.read_bytes()[DicomFile.read(path).dataset_start :]
    return hash(content + bytes(len(content) % 2))


def test_an_association_gives_its_buffers_back_as_it_ends(ledger):
    images = series(1, side=128)
    gc.disable()  # a service collects rarely
    tracemalloc.start()
    try:
        with receiving(ledger) as port:
            statuses = {status for _ in range(30) for status in push(port, images)}
        held_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert statuses == {0}
    assert held_bytes < 15 * 2**20
