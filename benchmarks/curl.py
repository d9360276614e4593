"""STOW-RS by curl, which is the client for coread and for its peer alike."""

import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from node.admin.accounts import add_token
from node.ledger.schema.monitor import Access
from node.net.web.multipart import DICOM_PARTS
from node.receive.stow import ROOT
from testbed.service import Service

_BOUNDARY = "5f0c1d6e-8a52-4b7e-9c33-2e71a4d9b608"


def sender_of(service: Service) -> tuple[str, str]:
    """Its DICOMweb address, and a new token for it."""
    token = add_token(service.ledger, "benchmark", "benchmark", Access.SENDER)
    return service.settings.monitor.url.rstrip("/") + ROOT, token


def write_body(path: Path, files: Iterable[bytes]) -> Path:
    with path.open("wb") as body:
        for file in files:
            head = f"Content-Type: application/dicom\r\nContent-Length: {len(file)}"
            body.writelines((f"--{_BOUNDARY}\r\n{head}\r\n\r\n".encode(), file, b"\r\n"))
        body.write(f"--{_BOUNDARY}--\r\n".encode())
    return path


def post(body: Path, url: str, token: str = "") -> float:
    """The seconds that the request takes."""
    headers = (
        f"Content-Type: {DICOM_PARTS}; boundary={_BOUNDARY}",
        "Accept: application/dicom+json",
        f"Authorization: Bearer {token}" if token else "Authorization:",
        "Expect:",
    )
    words = ["curl", "--disable", "--silent", "--noproxy", "*", "--request", "POST"]
    words += ["--write-out", "%{stderr}%{http_code} ", *(w for h in headers for w in ("-H", h))]
    words += ["--upload-file", str(body), url]
    start = time.perf_counter()
    done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    elapsed = time.perf_counter() - start
    if (codes := set(done.stderr.split())) != {b"200"}:
        raise RuntimeError(f"{url} answered {codes}")
    return elapsed
