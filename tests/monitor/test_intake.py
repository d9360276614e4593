"""What was turned away is named, and comes with the next step."""

import html
import re
import tomllib

from pynetdicom import AE
from pynetdicom.sop_class import Verification

from node.config import Settings
from node.ledger.schema.monitor import Access
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import QuarantineRow
from node.receive.admission import admit
from node.spool.incoming import InstanceOrigin
from testbed.service import eventually
from tests.support.monitor import MARKUP, monitoring, stow
from tests.support.parts import receiving, rows
from tests.support.toy import Case


def test_damaged_files_name_their_patients(monitor, tmp_path):
    web = monitor.with_token()
    for number in range(3):
        path = Case(tmp_path / str(number), f"BROKEN-{number}", patient_name=MARKUP).files[0]
        path.write_bytes(path.read_bytes()[:-500])
        stow(web, [path])
    eventually(lambda: len(rows(monitor.ledger, QuarantineRow)) == 3)
    page = web.get("/intake").text
    assert re.findall(r"<bdi>(BROKEN-\d)", page) == ["BROKEN-2", "BROKEN-1", "BROKEN-0"]
    assert (page.count("Send the study again"), "<b>" in page) == (3, False)
    assert web.get("/api/audit?limit=1").json()[0]["action"] == "viewed"


def test_the_entry_shown_for_an_unknown_sender_lets_it_in(tmp_path):
    known = {"senders": [{"ae_title": "PACS", "address": "127.0.0.1"}], "host": "127.0.0.1"}
    with monitoring(tmp_path, receive=known) as monitor:
        with receiving(monitor.ledger) as port:
            caller = AE('CT "2" at x')
            caller.add_requested_context(Verification)
            assert caller.associate("127.0.0.1", port, ae_title="COREAD").is_rejected
        page = monitor.with_token().get("/intake").text
    entry = tomllib.loads(html.unescape(re.search(r"<pre[^>]*>(.*?)</pre>", page, re.DOTALL)[1]))
    let_in = admit(Settings(**entry), 'CT "2" at x', "COREAD", "127.0.0.1")
    assert isinstance(let_in, InstanceOrigin)


def test_stow_refusals_are_listed_once(monitor, tmp_path):
    sender, file = monitor.with_token(Access.SENDER, "cloud"), Case(tmp_path, "ANY").files[:1]
    for _ in range(2):
        assert stow(monitor.client(), file).status_code == 401
    assert stow(monitor.with_token(Access.VIEWER), file).status_code == 403
    assert stow(sender, file, "/dicom-web/absent/studies").status_code == 404
    assert sender.post("/dicom-web/studies", json={}).status_code == 415
    assert stow(sender, file, "/dicom-web/studies/1.2.3").status_code == 409
    eventually(lambda: len(rows(monitor.ledger, EventRow, action="refused")) >= 5)
    page = monitor.with_token().get("/intake").text
    for words in (
        *("from 127.0.0.1 (401)", "Make a token", "viewer at 127.0.0.1 (403)"),
        *("cloud at 127.0.0.1 (404)", "must be multipart", "It belongs to another study"),
    ):
        assert page.count(words) == 1, words
