"""STOW-RS (PS3.18 10.5), one object to a request so that each has its own status."""

from io import BytesIO
from typing import BinaryIO

import httpx

from node.config.peer import Peer
from node.errors import NeverWorksError
from node.net.files import DicomFile
from node.net.status import CANNOT_UNDERSTAND, DUPLICATE, SUCCESS, SYNTAX_NOT_SUPPORTED, DimseStatus
from node.net.web.client import DICOM_JSON, check_response, json_values, not_dicomweb, read_json
from node.net.web.multipart import one_part

STORED, FAILED, OTHER_FAILURES = "00081199", "00081198", "0008119A"
FAILURE_REASON, WARNING_REASON = "00081197", "00081196"
_ABOUT_THE_OBJECT = (400, 409, 413, 415, 422)


class WebStore:
    """Stores files by STOW-RS."""

    def __init__(self, peer: Peer, client: httpx.Client) -> None:
        self._address, self._client, self._compressed = peer.address, client, peer.compressed
        self._refused_syntaxes: set[str] = set()

    def store(self, file: DicomFile) -> DimseStatus:
        """STOW-RS negotiates nothing, so a compressed file that is refused goes again without."""
        syntax, status = (
            file.transfer_syntax,
            DimseStatus(SYNTAX_NOT_SUPPORTED, "converting failed"),
        )
        if not file.is_compressed or (self._compressed and syntax not in self._refused_syntaxes):
            with file.path.open("rb") as opened:
                status = self._post(opened)
            if status.stored or not file.is_compressed:
                return status
        if (dataset := file.uncompressed()) is None:
            return status
        dataset.save_as(plain := BytesIO(), enforce_file_format=True)
        if (status := self._post(plain)).stored:
            self._refused_syntaxes.add(syntax)
        return status

    def _post(self, file: BinaryIO) -> DimseStatus:
        headers, body = one_part(file)
        headers["Accept"] = DICOM_JSON
        with self._client.stream("POST", "studies", headers=headers, content=body) as response:
            refused = response.status_code in _ABOUT_THE_OBJECT
            if not refused:
                check_response(response, self._address)
            try:
                answer = read_json(response, self._address)
            except NeverWorksError:
                if not refused:
                    raise  # a login page is no proof of storage
                answer = None
        for failed in json_values(answer, FAILED) + json_values(answer, OTHER_FAILURES):
            status = DimseStatus(_reason(failed, FAILURE_REASON, CANNOT_UNDERSTAND))
            return (
                status
                if status.code == DUPLICATE or not status.stored
                else DimseStatus(CANNOT_UNDERSTAND)
            )
        if refused:
            return DimseStatus(CANNOT_UNDERSTAND, f"HTTP {response.status_code}")
        for stored in json_values(answer, STORED):
            return DimseStatus(_reason(stored, WARNING_REASON, SUCCESS))
        if answer is None and response.status_code == httpx.codes.OK:
            return DimseStatus(SUCCESS)
        raise not_dicomweb(self._address)


def _reason(item: object, tag: str, default: int) -> int:
    return next((code for code in json_values(item, tag) if isinstance(code, int)), default)
