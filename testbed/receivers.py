"""A RIS on python-hl7's MLLP server, and a FHIR server with oauthlib's token endpoint."""

import asyncio
import json
import ssl
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote_plus

from fhir.resources.R4B.bundle import Bundle
from hl7.mllp import start_hl7_server
from oauthlib.oauth2 import BackendApplicationServer, RequestValidator

SECRET = "s3cret: 100%+"


class Ris:
    """`behaviour` is `take`, `refuse`, or `lose`, which files a message and gives no answer."""

    def __init__(self, tls=None):
        self.messages, self.reports, self.behaviour = [], {}, "take"
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            start_hl7_server(self._serve, "127.0.0.1", 0, encoding="utf-8", ssl=tls, limit=2**22)
        )
        self.address = f"mllp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()

    async def _serve(self, reader, writer):
        try:
            message = await reader.readmessage()
            if self.behaviour != "refuse":
                self._file(message)
            if self.behaviour != "lose":
                writer.writemessage(message.create_ack("AA" if self.behaviour == "take" else "AR"))
                await writer.drain()
        except asyncio.IncompleteReadError:
            pass
        finally:
            writer.close()

    def _file(self, message):
        """It changes only the observations that a message names."""
        self.messages.append(message)
        report = self.reports.setdefault((message["PID.3"], message["OBR.3"]), {})
        for obx in message.segments("OBX"):
            key = (str(obx[3][0][0]), str(obx[4]))
            if str(obx[11]) in "DW":
                report.pop(key, None)
            else:
                report[key] = (str(obx[2]), str(obx[5]))

    def shown(self):
        """Each number that a reader would see, with its patient."""
        return sorted(
            (patient, float(value))
            for (patient, _), report in self.reports.items()
            for kind, value in report.values()
            if kind == "NM"
        )

    def statuses(self):
        return [message["OBR.25"] for message in self.messages]


class FhirServer(ThreadingHTTPServer):
    """It behaves as `Ris` does. With `guarded` it wants a token of its own."""

    def __init__(self, *, guarded=False, life_s=3600, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.address = f"fhir+{self.url}/r4"
        self.resources, self.bundles, self.behaviour = {}, [], "take"
        self.guarded, self.clients = guarded, _Clients()
        self.tokens = BackendApplicationServer(self.clients, token_expires_in=lambda _: life_s)
        self.oauth = {"token_url": f"{self.url}/token", "client_id": "co:read"}
        self.oauth |= {"client_secret": SECRET, "scope": "system/*.write"}
        self.capabilities = {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"}
        self.capabilities["rest"] = [{"mode": "server", "interaction": [{"code": "transaction"}]}]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def carry_out(self, body):
        assert Bundle.model_validate_json(body).type == "transaction"
        self.bundles.append(body)
        entries = json.loads(body)["entry"]
        assert len({entry["request"]["url"] for entry in entries}) == len(entries)
        for entry in entries:
            resource, (kind, query) = entry["resource"], entry["request"]["url"].split("?")
            own = "{system}|{value}".format(**resource["identifier"][0])
            assert (entry["request"]["method"], kind) == ("PUT", resource["resourceType"])
            assert parse_qs(query) == {"identifier": [own]}
            self.resources[kind, own] = resource
        answers = [{"response": {"status": "200 OK"}} for _ in entries]
        return {"resourceType": "Bundle", "type": "transaction-response", "entry": answers}

    def shown(self):
        return sorted(
            (one["subject"]["identifier"]["value"], one["valueQuantity"]["value"])
            for one in self.resources.values()
            if "valueQuantity" in one and one["status"] == "preliminary"
        )

    def statuses(self):
        return [one["status"] for (kind, _), one in self.resources.items() if kind != "Observation"]


class _Clients(RequestValidator):
    def __init__(self):
        self.issued, self.valid = 0, set()

    def authenticate_client(self, request):
        given = [request.client_id, request.client_secret]
        if basic := request.headers.get("Authorization"):
            given = [unquote_plus(part) for part in b64decode(basic[6:]).decode().split(":")]
        request.client = SimpleNamespace(client_id=given[0])
        return given == ["co:read", SECRET]

    def validate_grant_type(self, client_id, grant_type, *_):
        return grant_type == "client_credentials"

    def validate_scopes(self, client_id, scopes, *_):
        return scopes == ["system/*.write"]

    def save_bearer_token(self, token, *_):
        self.issued += 1
        self.valid.add(f"Bearer {token['access_token']}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/token":
            _, answer, status = server.tokens.create_token_response(
                server.oauth["token_url"], "POST", body.decode(), dict(self.headers)
            )
            self._answer(status, json.loads(answer))
        elif server.guarded and self.headers["Authorization"] not in server.clients.valid:
            self._answer(401, {})
        elif self.path == "/r4/metadata":
            self._answer(200, server.capabilities)
        elif self.path.startswith("/dicom-web/studies"):
            self._answer(200, {"00081199": {"Value": [{}]}} if body else [])
        elif self.path != "/r4" or server.behaviour == "refuse":
            self._answer(503, {})
        else:
            answer = server.carry_out(body)
            if server.behaviour == "take":
                self._answer(200, answer)

    do_GET = do_POST

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serving(files):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(files["certificate"], files["private_key"])
    return context
