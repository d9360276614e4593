"""Answers good and bad, TLS, OAuth, the checks and the settings."""

import json
import logging
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from node.admin.checks import echo
from node.admin.configuration import in_force
from node.config import load_settings
from node.config.deliver import Destination
from node.errors import NeverWorksError, TryAgainError
from node.ledger.schema.operations import EventRow
from node.net.archive import archive_at
from node.net.messaging import probe
from pipelines.errors import InputError
from testbed.ports import free_port
from testbed.receivers import SECRET, FhirServer, Ris, serving
from tests.messages.results import Hospital, measured
from tests.support.certificates import self_signed
from tests.support.http import Endpoint


def ack(msa, more=""):
    return f"\x0bMSH|^~\\&|RIS||||20260101||ACK|1|P|2.5.1\rMSA|{msa}\r{more}\x1c\r"


@contextmanager
def answering(script, *, piece=2**16):
    """An MLLP server whose answer has the control id in place of `ID`."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(OSError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    message = b""
                    while not message.endswith(b"\x1c\r") and (more := connection.recv(2**16)):
                        message += more
                    answer = script.encode("latin-1").replace(b"ID", message.split(b"|")[9])
                    for start in range(0, len(answer), piece):
                        connection.sendall(answer[start : start + piece])
                        time.sleep(0.001)
                    if not script:
                        connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"mllp://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def outcome(folder, caplog, **destination):
    """The delivery after three attempts, of which nothing may name the patient or a secret."""
    caplog.set_level(logging.INFO, "coread")
    site = Hospital(folder, destination)
    site.analysed(measured(a=1))
    (row,) = site.send(rounds=3)
    said = [caplog.text, row.reason, json.dumps(in_force(site.settings))]
    said += (event.detail for event in site.rows(EventRow))
    assert not [text for text in said if "Doe" in text or "s3cret" in text]
    return row


NAMING = "ERR|||204^No Doé, Doe^HL70357|E||||Doe^Jane is unknown\r"
ACKS = {
    "AA in pieces": (ack("AA|ID"), "delivered", ""),
    "CA": (ack("CA|ID"), "delivered", ""),
    "other delimiters": (ack("AA|ID").replace("|", "#").replace("\r", "\r\n"), "delivered", ""),
    "after another's": (ack("AE|7") + ack("AA|ID"), "delivered", ""),
    "another's": (ack("AA|7"), "pending", "no acknowledgement of this control id"),
    "nobody's": (ack("AA|"), "pending", "no acknowledgement of this control id"),
    "AE": (ack("AE|ID|Doe^Jane", NAMING), "failed", "code 204 (unknown key identifier)"),
    "AR": (ack("AR||Doe^Jane", "ERR|||Doe\r"), "pending", "AR (application reject)."),
    "CR": (ack("CR|ID"), "failed", "CR (commit reject)"),
    "cut short": (ack("AA|ID")[:-3], "pending", "closed the connection"),
    "silence": ("", "pending", "did not acknowledge the message within"),
    "endless": ("Doe" * 2**19, "pending", "over 1 MB"),
}


@pytest.mark.parametrize("case", ACKS)
def test_only_a_positive_acknowledgement_of_this_message_delivers(tmp_path, caplog, case):
    script, state, reason = ACKS[case]
    with answering(script, piece=3 if "pieces" in case else 2**16) as address:
        row = outcome(tmp_path, caplog, address=address, timeout_s=30 if script else 0.1)
    assert row.state == state and reason in row.reason


ISSUES = {"issue": [{"code": "business-rule", "diagnostics": "Doe"}, {"code": "Doe"}, 7]}
PARTLY = {"type": "transaction-response", "entry": [{"response": {"status": "400 Doe"}}]}


@pytest.mark.parametrize(
    ("status", "body", "state", "reason"),
    [
        (422, json.dumps(ISSUES), "failed", "HTTP 422, business-rule."),
        (409, "Doe", "pending", "HTTP 409"),
        (200, "<html>Log in, Doe</html>", "pending", "no transaction response"),
        (200, json.dumps(PARTLY), "pending", "only a part"),
    ],
)
def test_only_a_transaction_response_delivers(tmp_path, caplog, status, body, state, reason):
    with Endpoint(status, body.encode()) as web:
        row = outcome(tmp_path, caplog, address=f"fhir+{web.url}", token="s3cret")
    assert row.state == state and reason in row.reason
    assert web.posts[0][0]["Authorization"] == "Bearer s3cret"


def test_both_go_under_tls_and_only_to_a_trusted_server(tmp_path, caplog):
    files = self_signed(tmp_path, "server")
    tls = {"trusted": files["certificate"]}
    with Ris(serving(files)) as ris, FhirServer(guarded=True, tls=serving(files)) as fhir:
        for name, to in (("ris", {}), ("fhir", {"oauth": fhir.oauth})):
            to["address"] = fhir.address if to else ris.address
            assert outcome(tmp_path / name, caplog, **to, tls=tls).state == "delivered"
            with pytest.raises((NeverWorksError, TryAgainError), match="certificate"):
                probe(Destination(name=name, **to, tls={}))


@pytest.mark.parametrize("secret_in", ["header", "body"])
def test_a_token_is_kept_until_it_is_refused(tmp_path, secret_in):
    with FhirServer(guarded=True) as fhir:
        oauth = fhir.oauth | {"secret_in": secret_in}
        site = Hospital(tmp_path, {"address": fhir.address, "oauth": oauth})
        for ml, issued in ((1, 1), (2, 1), (3, 2)):
            if ml == 3:
                fhir.clients.valid.clear()
            site.analysed(measured(a=ml))
            site.send()
            assert (fhir.shown(), fhir.clients.issued) == ([("P1", ml)], issued)


def test_dicomweb_renews_a_token_that_has_run_out(tmp_path):
    with FhirServer(guarded=True, life_s=0) as web:
        site = Hospital(tmp_path, {"address": f"{web.url}/dicom-web", "oauth": web.oauth})
        site.analysed(measured(a=1))
        assert [(row.state, row.attempts) for row in site.send()] == [("delivered", 1)]
        archive_at(site.settings.queried_pacs, "COREAD").echo()
        assert web.clients.issued == 2


def test_wrong_credentials_are_named_and_nothing_counts_as_sent(tmp_path, caplog):
    with FhirServer(guarded=True) as fhir:
        oauth = fhir.oauth | {"client_secret": f"{SECRET}?"}
        row = outcome(tmp_path, caplog, address=fhir.address, oauth=oauth)
    assert (row.state, row.receipt) == ("pending", "none")
    assert "token server" in row.reason and "401" in row.reason


def test_the_checks_try_each_and_leave_nothing():
    with Ris() as ris, FhirServer() as fhir:
        down = f"mllp://127.0.0.1:{free_port()}"
        listed = [{"name": to, "address": to} for to in (ris.address, fhir.address, down)]
        settings = load_settings(destinations=listed)
        to_ris, to_fhir, to_nobody = settings.destinations
        assert settings.queried_pacs is None
        assert "takes connections" in echo(settings, to_ris) and "R4" in echo(settings, to_fhir)
        with pytest.raises(TryAgainError, match="cannot be reached"):
            echo(settings, to_nobody)
        for change, fault in (({"rest": []}, "offer trans"), ({"fhirVersion": "5.0.0"}, "not a")):
            fhir.capabilities |= change
            with pytest.raises(NeverWorksError, match=fault):
                echo(settings, to_fhir)
    assert not ris.messages and not fhir.bundles


OAUTH = {"token_url": "http://login.example/t", "client_id": "c", "client_secret": SECRET}


@pytest.mark.parametrize(
    ("address", "more", "fault"),
    [
        ("mllp://ris", {}, "mllp://HOST:PORT"),
        ("mllp://ris:1", {"token": "s3cret"}, "FHIR and DICOMweb only"),
        ("mllp://ris:1", {"commitment": True}, "storage commitment"),
        ("mllp://ris:1", {"objects": ["sr"]}, "DICOM destinations only"),
        ("PACS@pacs:1", {"objects": ["message"]}, "not by objects"),
        ("PACS@pacs:1", {"hl7": {"sending_facility": "A"}}, "needs an mllp"),
        ("fhir+https://u:s3cret@ehr", {}, "no password"),
        ("fhir+http://ehr", {"tls": {}}, "https://"),
        ("fhir+https://ehr", {"oauth": OAUTH}, "token_url must begin with https"),
        ("fhir+http://ehr", {"oauth": OAUTH, "token": "t"}, "not two"),
        ("fhir+https://ehr", {"patient_systems": {"A": "1.2.3"}}, "patient_systems"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_start(address, more, fault):
    with pytest.raises(InputError, match=fault) as caught:
        load_settings(destinations=[{"name": "to", "address": address} | more])
    assert "s3cret" not in str(caught.value)
