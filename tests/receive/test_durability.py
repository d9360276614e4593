"""An acknowledged object is never lost, and none can exhaust the receiver."""

import os
import re
import resource
import signal
import sqlite3
import struct
import subprocess
import sys
import zlib
from contextlib import closing, contextmanager
from copy import deepcopy

import psutil
from pydicom import dcmread
from pydicom.uid import DeflatedExplicitVRLittleEndian

from node.ledger.schema.studies import InstanceRow, OriginRow, QuarantineRow, StudyRow
from node.receive.receiver import Receiver, store_object
from node.spool.files import Spool
from node.spool.inbox import unrecorded_files
from node.spool.incoming import InstanceOrigin
from testbed.service import eventually
from tests.support.objects import encoded, series
from tests.support.parts import receiving, rows
from tests.support.wire import ABORT, Wire, dataset_bytes, fragment, push, store_command

RECEIVER = """
import sys, threading
from node.config import Settings
from node.ledger.database import Ledger
from node.receive.service import run
settings = Settings(data_dir=sys.argv[1], receive={"port": sys.argv[2], "min_free_mb": 1})
run(settings, Ledger(settings), threading.Event(), lambda: print("ready", flush=True))
"""


@contextmanager
def receiver_process(ledger, *wrapper):
    """It ends with SIGKILL."""
    port = ledger.settings.receive.port
    words = [*wrapper, sys.executable, "-c", RECEIVER, ledger.settings.data_dir, str(port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        started = psutil.Process(process.pid)
        try:
            assert process.stdout.readline() == "ready\n"
            yield started, port
        finally:
            for one in started.children() or [started]:
                os.kill(one.pid, signal.SIGKILL)


@contextmanager
def ledger_locked(ledger):
    with closing(sqlite3.connect(ledger.settings.data_dir / "ledger.sqlite")) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_file_and_folder_are_synced_before_each_acknowledgement(ledger, tmp_path):
    calls = "trace=fsync,fdatasync,sendto,rename,renameat,renameat2,unlink,unlinkat,write"
    strace = ("strace", "-f", "--seccomp-bpf", "-y", "-e", calls, "-o", tmp_path / "trace")
    with receiver_process(ledger, *strace) as (_, port):
        assert push(port, series(3)) == [0] * 3
        eventually(lambda: not unrecorded_files(Spool(ledger.settings.spool_dir)))
    steps = {
        r"write\(\d+<[^>]*\.part>": "w",
        r"fsync\(\d+<[^>]*/inbox/[^>]*\.dcm>": "F",
        r"rename.*\.part": "r",
        r"fsync\(\d+<[^>]*/inbox/\w+>": "D",
        r'sendto\(.*"\\4\\0': "A",
        r"fsync\(\d+<[^>]*/studies/\w+/\w+>": "s",
        r"f(data)?sync\(\d+<[^>]*sqlite-wal>": "l",
        r"unlink.*/inbox/.*\.dcm": "u",
    }
    lines = (tmp_path / "trace").read_text().splitlines()
    order = "".join(step for line in lines for call, step in steps.items() if re.search(call, line))
    assert re.fullmatch("(w+rFDA){3}", re.sub("[slu]", "", order)), order
    assert re.fullmatch("(l*sl+u+)+l*", re.sub("[^slu]", "", order)), order


def test_what_was_acknowledged_survives_sigkill(ledger):
    first, second, unfinished = series()
    corrected = deepcopy(first)
    corrected.PatientID = "MRN-2"
    with ledger_locked(ledger), receiver_process(ledger) as (_, port), Wire(port) as sender:
        assert push(port, [first, second, corrected], called="COREAD_ALT", priority=1) == [0] * 3
        sender.send(store_command() + fragment(dataset_bytes(unfinished), last=False))
        with Receiver(ledger) as another:
            another.indexer.recover()  # would wait for the ledger if it took a living inbox
    assert not rows(ledger, StudyRow)
    with receiving(ledger):
        (study,) = rows(ledger, StudyRow)
    assert (study.instance_count, study.urgent) == (2, True)
    (kept,) = rows(ledger, InstanceRow, sop_uid=first.SOPInstanceUID)
    assert dcmread(ledger.settings.spool_dir / kept.path) == corrected
    assert study.route_at and rows(ledger, OriginRow, calling_ae="PACS", called_ae="COREAD_ALT")
    assert not list(ledger.settings.spool_dir.glob("inbox/*"))


def test_content_recovered_late_does_not_undo_a_correction(ledger):
    (image,) = series(1)
    with Receiver(ledger) as survivor:
        with ledger_locked(ledger), receiver_process(ledger) as (_, port):
            push(port, [image])
        image.PatientID = "MRN-2"
        store_object(ledger, encoded(image), InstanceOrigin("PACS", "COREAD"))
        survivor.indexer.recover()
    (row,) = rows(ledger, InstanceRow)
    assert dcmread(ledger.settings.spool_dir / row.path).PatientID == "MRN-2"
    assert not unrecorded_files(survivor.spool)


def test_a_file_torn_by_a_power_cut_is_set_aside(ledger):
    with ledger_locked(ledger), receiver_process(ledger) as (_, port):
        push(port, series(3))
    torn, empty, _ = sorted(unrecorded_files(Spool(ledger.settings.spool_dir)))
    torn.write_bytes(torn.read_bytes()[:-2] + bytes(2))
    empty.write_bytes(b"")
    with receiving(ledger):
        assert len(rows(ledger, InstanceRow)) == 1
        assert ["power failed" in row.reason for row in rows(ledger, QuarantineRow)] == [True] * 2


def test_10000_images_in_flat_memory(ledger):
    (image,) = series(1, SOPInstanceUID="1.2.3.100000")
    content, resident_mb = dataset_bytes(image), []
    with receiver_process(ledger) as (process, port), Wire(port) as sender:
        for number in range(10_000):
            assert sender.store(content.replace(b"3.100000", b"3.1%05d" % number)) == 0
            if number in (2_000, 9_999):
                resident_mb.append(process.memory_info().rss / 2**20)
        sender.release()
        eventually(lambda: rows(ledger, StudyRow, instance_count=10_000))
    assert resident_mb[1] < resident_mb[0] + 20


def test_huge_and_hostile_input_under_a_memory_cap(ledger):
    (image,) = series(1)
    del image.PixelData
    megabyte, packer = bytes(2**20), zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    pixels = dataset_bytes(image) + struct.pack("<HH2s2xL", 0x7FE0, 0x10, b"OW", 300 * 2**20)
    block = packer.compress(megabyte) + packer.flush(zlib.Z_FULL_FLUSH)
    level = struct.pack("<HH2s2xlHHl", 0x0040, 0xA730, b"SQ", -1, 0xFFFE, 0xE000, -1)
    with receiver_process(ledger) as (process, port):
        push(port, series(1))
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 150 * 2**20,) * 2)
        with Wire(port) as sender:
            sender.send(store_command() + fragment(pixels, last=False))
            for number in range(300):
                sender.send(fragment(megabyte, last=number == 299))
            assert sender.status() == 0
            assert sender.store(dataset_bytes(image) + level * 100_000) == 0xA700
        with Wire(port, syntax=DeflatedExplicitVRLittleEndian) as sender:
            assert sender.store(block * 2000) == 0xA700
        endless_command = fragment(bytes(9000), command=True, last=False) * 2
        for associate, content in ((False, b"\1\0\xff\xff\xff\xff"), (True, endless_command)):
            with Wire(port, associate=associate) as sender:
                sender.send(content)
                assert sender.receive()[0] == ABORT
        assert push(port, series(1)) == [0]
        (row,) = eventually(lambda: rows(ledger, InstanceRow, sop_uid=image.SOPInstanceUID))
    assert row.size_bytes > 300 * 2**20
    (ledger.settings.spool_dir / row.path).unlink()


def test_a_write_that_fails_is_refused_and_leaves_nothing(ledger):
    with receiver_process(ledger) as (process, port):
        process.rlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)
        assert push(port, [*series(1, side=1024), *series(1)]) == [0xA700, 0]
        eventually(lambda: not list(ledger.settings.spool_dir.rglob("*.part")))
