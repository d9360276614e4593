from datetime import date

import pytest

from pipelines.imaging.reading import read_study
from testbed.dcmtk import storescu
from testbed.service import Service
from tests.support.skin import imported, write_export


@pytest.fixture(scope="module")
def service(tmp_path_factory, pacs):
    folder = tmp_path_factory.mktemp("service")
    with Service(folder, send_to=pacs.address, work={"pipelines": ["skin"]}) as running:
        pacs.know("COREAD", running.port)
        yield running


@pytest.mark.parametrize("tiles", [(False, True), (True, False), (False, False)])
def test_the_last_capture_is_fetched_with_or_without_tiles(service, pacs, tmp_path, tiles):
    earlier, later = (
        imported(
            write_export(tmp_path / str(year) / "export", tiles=has_tiles),
            patient_id=f"SKIN-{tiles[0]}-{tiles[1]}",
            study_date=date(year, 1, 1),
        )
        for year, has_tiles in zip((2025, 2026), tiles, strict=True)
    )
    pacs.store(earlier)
    storescu(service.port, "--propose-jpeg8", later, called="COREAD_SKIN")
    (job,) = service.settled(read_study([later]).uid)
    findings = service.findings(job)
    assert findings["prior_study_uid"] == read_study([earlier]).uid
    assert "Since 2025-01-01, 0 possibly new and 0 grown" in findings["summary"]
