import random
import socket
import threading
from contextlib import closing, contextmanager, suppress
from typing import Annotated

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Header, HTTPException
from pydicom import dcmread

from node.config.peer import Peer
from node.ledger.schema.studies import InstanceRow, OriginRow, QuarantineRow, StudyRow
from node.net.sending import send_files
from node.net.web.multipart import PartReader
from node.receive.indexer import Indexer
from node.receive.receiver import Receiver
from node.receive.stow import stow_router
from node.receive.uploads import Uploads
from node.spool.files import Spool
from node.spool.inbox import unrecorded_files
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError
from testbed.orthanc import Orthanc
from testbed.ports import free_port
from testbed.service import eventually
from tests.receive.test_associations import mutated
from tests.support.monitor import monitoring, stow
from tests.support.objects import encoded, series, written
from tests.support.parts import new_ledger, receiving, rows

TOKEN = {"Authorization": "Bearer sesame"}
MULTIPART = TOKEN | {"Content-Type": 'multipart/related; type="application/dicom"; boundary="b"'}


def who(authorization: Annotated[str, Header()] = ""):
    if authorization != TOKEN["Authorization"]:
        raise HTTPException(401)
    return "router"


def body(*files):
    parts = (b"--b\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files)
    return b"".join(parts) + b"--b--\r\n"


@pytest.fixture
def ledger(tmp_path):
    return new_ledger(tmp_path, receive={"max_object_mb": 1})


@contextmanager
def serving(ledger):
    app, port, uploads = FastAPI(), free_port(), Uploads(ledger)
    app.include_router(stow_router(uploads, who))
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    eventually(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{port}/dicom-web"
    finally:
        server.should_exit = True
        thread.join()
        uploads.close()


@pytest.fixture
def url(ledger):
    with serving(ledger) as address:
        yield address


def until_recorded(ledger):
    eventually(lambda: not unrecorded_files(Spool(ledger.settings.spool_dir)))


def post(url, content, headers=MULTIPART):
    return httpx.post(url, content=content, headers=headers, timeout=120, trust_env=False)


def test_orthanc_stores_a_study_and_asks_for_a_pipeline(ledger, url, tmp_path):
    images = series(side=400)
    with Orthanc(tmp_path / "orthanc") as pacs:
        pacs.call("PUT", "/dicom-web/servers/alt", {"Url": f"{url}/alt/", "HttpHeaders": TOKEN})
        pacs.call("POST", "/dicom-web/servers/alt/stow", {"Resources": pacs.store(*images)})
    until_recorded(ledger)
    stored = [dcmread(ledger.settings.spool_dir / row.path) for row in rows(ledger, InstanceRow)]
    assert sorted(stored, key=lambda image: image.InstanceNumber) == images
    assert rows(ledger, OriginRow, calling_ae="ROUTER", called_ae="COREAD_ALT")


def test_send_speaks_stow(ledger, url, tmp_path):
    folder = written(tmp_path / "in", [*series(2), *series(1, side=1024)])
    report = send_files([folder], Peer(address=url, token="sesame"))
    until_recorded(ledger)
    assert (report.sent, report.failed, len(rows(ledger, InstanceRow))) == (2, 1, 2)
    assert "A700" in next(iter(report.problems))


def test_each_part_has_its_own_outcome(ledger, url):
    (good, cut), (foreign,) = series(2), series(1)
    files = (encoded(good), encoded(cut)[:-9], encoded(foreign), b"not DICOM")
    response = post(f"{url}/studies/{good.StudyInstanceUID}", body(*files))
    assert (response.status_code, response.headers["Content-Type"]) == (
        202,
        "application/dicom+json",
    )
    stored, (failed,), (other,) = (
        response.json()[tag]["Value"] for tag in ("00081199", "00081198", "0008119A")
    )
    assert [item.get("00081196", {}).get("Value") for item in stored] == [None, [0xB007]]
    assert failed["00081155"]["Value"] == [foreign.SOPInstanceUID]
    assert (failed["00081197"]["Value"], other["00081197"]["Value"]) == ([0xA900], [0xC000])
    until_recorded(ledger)
    assert len(rows(ledger, InstanceRow)) == len(rows(ledger, QuarantineRow)) == 1


def test_bad_requests_store_nothing(ledger, url):
    whole = body(encoded(*series(1, side=300)))
    for code, path, content, headers in (
        (401, "studies", whole, MULTIPART | {"Authorization": ""}),
        (404, "nothing/studies", whole, MULTIPART),
        (415, "studies", whole, TOKEN),
        (400, "studies", whole[:-100], MULTIPART),
        (400, "studies", b"", MULTIPART),
        (409, "studies", body(b"", b"x"), MULTIPART),
    ):
        assert post(f"{url}/{path}", content, headers).status_code == code
    spool = ledger.settings.spool_dir
    eventually(lambda: {path.suffix for path in spool.rglob("*") if path.is_file()} == {".lock"})


def test_a_request_for_each_image_keeps_each_ones_title_and_study(ledger, url):
    ours, (foreign,) = series(6), series(1)
    with httpx.Client(base_url=url, headers=MULTIPART, trust_env=False) as web:

        def code(path, image):
            return web.post(path, content=body(encoded(image))).status_code

        narrow = f"studies/{ours[0].StudyInstanceUID}"
        assert [code(narrow, image) for image in (*ours, foreign)] == [200] * 6 + [409]
        assert (code("studies", foreign), code("alt/studies", foreign)) == (200, 200)
    until_recorded(ledger)
    assert [study.instance_count for study in rows(ledger, StudyRow)] == [6, 1]
    titles = {(origin.study_id, origin.called_ae) for origin in rows(ledger, OriginRow)}
    assert titles == {(1, "COREAD"), (2, "COREAD"), (2, "COREAD_ALT")}


def test_a_study_is_let_go_after_its_last_request(tmp_path):
    ledger = new_ledger(tmp_path, receive={"hold_open_s": 3600}, routing={"settle_s": 0})
    with serving(ledger) as url:
        post(f"{url}/studies", body(encoded(*series(1)))).raise_for_status()
        eventually(lambda: [s for s in rows(ledger, StudyRow) if s.route_at <= ledger.clock()])


def test_stopping_records_what_was_acknowledged_and_leaves_no_inbox(ledger):
    with serving(ledger) as url:
        for image in series(3):
            post(f"{url}/studies", body(encoded(image))).raise_for_status()
    assert len(rows(ledger, InstanceRow)) == 3
    assert not list(ledger.settings.spool_dir.glob("inbox/*"))


def test_a_monitor_whose_recorder_died_fails_and_its_objects_are_recovered(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="has died"):
        patch.setattr(Indexer, "_run", lambda _: None)
        with monitoring(tmp_path) as monitor:
            files = written(tmp_path / "in", series(2)).iterdir()
            assert stow(monitor.with_token(), files).status_code == 200
    with receiving(monitor.ledger):
        assert len(rows(monitor.ledger, InstanceRow)) == 2


def test_a_faulty_spool_refuses_uploads_until_it_is_mended(ledger, url):
    whole = body(encoded(*series(1)))
    ledger.settings.spool_dir.touch()
    assert post(f"{url}/studies", whole).status_code == 503
    ledger.settings.spool_dir.unlink()
    assert post(f"{url}/studies", whole).status_code == 200


def test_a_stalled_upload_keeps_its_place_until_it_ends(tmp_path):
    ledger, whole = new_ledger(tmp_path, receive={"max_associations": 1}), body(b"x")
    head = "".join(f"{name}: {value}\r\n" for name, value in MULTIPART.items())
    with serving(ledger) as url:
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as stalled:
            start = "POST /dicom-web/studies HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\n"
            stalled.sendall(f"{start}{head}\r\n".encode())
            eventually(lambda: list(ledger.settings.spool_dir.glob("inbox/*")))
            eventually(lambda: post(f"{url}/studies", whole).status_code == 503)
        eventually(lambda: post(f"{url}/studies", whole).status_code == 409)


def test_fuzzed_bodies_raise_only_input_errors(ledger):
    chance, whole, statuses = random.Random(5), body(encoded(*series(1, side=2))), set()
    with Receiver(ledger) as intake, intake.session(InstanceOrigin("FUZZ", "COREAD")) as push:
        for _ in range(200):
            content, cut = mutated(whole, chance), chance.randrange(len(whole))
            with suppress(InputError), closing(PartReader(b"b", push.open_sink)) as parts:
                parts.write(content[:cut])
                parts.write(content[cut:])
                parts.finish()
                statuses |= {status.code for _, status in parts.outcomes}
    assert statuses == {0, 0xB007, 0xC000}
    assert not list(ledger.settings.spool_dir.glob("inbox/*"))
