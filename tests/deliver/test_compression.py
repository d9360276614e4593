"""Results are stored and sent compressed, and reach a peer that takes nothing compressed."""

import subprocess
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, JPEG2000Lossless

from node.config.peer import Peer
from node.ledger.results.files import store_results
from node.net.sending import send_files
from node.results.author import Author
from node.results.drawing.pages import Letterhead, draw_findings
from node.results.encode import encode_findings
from pipelines.imaging import Grid
from testbed import dcmtk
from testbed.ports import free_port
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.results import scenes
from tests.support.http import Endpoint
from tests.support.parts import new_ledger
from tests.support.validators import dciodvfy_errors


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The files of a SEG and a key image in the spool, each with the pixels that it must hold."""
    folder = tmp_path_factory.mktemp("stored")
    study = scenes.mr_study(folder / "study", Grid.axial((8, 512, 512), (4, 1, 1)))
    (stack,) = study.stacks
    mask = scenes.block(stack.grid, (0, 3, 2), (8, 80, 60))
    findings = replace(
        scenes.findings_on(stack), regions=(scenes.region("A", stack, mask),), maps=()
    )
    context, settings = scenes.context_of(study), new_ledger(folder).settings
    objects = encode_findings(findings, context, ["seg", "key-image"])[:2]
    rows = store_results(settings, 1, study.uid, objects)
    letterhead = Letterhead.of(Author.of(findings, context))
    page = draw_findings(
        findings, letterhead, ["This study is a synthetic phantom, not a patient."]
    )
    pixels = objects[0].dataset.pixel_array, np.asarray(page[0])
    return {settings.spool_dir / row.path: one for row, one in zip(rows, pixels, strict=True)}


def assert_whole_and_plain(datasets, stored):
    by_uid = {one.SOPInstanceUID: one for one in datasets}
    for path, pixels in stored.items():
        received = by_uid[dcmread(path).SOPInstanceUID]
        assert received.file_meta.TransferSyntaxUID.name.endswith("cit VR Little Endian")
        assert not received.file_meta.TransferSyntaxUID.is_deflated
        assert received.PhotometricInterpretation in ("RGB", "MONOCHROME2")
        assert np.array_equal(received.pixel_array, pixels)


def test_the_spool_holds_them_compressed_and_a_willing_peer_gets_them_so(stored):
    syntaxes = [DeflatedExplicitVRLittleEndian, JPEG2000Lossless]
    with Recorder(syntaxes=[*syntaxes, ExplicitVRLittleEndian]) as pacs:
        for path in stored:
            send_files([path], Peer(address=pacs.address))
        assert [one.transfer_syntax for one in pacs.received] == syntaxes
        for received, (path, pixels) in zip(pacs.received, stored.items(), strict=True):
            assert np.array_equal(received.dataset.pixel_array, pixels)
            assert path.stat().st_size < pixels.size / 6
        send_files(stored, Peer(address=pacs.address, compressed=False))
        assert_whole_and_plain([one.dataset for one in pacs.received[2:]], stored)


@pytest.mark.parametrize("accepting", ["+x=", "+xi"])
def test_dcmtk_that_takes_only_uncompressed_gets_the_same_pixels(accepting, stored, tmp_path):
    port = free_port()
    words = [dcmtk.tool("storescp"), accepting, "-od", tmp_path, str(port)]
    with subprocess.Popen(words) as storescp:
        try:
            eventually(lambda: dcmtk.echoscu(port, check=False).returncode == 0)
            assert send_files(stored, Peer(address=f"ANY@127.0.0.1:{port}")).sent == 2
        finally:
            storescp.kill()
    assert_whole_and_plain(map(dcmread, tmp_path.iterdir()), stored)
    assert [dciodvfy_errors(path) for path in tmp_path.iterdir()] == [[], []]


class OnlyUncompressed(Endpoint):
    """Its answer turns on the post that came last: the first try of each file is refused."""

    @property
    def answer(self):
        return (200 if len(self.posts) % 2 else 415), b""

    @answer.setter
    def answer(self, _):
        pass


def test_stow_sends_again_uncompressed_what_was_refused(stored):
    with OnlyUncompressed() as web:
        assert send_files(stored, Peer(address=web.url)).sent == 2
    parts = [body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0] for _, body in web.posts]
    assert set(parts[::2]) == {path.read_bytes() for path in stored}
    assert_whole_and_plain([dcmread(BytesIO(part)) for part in parts[1::2]], stored)
