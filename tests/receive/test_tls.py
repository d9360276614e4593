"""DICOM TLS both ways, with client certificates, against DCMTK and Orthanc."""

import pytest

from node.config.peer import Peer
from node.config.tls import ServerTls
from node.errors import NeverWorksError, TryAgainError
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow
from node.net.archive import archive_at
from node.receive.fetching import fetch
from pipelines.errors import InputError
from testbed.dcmtk import echoscu, storescu
from testbed.orthanc import Orthanc
from tests.deliver.results import destination, finish_job, settled, states
from tests.support.certificates import self_signed
from tests.support.http import Endpoint
from tests.support.objects import series, written
from tests.support.parts import delivering, new_ledger, receiving, rows
from tests.support.wire import Wire


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {name: self_signed(folder, name) for name in ("ours", "pacs", "stranger")}


def trusting(keys, own, other):
    return keys[own] | {"trusted": keys[other]["certificate"]}


def test_only_a_trusted_certificate_gets_in_and_silence_blocks_nobody(keys, tmp_path):
    def shown_by(name):
        own = ["+tls", keys[name]["private_key"], keys[name]["certificate"]] if name else ["+tla"]
        return [*own, "+cf", keys["ours"]["certificate"]]

    tls = trusting(keys, "ours", "pacs")
    ledger = new_ledger(tmp_path, receive={"tls": tls, "request_timeout_s": 600})
    with receiving(ledger) as port, Wire(port, associate=False):
        storescu(port, written(tmp_path / "in", series(side=512)), options=shown_by("pacs"))
        for options in (shown_by("stranger"), shown_by(None), ()):
            assert echoscu(port, options=options, check=False).returncode
    assert len(rows(ledger, InstanceRow)) == 3
    refusals = " ".join(line.detail for line in rows(ledger, EventRow, action="refused"))
    assert "CERTIFICATE_VERIFY_FAILED" in refusals


def test_we_store_and_fetch_over_tls_and_check_who_answers(keys, tmp_path):
    options = {
        "DicomTlsEnabled": True,
        "DicomTlsCertificate": str(keys["pacs"]["certificate"]),
        "DicomTlsPrivateKey": str(keys["pacs"]["private_key"]),
        "DicomTlsTrustedCertificates": str(keys["ours"]["certificate"]),
    }
    with Orthanc(tmp_path / "orthanc", **options) as pacs:
        tls = trusting(keys, "ours", "pacs")
        ledger = new_ledger(tmp_path, destinations=[destination(pacs.address, tls=tls)])
        finish_job(ledger)
        with delivering(ledger):
            assert states(settled(ledger)) == ["delivered"] * 3
        pacs.store(*(images := series(side=512)))
        archive = archive_at(ledger.settings.queried_pacs, "COREAD")
        fetch(ledger, archive, images[0].StudyInstanceUID, images[0].SeriesInstanceUID)
        assert len(rows(ledger, InstanceRow)) == 3

        for wrong in (trusting(keys, "ours", "stranger"), tls | {"server_name": "elsewhere"}, {}):
            with pytest.raises(NeverWorksError, match="not trusted"):
                archive_at(Peer(address=pacs.address, tls=wrong), "COREAD").echo()
        for unwelcome in (trusting(keys, "stranger", "pacs"), None):
            with pytest.raises(TryAgainError):
                archive_at(Peer(address=pacs.address, tls=unwelcome), "COREAD").echo()


def test_dicomweb_over_https_with_a_client_certificate(keys):
    web = Endpoint(200, b"[]")
    web.socket = ServerTls(**trusting(keys, "pacs", "ours")).context().wrap_socket(web.socket, True)
    with web:
        url = web.url.replace("http", "https")
        archive_at(Peer(address=url, tls=trusting(keys, "ours", "pacs")), "COREAD").echo()
        for wrong in (trusting(keys, "stranger", "pacs"), trusting(keys, "ours", "stranger"), None):
            with pytest.raises(TryAgainError):
                archive_at(Peer(address=url, tls=wrong), "COREAD").echo()
    assert len(web.posts) == 1


def test_a_missing_certificate_stops_the_start(tmp_path):
    ledger = new_ledger(tmp_path, receive={"tls": {"certificate": tmp_path / "absent.pem"}})
    with pytest.raises(InputError, match=r"absent\.pem"), receiving(ledger):
        pass
