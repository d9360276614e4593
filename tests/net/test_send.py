import subprocess
from itertools import product
from random import Random

import pytest
from pydicom import dcmread
from pydicom.uid import ImplicitVRLittleEndian, JPEGLSLossless, RLELossless
from pynetdicom import AllStoragePresentationContexts

from node.config.peer import Endpoint, Peer
from node.net.sending import send_files
from pipelines.errors import InputError
from testbed.cli import coread
from testbed.dcmtk import echoscu, tool
from testbed.ports import free_port
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.support.objects import series, written
from tests.support.wire import dataset_bytes


def test_dcmtk_gets_every_syntax_untouched_in_small_pdus(tmp_path):
    _, implicit, jpeg, rle = images = series(4, side=128)
    implicit.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    jpeg.compress(JPEGLSLossless)
    rle.compress(RLELossless)
    folder, out, port = written(tmp_path / "in" / "deep", images), tmp_path / "out", free_port()
    (folder / "README").write_text("Not an image.")
    out.mkdir()
    words = [tool("storescp"), "+xa", "+B", "--max-pdu", "4096", "-od", out, str(port)]
    with subprocess.Popen(words) as storescp:
        try:
            eventually(lambda: not echoscu(port, check=False).returncode)
            done = coread("send", tmp_path / "in", "--to", f"ANY@127.0.0.1:{port}")
        finally:
            storescp.kill()
    assert "Sent 4 of 4" in done.stdout and "README: passed over" in done.stderr
    stored = sorted(map(dcmread, out.iterdir()), key=lambda image: image.InstanceNumber)
    assert [image.PixelData for image in stored] == [image.PixelData for image in images]
    for ours, theirs in zip(images, stored, strict=True):
        assert ours.file_meta.TransferSyntaxUID == theirs.file_meta.TransferSyntaxUID


@pytest.mark.parametrize("largest_pdu", [0, 4096, 100_001])
def test_objects_that_end_around_a_pdu_or_a_buffer_arrive_whole(largest_pdu, tmp_path):
    images = series(16, side=1, SOPInstanceUID="1.2.3")
    header_bytes = len(dataset_bytes(images[0])) - len(images[0].PixelData)
    pdu_bytes = ((largest_pdu or 2**18) - 6) // 2 * 2
    ends = product((pdu_bytes, 3 * pdu_bytes, 2**18, 2**20), (-2, 0, 2, 600))
    for image, (end, past) in zip(images, ends, strict=True):
        image.InstanceNumber, image.ImagePositionPatient = 1, [0, 0, 0]
        image.PixelData = Random(end).randbytes(end + past - header_bytes)
    with Recorder(largest_pdu=largest_pdu) as pacs:
        send_files([written(tmp_path, images)], Peer(address=pacs.address))
    assert [one.content for one in pacs.received] == list(map(dataset_bytes, images))


def test_what_the_peer_cannot_take_is_converted_or_reported(tmp_path):
    plain, compressed = series(2, side=32)
    compressed.compress(JPEGLSLossless)
    folder = written(tmp_path, [plain, compressed, *series(1, sop_class="1.2.3.4")])
    with Recorder(syntaxes=[ImplicitVRLittleEndian]) as pacs:
        done = coread("send", folder, "--to", pacs.address, "--from", "ME", check=False)
    assert done.returncode == 1 and "Sent 2 of 3" in done.stdout
    assert "00002.dcm: refused" in done.stderr and "does not accept 1.2.3.4" in done.stderr
    assert (pacs.associations, pacs.received[0].calling_ae) == (1, "ME")
    decompressed = pacs.received[1].dataset
    assert decompressed.SOPInstanceUID == compressed.SOPInstanceUID
    assert (decompressed.pixel_array == compressed.pixel_array).all()


def test_more_classes_than_one_association_holds(tmp_path):
    classes = [context.abstract_syntax for context in AllStoragePresentationContexts][:70]
    folder = written(tmp_path, [series(1, sop_class=one)[0] for one in classes])
    with Recorder() as pacs:
        assert send_files([folder], Peer(address=pacs.address)).sent == 70
    assert pacs.associations == 2


def test_nothing_to_send_and_nobody_there_are_plain_errors(tmp_path):
    nobody = Peer(address=f"PACS@127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="No DICOM file"):
        send_files([tmp_path], nobody)
    with pytest.raises(InputError, match="cannot be reached"):
        send_files([written(tmp_path, series(1))], nobody)


def test_addresses():
    assert Endpoint.parse("A@B@[::1]:104") == Endpoint("A@B", "::1", 104)
    for address in (
        "host:104",
        "A@host",
        "A@host:0",
        "SEVENTEEN_LETTERS@host:104",
        "http://u:p@h/",
    ):
        with pytest.raises(InputError):
            Peer.from_options(address=address)
