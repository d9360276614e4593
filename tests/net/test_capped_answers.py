"""A PACS that lists only so many matches, and may not say so, hides nothing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from node.config.peer import Peer
from node.ledger.schema.studies import InstanceRow
from node.net.archive import archive_at, archive_for
from node.net.query_retrieve import CappedError
from node.receive.fetching import fetch
from node.route.retrieval import fetch_missing
from testbed.orthanc import Orthanc
from tests.support.objects import series
from tests.support.parts import new_ledger, rows

IMAGES = series(12, PatientID="many images")
STUDY, SERIES = IMAGES[0].StudyInstanceUID, IMAGES[0].SeriesInstanceUID
OTHER_SERIES = [series(2, PatientID="many images", StudyInstanceUID=STUDY) for _ in range(7)]
VISITS = [series(1, PatientID="P", StudyDate=f"{2000 + n // 2}0101")[0] for n in range(17)]


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    limits = {"LimitFindInstances": 4, "LimitFindResults": 4}
    with Orthanc(tmp_path_factory.mktemp("orthanc"), **limits) as orthanc:
        orthanc.store(*IMAGES, *VISITS, *(one for other in OTHER_SERIES for one in other))
        yield orthanc


def test_orthancs_find_limit_hides_nothing_from_dicomweb(pacs):
    archive = archive_at(Peer(address=pacs.dicomweb), "COREAD")
    assert set(archive.find_instances(STUDY, SERIES)) == {one.SOPInstanceUID for one in IMAGES}
    found = archive.find_series(STUDY)
    assert sorted((one.modality, one.instance_count) for one in found) == [("MR", 2)] * 7 + [
        ("MR", 12)
    ]
    studies = {study.uid for study in archive.find_studies(patient_id="P")}
    assert studies == {one.StudyInstanceUID for one in VISITS}


def test_a_c_find_that_was_cut_short_says_so(pacs):
    with pytest.raises(CappedError, match="find limit"):
        archive_at(Peer(address=pacs.address), "COREAD").find_studies(patient_id="P")


def test_a_series_too_long_to_list_is_completed(pacs, tmp_path):
    images = series(8, PatientID="long")
    pacs.store(*images)
    ledger = new_ledger(tmp_path, archive={"address": pacs.address})
    archive, first = archive_for(ledger.settings), images[0]
    fetch(ledger, archive, first.StudyInstanceUID, first.SeriesInstanceUID, [first.SOPInstanceUID])
    fetch_missing(ledger, archive, first.StudyInstanceUID, None)
    assert len(rows(ledger, InstanceRow)) == 8


class _ShortPages(BaseHTTPRequestHandler):
    """250 instances, 100 at a time, with no Warning header."""

    def do_GET(self):
        url = urlsplit(self.path)
        offset = int(parse_qs(url.query).get("offset", [0])[0])
        numbers = range(250)[offset:][:100] if url.path.endswith("instances") else ()
        self.send_response(200)
        self.end_headers()
        matches = [{"00080018": {"Value": [f"1.2.{number}"]}} for number in numbers]
        self.wfile.write(json.dumps(matches).encode())

    def log_message(self, *_):
        pass


def test_a_page_shorter_than_we_asked_for_is_not_the_last():
    with HTTPServer(("127.0.0.1", 0), _ShortPages) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        archive = archive_at(Peer(address=f"http://127.0.0.1:{server.server_port}"), "COREAD")
        try:
            assert len(archive.find_instances("1.2", "1.3")) == 250
        finally:
            server.shutdown()
