"""What people write in place of `coread collect`: DCMTK fetches, and a pydicom loop de-identifies.

`python collect_script.py TABLE OUT AET PORT DCMTK_FOLDER`. It removes a list of attributes and the
private ones, where coread keeps a list, and it syncs nothing.
"""

import csv
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

from pydicom import DataElement, Dataset, dcmread
from pydicom.uid import generate_uid

SALT = "the site's secret"
REMOVED = ("InstitutionAddress", "OtherPatientIDs", "PatientAddress", "DeviceSerialNumber")


def clean(dataset: Dataset, element: DataElement) -> None:
    if element.tag.is_private or element.keyword in REMOVED:
        del dataset[element.tag]
    elif element.VR in ("PN", "DA", "DT"):
        element.value = ""
    elif element.VR == "UI" and element.VM == 1 and element.value.is_private:
        element.value = generate_uid(entropy_srcs=[SALT, element.value])


def pseudonym(text: str) -> str:
    return hashlib.sha256(f"{SALT}{text}".encode()).hexdigest()[:16]


def collect(table: str, out: str, ae_title: str, port: str, dcmtk: str) -> None:
    def ask(tool: str, folder: str, *words: str) -> None:
        study = ("-S", "-k", "QueryRetrieveLevel=STUDY", "-od", folder, "-aec", ae_title)
        subprocess.run([Path(dcmtk, tool), *study, *words, "127.0.0.1", port], check=True)

    for row in csv.DictReader(Path(table).read_text().splitlines()):
        folder = Path(out, pseudonym(row["accession"]))
        folder.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as found, tempfile.TemporaryDirectory() as fetched:
            keys = ("-k", f"AccessionNumber={row['accession']}", "-k", "StudyInstanceUID")
            ask("findscu", found, "-q", "--extract", *keys)
            for match in Path(found).iterdir():
                study = f"StudyInstanceUID={dcmread(match).StudyInstanceUID}"
                ask("getscu", fetched, "--max-pdu", "131072", "--bit-preserving", "-k", study)
            for path in Path(fetched).iterdir():
                dataset = dcmread(path)
                dataset.walk(clean)
                dataset.PatientID = pseudonym(dataset.PatientID)
                dataset.AccessionNumber = folder.name
                dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
                dataset.save_as(folder / f"{dataset.SOPInstanceUID}.dcm")


if __name__ == "__main__":
    collect(*sys.argv[1:])
