"""A liver CT that needs no mark, beside a real Orthanc."""

from node.ledger.schema.jobs import JobRow
from pipelines.imaging import read_study
from pipelines.liver.phantom import write_phantom
from testbed.orthanc import Orthanc
from testbed.service import Service, eventually


def test_a_mark_left_in_the_pacs_updates_the_result_that_needed_none(tmp_path):
    write_phantom(tmp_path / "ct", 1, drawn="ellipse", slices=8)
    study = read_study([tmp_path / "ct"])
    with (
        Orthanc(tmp_path / "orthanc") as pacs,
        Service(tmp_path / "s", send_to=pacs.address, work={"pipelines": ["liver"]}) as service,
    ):

        def labels():
            jobs = service.rows(JobRow, is_current=True, state="done")
            return [region["label"] for job in jobs for region in service.findings(job)["regions"]]

        pacs.know("COREAD_LIVER", service.port)
        pacs.know("COREAD", service.port)
        pacs.forward("COREAD_LIVER", pacs.store(*(one.path for one in study.stacks[0].instances)))
        assert eventually(labels) == ["Liver"]
        pacs.store(tmp_path / "ct" / "mark.dcm")
        eventually(lambda: labels() == ["Lesion 1", "Liver"])
        assert service.settled(study.uid)
