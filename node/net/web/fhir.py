"""Posts transactions to a FHIR R4 server, and asks what it can do."""

from typing import Any, Self

import httpx

from node.config.peer import Peer
from node.errors import NeverWorksError, TryAgainError
from node.net.status import Refusal
from node.net.web.client import check_response, peer_client, reaching, read_json

FHIR_JSON = "application/fhir+json"

# With whether the fault lies in the transaction; a conflict may be with another writer.
_REFUSED = {400: True, 409: False, 412: False, 413: True, 422: True}
_ISSUES = (
    *("invalid", "structure", "required", "value", "invariant", "processing", "not-supported"),
    *("duplicate", "multiple-matches", "not-found", "too-long", "code-invalid", "extension"),
    *("too-costly", "business-rule", "conflict"),
)


class FhirConnection:
    """A client on a FHIR server's base."""

    def __init__(self, peer: Peer) -> None:
        self._address, self._base = peer.address, peer.url.rstrip("/")
        self._client = peer_client(peer)
        self._client.headers["Accept"] = FHIR_JSON

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def send(self, message: bytes) -> Refusal | None:
        """None if the transaction was carried out."""
        headers = {"Content-Type": f"{FHIR_JSON}; charset=utf-8", "Prefer": "return=minimal"}
        posting = self._client.stream("POST", self._base, headers=headers, content=message)
        with reaching(self._address), posting as response:
            if response.status_code not in _REFUSED:
                check_response(response, self._address)
            answer = self._resource(response)
        if (code := response.status_code) in _REFUSED:
            # An issue's text may name the patient, so only its type is repeated.
            types = [issue.get("code") for issue in _objects(answer, "issue")]
            known = "".join(f", {one}" for one in _ISSUES if one in types)
            return Refusal(f"HTTP {code}{known}", _REFUSED[code])
        outcomes = [
            one for entry in _objects(answer, "entry") for one in _objects(entry, "response")
        ]
        if answer.get("type") != "transaction-response" or not outcomes:
            raise TryAgainError(f"{self._address} gave no transaction response. Is it the base?")
        if not all(str(outcome.get("status")).startswith("2") for outcome in outcomes):
            raise TryAgainError(f"{self._address} carried out only a part of the transaction.")
        return None

    def check_capabilities(self) -> None:
        """Raise unless the server says that it is R4 and takes transactions."""
        asking = self._client.stream("GET", f"{self._base}/metadata")
        with reaching(self._address), asking as response:
            check_response(response, self._address)
            statement = self._resource(response)
        if statement.get("resourceType") != "CapabilityStatement":
            raise NeverWorksError(f"{self._address} gave no capability statement. Is it the base?")
        if not str(statement.get("fhirVersion")).startswith(("4.0", "4.3")):
            raise NeverWorksError(f"{self._address} is not a FHIR R4 server.")
        offered = (
            one for rest in _objects(statement, "rest") for one in _objects(rest, "interaction")
        )
        if not any(interaction.get("code") == "transaction" for interaction in offered):
            raise NeverWorksError(f"{self._address} does not offer transactions.")

    def _resource(self, response: httpx.Response) -> dict[str, Any]:
        try:
            answer = read_json(response, self._address)
        except NeverWorksError:
            return {}
        return answer if isinstance(answer, dict) else {}


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    value = parent.get(key)
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]
