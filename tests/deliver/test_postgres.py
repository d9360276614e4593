from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from node.ledger.schema.studies import InstanceRow, StudyRow
from testbed.recorder import Recorder
from tests.deliver.results import destination, finish_job, settled, states
from tests.support.objects import series
from tests.support.parts import delivering, new_ledger, receiving, rows
from tests.support.postgres import postgres
from tests.support.wire import push


def test_two_receivers_and_two_deliverers_share_a_ledger(tmp_path):
    studies = [series(6, PatientName="Nul\0^Name") for _ in range(4)]
    with postgres() as url, Recorder() as pacs:
        tables = {
            "ledger_url": url,
            "destinations": [destination(pacs.address, sr_class="enhanced")],
        }
        one, other = new_ledger(tmp_path, **tables), new_ledger(tmp_path, **tables)
        with receiving(one) as first, receiving(other) as second, ThreadPoolExecutor(8) as pool:
            pushes = [
                pool.submit(push, port, study) for study in studies for port in (first, second)
            ]
            assert [done.result() for done in pushes] == [[0] * 6] * 8
        assert [study.instance_count for study in rows(one, StudyRow)] == [6] * 4
        assert len(rows(one, InstanceRow)) == 24

        with delivering(one), delivering(other):
            for _ in range(5):
                finish_job(one)
            assert states(settled(one)) == ["delivered"] * 15
        for ledger in (one, other):
            ledger.engine.dispose()
    assert list(Counter(sent.sop_uid for sent in pacs.offered).values()) == [1] * 15
