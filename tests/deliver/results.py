"""A finished job's results, released to the destinations."""

from io import BytesIO

from pydicom import dcmread
from pydicom.uid import (
    Comprehensive3DSRStorage,
    GrayscaleSoftcopyPresentationStateStorage,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
    generate_uid,
)

from node.ledger.results.files import store_results
from node.ledger.results.releases import release
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.studies.arrivals import open_study
from node.results.context import ResultObject
from node.results.kinds import ResultKind
from pipelines.identity import result_uid
from testbed.service import eventually
from tests.support.objects import encoded, series
from tests.support.parts import rows

CLASSES = {
    "seg": SegmentationStorage,
    "sr": Comprehensive3DSRStorage,
    "key-image": SecondaryCaptureImageStorage,
    "presentation-state": GrayscaleSoftcopyPresentationStateStorage,
}


def destination(address, name="pacs", **options):
    return {"name": name, "address": address, "first_retry_s": 0.01} | options


def finish_job(ledger, kinds=("seg", "sr", "key-image")):
    study_uid, objects = generate_uid(), []
    for kind in kinds:
        (dataset,) = series(1, sop_class=CLASSES[kind], StudyInstanceUID=study_uid)
        dataset.SOPInstanceUID = result_uid(dataset.SOPInstanceUID)
        objects.append(ResultObject(ResultKind(kind), dcmread(BytesIO(encoded(dataset)))))
    with ledger.write() as tx:
        job = JobRow(study_id=open_study(tx, study_uid).id, pipeline="alt", key="", revision=1)
        job.asked, job.state, job.created_at = True, JobState.DONE, tx.now
        tx.add(job)
        tx.flush()
        tx.add_all(results := store_results(ledger.settings, job.id, study_uid, objects))
        release(tx, ledger.settings, job)
    return results


def settled(ledger, **where):
    """The deliveries, once none is pending."""
    eventually(
        lambda: not rows(ledger, DeliveryRow, state=DeliveryState.PENDING, **where),
        timeout=60,
        what=lambda: [row.reason for row in rows(ledger, DeliveryRow)],
    )
    return sorted(rows(ledger, DeliveryRow, **where), key=lambda row: row.id)


def states(deliveries):
    return [str(row.state) for row in deliveries]
