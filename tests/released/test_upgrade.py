"""A data folder that release 0.1.1 served from, opened on SQLite and on PostgreSQL.

Its patients are named for their ALT job: DELIVERED, REPLACED (one image changed, and its old file
was left behind), WAITING (for a mark), DECLINED and EXPIRED. One file is in quarantine.
"""

import tarfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, select, text

import node.ledger
from node.config import Settings
from node.ledger.database import Ledger
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.retention import apply_retention
from node.receive.receiver import store_object
from node.spool.files import Spool
from node.spool.incoming import InstanceOrigin
from pipelines.alt.pipeline import Alt
from pipelines.imaging.fingerprints import read_fingerprint
from testbed.recorder import Recorder
from tests.support.copies import add_private_tag, converted, edited
from tests.support.parts import rows
from tests.support.postgres import postgres
from tests.traffic.stepping import SteppedService

DAY_S = 86_400


def contents(engine, tables):
    with engine.connect() as connection:
        return {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in tables
        }


def copy_to_postgresql(settings, tables, stored):
    """Into the first ledger format, as that release would have written it there."""
    config, engine = Config(), Ledger(settings).engine
    config.set_main_option("script_location", f"{node.ledger.__path__[0]}/migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        for table in tables:
            if stored[table.name]:
                connection.execute(table.insert(), [row._asdict() for row in stored[table.name]])
            if [column.name for column in table.primary_key] == ["id"]:
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                connection.execute(text(f"SELECT setval({sequence}, max(id)) FROM {table.name}"))
    engine.dispose()


class Upgraded:
    def __init__(self, folder, monkeypatch, pacs, url):
        with tarfile.open(Path(__file__).with_name("0.1.1.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
        engine, schema = create_engine(f"sqlite:///{folder}/data/ledger.sqlite"), MetaData()
        schema.reflect(engine, only=lambda name, _: name != "alembic_version")
        self.tables, self.pacs = schema.sorted_tables, pacs
        self.stored = contents(engine, self.tables)
        engine.dispose()
        if url:
            settings = Settings(data_dir=folder / "data", ledger_url=url)
            copy_to_postgresql(settings, self.tables, self.stored)
        monkeypatch.setattr("time.time", lambda: max(row.at for row in self.stored["events"]))
        to = {"name": "pacs", "address": pacs.address}
        self.service = SteppedService(
            folder / "data", monkeypatch, destinations=[to], ledger_url=url
        )
        self.ledger = self.service.ledger
        self.spool = Spool(self.ledger.settings.spool_dir)

    def files(self, patient_id):
        (study,) = rows(self.ledger, StudyRow, patient_id=patient_id)
        return [self.spool.path(r.path) for r in rows(self.ledger, InstanceRow, study_id=study.id)]

    def push(self, files):
        for path in files:
            store_object(self.ledger, path.read_bytes(), InstanceOrigin("SCANNER", "COREAD_ALT"))
        self.service.run_for(11, 70, 2000)

    def answered(self):
        """Who has been sent something, apart from the one who is told how to mark."""
        return {one.dataset.PatientID for one in self.pacs.received} - {"WAITING"}


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, tmp_path, monkeypatch):
    with Recorder() as pacs, postgres() if request.param != "sqlite" else nullcontext() as url:
        yield (site := Upgraded(tmp_path, monkeypatch, pacs, url))
        site.ledger.engine.dispose()


def test_it_opens_whole_and_only_changed_input_is_analysed_again(upgraded, tmp_path, monkeypatch):
    assert contents(upgraded.ledger.engine, upgraded.tables) == upgraded.stored
    image = min(upgraded.files("DELIVERED"), key=lambda path: (path.stat().st_size, path))
    found = read_fingerprint(image)
    # Stored fingerprints must go on matching, whatever else comes to be read.
    assert found.header == "c61c88c26d8f7d97aa0dd3bb8691614b"
    assert found.values == "e3dca3a761159f19b241b6d22549b15a"

    monkeypatch.setattr(Alt, "version", "the next")
    apply_retention(upgraded.ledger)
    named = {row.path for name in ("instances", "results") for row in upgraded.stored[name]}
    assert set(map(upgraded.spool.relative, upgraded.spool.root.glob("studies/**/*.dcm"))) == named

    answered = ("DELIVERED", "REPLACED", "DECLINED")
    files = [path for name in answered for path in upgraded.files(name)]
    implicit = converted(files, tmp_path / "implicit", "dcmconv", "+ti")
    upgraded.push(implicit)
    upgraded.service.run_for(31 * DAY_S)
    assert upgraded.files("DELIVERED") == []
    upgraded.push(edited(implicit, tmp_path / "tagged", add_private_tag))
    assert upgraded.answered() == set()
    (waiting,) = rows(upgraded.ledger, StudyRow, patient_id="WAITING")
    jobs = [job.id for job in rows(upgraded.ledger, JobRow) if job.study_id != waiting.id]
    assert sorted(jobs) == [1, 2, 3, 4, 6]

    def brighter(dataset):
        dataset.PixelData = (dataset.pixel_array + 1).tobytes()

    upgraded.push(edited([tmp_path / "implicit" / image.name], tmp_path / "changed", brighter))
    assert upgraded.answered() == {"DELIVERED"}
