"""Objects that come a second time, through the real receiver, router and ALT pipeline."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from pydicom import dcmread
from pydicom.uid import generate_uid

from node.ledger import commands
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import InstanceRow, QuarantineRow, StudyRow
from node.ledger.studies.retention import apply_retention
from node.receive.receiver import store_object
from node.spool.files import Spool
from node.spool.incoming import InstanceOrigin
from pipelines.alt.pipeline import Alt
from pipelines.imaging.study import Kind
from testbed.recorder import Recorder
from tests.support.copies import add_private_tag, converted, edited
from tests.support.objects import series, written
from tests.support.parts import rows
from tests.support.toy import Case
from tests.traffic.stepping import SteppedService

DAY_S = 86_400
LOSSY = ("dcmcjpls", "+en", "+un")


class Desk:
    """A service that has answered one study."""

    def __init__(self, folder, monkeypatch, pacs):
        kinds = ["seg", "sr", "key-image", "presentation-state"]
        to = {"name": "pacs", "address": pacs.address, "objects": kinds}
        self.service = SteppedService(folder / "data", monkeypatch, destinations=[to])
        self.ledger, self.pacs = self.service.ledger, pacs
        self.case = Case(folder / "case", kind=Kind.T1)
        self.images, self.outline = self.case.files, self.case.outline()
        self.folder = Spool(self.ledger.settings.spool_dir).study_dir(self.case.uid)

    def store(self, *files):
        for path in files:
            store_object(self.ledger, path.read_bytes(), InstanceOrigin("PACS", "COREAD_ALT"))

    def push(self, *files):
        """Returns how many objects the PACS then gets."""
        before = len(self.pacs.received)
        self.store(*files)
        self.service.run_for(11, 70, 2000)
        return len(self.pacs.received) - before

    def expire(self):
        self.service.run_for(31 * DAY_S)
        assert not list(self.folder.glob("*.dcm"))

    def assert_files_are_counted(self):
        (study,) = rows(self.ledger, StudyRow, uid=self.case.uid)
        assert study.size_bytes == sum(path.stat().st_size for path in self.folder.glob("*.dcm"))

    def kept(self):
        spool = self.ledger.settings.spool_dir
        return {row.sop_uid: dcmread(spool / row.path) for row in rows(self.ledger, InstanceRow)}


@pytest.fixture
def desk(tmp_path, monkeypatch):
    with Recorder() as pacs:
        yield Desk(tmp_path, monkeypatch, pacs)


def brighter(dataset):
    dataset.PixelData = (dataset.pixel_array + 1).tobytes()


@pytest.mark.parametrize("expired", [False, True])
def test_copies_start_nothing_and_changed_pixels_do(desk, tmp_path, expired):
    assert desk.push(*desk.images, desk.outline)
    outline = converted([desk.outline], tmp_path, "dcmconv", "+ti")
    for command in (("dcmcjpeg", "+e1"), LOSSY, ("dcmconv", "+tb")):
        if expired:
            desk.expire()
        assert not desk.push(*converted(desk.images, tmp_path / "copy", *command), *outline)
        desk.assert_files_are_counted()
    assert len(rows(desk.ledger, JobRow)) == 1
    assert desk.push(*edited(desk.images[3:4], tmp_path, brighter))


def test_a_lossy_copy_gives_way_to_its_original_whichever_came_first(desk, tmp_path):
    lossy = converted(desk.images, tmp_path / "lossy", *LOSSY)
    assert desk.push(*lossy, desk.outline)
    assert desk.push(*desk.images)
    for _ in range(2):
        assert not desk.push(*lossy)
        kept = desk.kept()
        assert all(kept[one.SOPInstanceUID] == one for one in map(dcmread, desk.images))
        assert len(list(desk.folder.glob("*.dcm"))) == 9
        desk.assert_files_are_counted()


def test_a_lossy_copy_under_new_uids_starts_nothing(desk, tmp_path):
    assert desk.push(*desk.images, desk.outline)
    assert not desk.push(*converted(desk.images, tmp_path / "lossy", "dcmcjpeg", "+ee"))


def test_a_new_version_applies_only_on_retry(desk, tmp_path, monkeypatch):
    assert desk.push(*desk.images, desk.outline)
    monkeypatch.setattr(Alt, "version", "99")
    first = dcmread(desk.images[0])
    same = {name: first.get(name) for name in ("StudyInstanceUID", "PatientID", "PatientName")}
    unrelated = series(1, PatientBirthDate=first.PatientBirthDate, **same)
    assert not desk.push(*edited(desk.images, tmp_path / "tagged", add_private_tag))
    assert not desk.push(*written(tmp_path / "unrelated", unrelated).iterdir())
    with desk.ledger.write() as tx:
        commands.retry(tx, "admin", 1)
    assert desk.push()


def test_results_under_new_uids_start_nothing_but_an_edit_counts(desk, tmp_path):
    def renamed(dataset):
        dataset.SOPInstanceUID, dataset.SeriesInstanceUID = generate_uid(), generate_uid()

    def thinned(dataset):
        renamed(dataset)
        dataset.PixelData = bytes(byte & 0x7F for byte in dataset.PixelData)

    assert desk.push(*desk.images, desk.outline) == 4
    ours = {one.dataset.Modality: one for one in desk.pacs.received}
    for modality, one in ours.items():
        (tmp_path / modality).write_bytes(one.file)
    echoes = edited([tmp_path / modality for modality in ours], tmp_path / "echo", renamed)
    assert not desk.push(*echoes, *converted(echoes, tmp_path / "implicit", "dcmconv", "+ti"))
    assert (len(desk.kept()), len(rows(desk.ledger, JobRow))) == (9, 1)
    assert desk.push(*edited([tmp_path / "SEG"], tmp_path / "edit", thinned))


def test_replaced_files_are_counted_and_then_deleted(desk, tmp_path):
    for value in "abab":
        desk.store(*edited(desk.images, tmp_path, lambda one, v=value: add_private_tag(one, v)))
        if value == "b" and len(list(desk.folder.glob("*.dcm"))) == 16:
            assert rows(desk.ledger, StudyRow)[0].size_bytes >= 16 * desk.images[0].stat().st_size
    apply_retention(desk.ledger)
    assert len(list(desk.folder.glob("*.dcm"))) == 8
    assert {one[0x00771001].value for one in desk.kept().values()} == {"b"}
    desk.assert_files_are_counted()


@pytest.mark.parametrize("was_analysed", [False, True])
def test_after_a_restore_every_file_is_recorded_and_in_time_removed(desk, tmp_path, was_analysed):
    live = desk.ledger.settings.data_dir / "ledger.sqlite"
    with closing(sqlite3.connect(live)) as ledger, closing(sqlite3.connect(":memory:")) as backup:
        ledger.backup(backup)
        (desk.push if was_analysed else desk.store)(*desk.images, desk.outline)
        backup.backup(ledger)
    shutil.copy(desk.outline, desk.folder / "foreign.dcm")
    assert rows(desk.ledger, StudyRow) == []
    apply_retention(desk.ledger)
    assert (len(desk.kept()), len(rows(desk.ledger, QuarantineRow))) == (9, 1)
    desk.assert_files_are_counted()
    assert bool(desk.push()) != was_analysed
    desk.service.run_for(800 * DAY_S, 600)
    assert not list(desk.ledger.settings.spool_dir.rglob("*.dcm"))
