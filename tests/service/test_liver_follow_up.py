"""Follow-up in the running service, with the prior in Orthanc."""

from pydicom.uid import JPEG2000Lossless

from pipelines.imaging import Kind
from pipelines.phantoms import Image
from testbed.service import Service
from testbed.visits import BEFORE, D_PAIRS, liver_scan, write_visit


def test_the_real_liver_pair_is_fetched_paired_and_compared(data, pacs, tmp_path):
    (now, lesions), (before, earlier) = map(liver_scan, ("D_08", "D_06"))
    prior = write_visit(tmp_path / "a", [Image(before, Kind.CT)], started=BEFORE, outlines=earlier)
    few = [Image(before.cropped((slice(3), slice(None), slice(None))), Kind.CT)]
    unmarked = write_visit(tmp_path / "b", few, started=BEFORE.replace(month=9))
    study = write_visit(tmp_path / "c", [Image(now, Kind.CT)], outlines=lesions)
    pacs.store(tmp_path / "a", tmp_path / "b")
    with Service(tmp_path / "node", send_to=pacs.address, work={"pipelines": ["liver"]}) as service:
        pacs.know("COREAD", service.port)
        service.push(tmp_path / "c", to="COREAD_LIVER")
        findings = service.findings(*service.settled(study.uid))
        fetched = {path.name for path in service.settings.spool_dir.rglob("*.dcm")}
        results = [*service.settings.spool_dir.glob("**/results/*.dcm")]
        assert sum(path.stat().st_size for path in results) < 0.9e6 * len(lesions)
        assert len(fetched) - len(results) == len(prior.instances) + len(study.instances)

    assert findings["prior_study_uid"] == prior.uid != unmarked.uid
    followed = [one for one in findings["regions"] if "change" in one["evaluations"]]
    for number, region in enumerate(followed):
        was_ml = earlier[D_PAIRS[number]].volume_ml
        assert abs(region["measurements"]["prior_volume_ml"] - was_ml) < 0.01
        assert region["tracking_uid"] != region["own_uid"]
    assert len(followed) == 6 and followed[0]["evaluations"]["change"] == "Smaller"
    assert "Compared with 2025-07-01" in findings["report_text"]
    pages = pacs.datasets(StudyInstanceUID=study.uid, Modality="OT")
    assert {page.file_meta.TransferSyntaxUID for page in pages} == {JPEG2000Lossless}
