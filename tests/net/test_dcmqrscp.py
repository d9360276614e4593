"""Query and retrieval against DCMTK's archive, which is stricter than Orthanc and says less."""

import subprocess
from contextlib import contextmanager

import pytest
from pydicom.uid import MRSpectroscopyStorage, UltrasoundImageStorage

from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from node.net.archive import archive_for
from node.receive.fetching import fetch
from node.route.retrieval import fetch_missing
from testbed.dcmtk import ENVIRONMENT, echoscu, storescu, tool
from testbed.ports import free_port
from testbed.service import eventually
from tests.support.objects import non_images, series, written
from tests.support.parts import new_ledger, receiving, rows

CONFIG = """
NetworkTCPPort = {port}
MaxPDUSize = 16384
MaxAssociations = 16
HostTable BEGIN
coread = (COREAD, 127.0.0.1, {our_port})
HostTable END
VendorTable BEGIN
VendorTable END
AETable BEGIN
QR {folder} RW (10, 10mb) ANY
AETable END
"""


@contextmanager
def dcmqrscp(folder, datasets, *options):
    """Gives a ledger whose archive holds the datasets."""
    port = free_port()
    ledger = new_ledger(folder, archive={"address": f"QR@127.0.0.1:{port}"})
    config = folder / "qr.cfg"
    config.write_text(CONFIG.format(port=port, our_port=ledger.settings.receive.port, folder="."))
    words = [tool("dcmqrscp"), "-c", config, *options]
    with subprocess.Popen(words, cwd=folder, env=ENVIRONMENT) as pacs:
        try:
            eventually(lambda: not echoscu(port, called="QR", check=False).returncode)
            storescu(port, written(folder / "in", datasets), called="QR")
            yield ledger
        finally:
            pacs.kill()


@pytest.mark.parametrize("options", [[], ["--disable-get"]])
def test_finds_and_fetches_with_or_without_c_get(options, tmp_path):
    with dcmqrscp(tmp_path, series(), *options) as ledger, receiving(ledger):
        archive = archive_for(ledger.settings)
        (study,) = archive.find_studies(patient_id="MRN-73519")
        (found,) = archive.find_series(study.uid)
        _, *rest = archive.find_instances(study.uid, found.uid)
        fetch(ledger, archive, study.uid, found.uid, rest)
        assert rows(ledger, StudyRow)[0].instance_count == 2
        fetch(ledger, archive, study.uid, found.uid)
    (row,) = rows(ledger, StudyRow)
    assert (row.instance_count, row.pushed, found.modality) == (3, False, "MR")


def test_goes_on_past_a_series_whose_class_it_does_not_state(tmp_path):
    images = series()
    study = {"StudyInstanceUID": images[0].StudyInstanceUID}
    ultrasound = series(2, sop_class=UltrasoundImageStorage, Modality="US", **study)
    spectra = non_images(1, MRSpectroscopyStorage, **study)
    with dcmqrscp(tmp_path, [*ultrasound, *spectra, *images]) as ledger:
        fetch_missing(ledger, archive_for(ledger.settings), study["StudyInstanceUID"], None)
    assert rows(ledger, StudyRow)[0].instance_count == 4
    (note,) = rows(ledger, EventRow, action="left out")
    assert note.detail == "2 objects that C-GET cannot fetch, of the class US."
