import pytest

from testbed.orthanc import Orthanc
from testbed.service import Service


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as orthanc:
        yield orthanc


@pytest.fixture(scope="module")
def service(tmp_path_factory, pacs, toys):
    """One service for a module, with only the toy pipelines' workers, beside Orthanc."""
    with Service(
        tmp_path_factory.mktemp("service"),
        send_to=pacs.address,
        env=toys,
        work={"pipelines": ["volume", "follow"]},
        routing={"wait_for_mark_s": 120, "wait_for_series_s": 2},
        rules=[{"pipeline": "volume", "sender": "ct_*", "description": "*LIVER*"}],
    ) as running:
        pacs.know("COREAD", running.port)
        yield running
