from contextlib import nullcontext

import pytest

from pipelines import identity, registry
from tests.support.postgres import postgres
from tests.traffic.archive import ObedientPacs
from tests.traffic.site import PIPELINES, Site
from tests.traffic.stepping import SteppedService
from tests.traffic.toys import ENTRY_POINTS


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with ObedientPacs(tmp_path_factory.mktemp("orthanc")) as orthanc:
        yield orthanc


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    """A monkeypatch under which the toy pipelines are installed."""
    info = tmp_path_factory.mktemp("toys") / "checksums-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: checksums\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(info.parent)
        identity.pipeline_entry_points.cache_clear()
        yield patch
    identity.pipeline_entry_points.cache_clear()
    registry.load_pipeline.cache_clear()


@pytest.fixture(scope="module", params=["sqlite-dimse", "postgresql-dicomweb"])
def new_site(request, pacs, patched, tmp_path_factory):
    """Each call empties the PACS and the ledger, and gives a new patient."""
    folder, is_web = tmp_path_factory.mktemp("site"), request.param.endswith("dicomweb")
    with postgres() if request.param.startswith("postgresql") else nullcontext() as url:
        destinations = [{"name": "pacs", "address": pacs.dicomweb if is_web else pacs.address}]
        service = SteppedService(
            folder / "data", patched, destinations=destinations, ledger_url=url
        )
        for title in ("COREAD", *map(service.settings.ae_title_of, PIPELINES)):
            pacs.know(title, service.settings.receive.port)
        yield lambda: Site(pacs, service, folder)
        service.ledger.engine.dispose()
