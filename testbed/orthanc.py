"""A real Orthanc, with DICOMweb, on free ports."""

import json
import os
import shutil
import subprocess
import time
from io import BytesIO
from pathlib import Path

import httpx
from pydicom import Dataset, dcmread

from testbed.dcmtk import ENVIRONMENT
from testbed.ports import free_port

PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"


class Orthanc:
    """`with Orthanc(folder) as pacs`. `options` are Orthanc's own, such as `DicomTlsEnabled`.

    It can be stopped and started again, and keeps its ports and its studies.
    """

    def __init__(self, folder, *, ae_title="ORTHANC", **options):
        self.folder, self.ae_title = Path(folder), ae_title
        self.port, self.http_port = free_port(), free_port()
        self.address = f"{ae_title}@127.0.0.1:{self.port}"
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.dicomweb = f"{self.url}/dicom-web"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)
        self.process = None
        self.folder.mkdir(parents=True, exist_ok=True)
        config = {
            "StorageDirectory": str(self.folder / "storage"),
            "IndexDirectory": str(self.folder / "storage"),
            "DicomAet": ae_title,
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "HttpThreadsCount": 4,
            "Plugins": [PLUGIN],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            "DicomAlwaysAllowFind": True,
            "DicomAlwaysAllowGet": True,
            "DicomAlwaysAllowMove": True,
            "DicomModalitiesInDatabase": True,
            "UnknownSopClassAccepted": True,
            "OverwriteInstances": True,
            "SaveJobs": False,
        }
        (self.folder / "orthanc.json").write_text(json.dumps(config | options))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "orthanc.log").read_text(errors="replace")

    def start(self):
        program = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "these tests need Orthanc"
        with (self.folder / "orthanc.log").open("w") as log:
            self.process = subprocess.Popen(
                [program, self.folder / "orthanc.json"], stdout=log, stderr=log, env=ENVIRONMENT
            )
        deadline = time.monotonic() + 120
        while "Orthanc has started" not in self.log:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.05)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def know(self, ae_title, port, **options):
        """Tell it where an AE title listens, for forwarding, C-MOVE and commitment reports."""
        modality = {"AET": ae_title, "Host": "127.0.0.1", "Port": port}
        self.call("PUT", f"/modalities/{ae_title}", modality | options)

    def store(self, *items):
        """Datasets, files or folders. Returns Orthanc's ids of the instances."""
        ids = []
        for item in items:
            if isinstance(item, Dataset):
                item.save_as(encoded := BytesIO(), enforce_file_format=True)
                contents = [encoded.getvalue()]
            else:
                paths = sorted(Path(item).rglob("*")) if Path(item).is_dir() else [Path(item)]
                contents = (path.read_bytes() for path in paths if path.is_file())
            for content in contents:
                response = self.http.post("/instances", content=content)
                assert response.is_success, response.text
                ids.append(response.json()["ID"])
        return ids

    def forward(self, ae_title, ids, **options):
        """Send instances or studies, by Orthanc's ids, to an AE title that it knows."""
        return self.call("POST", f"/modalities/{ae_title}/store", {"Resources": ids} | options)

    def find(self, **query):
        """Orthanc's ids of the instances that match, such as `Modality="SEG"`."""
        return self.call("POST", "/tools/find", {"Level": "Instance", "Query": query})

    def datasets(self, **query):
        files = (self.http.get(f"/instances/{one}/file").content for one in self.find(**query))
        return [dcmread(BytesIO(content)) for content in files]

    def clear(self):
        for patient in self.call("GET", "/patients"):
            self.call("DELETE", f"/patients/{patient}")
