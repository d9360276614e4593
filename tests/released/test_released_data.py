"""A data folder from each release that changed a stored format. Never write one again.

Each holds a phantom whose ALT results await the destination `pacs`, eight acknowledged images that
the ledger lacks, and an installed model. From 0.2.0, an HL7 message awaits `ris` and there is a
reader's account. That of 0.2.1 is 0.2.0's, upgraded, with a liver result that only the PACS has.
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from pydicom import dcmread

from node.admin.accounts import verified_user
from node.analysis.model_store import SHIPPED, ModelStore
from node.ledger.results.forgotten import next_edition, unrecalled
from node.ledger.schema.jobs import FindingsRow, JobRow, ResultRow
from node.ledger.schema.studies import QuarantineRow, StudyRow
from node.route.stored import load_study
from testbed.receivers import Ris
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.support.parts import delivering, new_ledger, receiving, rows


@pytest.fixture(params=["0.1.0", "0.2.0", "0.2.1"])
def folder(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_every_image_is_there_the_unrecorded_ones_too(folder):
    with receiving(ledger := new_ledger(folder)):
        stored = [load_study(ledger, row.id).study for row in rows(ledger, StudyRow)]
    shapes = {study.patient.id: study.stacks[0].load().values.shape for study in stored}
    assert shapes == {"DONE": (8, 32, 32), "UNRECORDED": (8, 32, 32)}
    assert rows(ledger, QuarantineRow) == []


def test_results_that_were_waiting_go_out_unchanged(folder):
    with Recorder() as pacs:
        ledger = new_ledger(folder, destinations=[{"name": "pacs", "address": pacs.address}])
        objects = [row for row in rows(ledger, ResultRow) if row.kind != "message"]
        files = [ledger.settings.spool_dir / row.path for row in objects]
        with delivering(ledger):
            eventually(lambda: len(pacs.received) == 3)
    stored = list(map(dcmread, files))
    if stored[-1].file_meta.TransferSyntaxUID.is_compressed:  # which this PACS does not take
        stored[-1].decompress(generate_instance_uid=False)
    for one, expected in zip(pacs.received, stored, strict=True):
        assert {e.tag: e.value for e in one.dataset} == {e.tag: e.value for e in expected}
    (findings,) = rows(ledger, FindingsRow)
    assert findings.entry["regions"][0]["measurements"]["volume_ml"] == 3.648


@pytest.mark.parametrize("folder", ["0.2.0", "0.2.1"], indirect=True)
def test_a_waiting_message_goes_out_and_a_reader_logs_in(folder):
    with Ris() as ris:
        ledger = new_ledger(folder, destinations=[{"name": "ris", "address": ris.address}])
        with delivering(ledger):
            eventually(lambda: ris.messages)
    (message,) = ris.messages
    assert "PID|1||DONE" in str(message) and "|3.6" in str(message)
    assert verified_user(ledger, "reader", "a released password", "::1").access == "reader"


@pytest.mark.parametrize("folder", ["0.2.1"], indirect=True)
def test_a_result_that_only_the_pacs_has_is_still_to_be_replaced(folder):
    (study,) = rows(ledger := new_ledger(folder), StudyRow)
    with ledger.read() as tx:
        assert [row.series_number for row in unrecalled(tx, study.id, "liver")] == [9102]
        assert next_edition(tx, study.id, "liver") == 3


@pytest.mark.parametrize("folder", ["0.1.0"], indirect=True)
def test_old_names_are_searchable_and_a_kept_back_result_is_known_as_that(folder):
    with closing(sqlite3.connect(folder / "data" / "ledger.sqlite")) as old, old:
        old.execute("UPDATE studies SET patient_name = 'GARCÍA^ANA'")
        old.execute("UPDATE jobs SET release = 'silent'")
        old.execute("UPDATE events SET action = 'not approved' WHERE action = 'done'")
    ledger = new_ledger(folder)
    assert {study.search_name for study in rows(ledger, StudyRow)} == {"garcia^ana"}
    assert [job.release for job in rows(ledger, JobRow)] == ["kept-back"]


def test_the_installed_model_opens(folder):
    installed = ModelStore(new_ledger(folder).settings.models_dir).installed("alt")
    assert [one.card.provenance for one in installed if one.id != SHIPPED] == ["public-data"]
