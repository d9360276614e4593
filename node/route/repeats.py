"""Keeps a finished job's key while its study is unchanged, though the method has moved on.

An upgrade, a new model or a new setting changes every key. Without this, any copy or report that
then arrived would replace the study's result. Only an admin's command applies the new method.
"""

from typing import Any

from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.schema.copies import SeenRow
from node.ledger.schema.jobs import JobRow, JobState
from node.route.stored import StoredRequest
from pipelines.contract import Declined, Prior, Ready, Waiting
from pipelines.regions.annotation import Annotation
from pipelines.regions.reading import read_annotations


def unchanged_key(
    ledger: Ledger,
    study_id: int,
    pipeline: str,
    loaded: StoredRequest,
    selection: Ready[Any] | Waiting | Declined,
) -> str | None:
    """The last finished job's key, if nothing has gone since and nothing that matters has come."""
    with ledger.read() as tx:
        finished = select(JobRow).filter_by(study_id=study_id, pipeline=pipeline)
        finished = finished.where(JobRow.state.in_((JobState.DONE, JobState.DECLINED)))
        job = tx.scalar(finished.order_by(JobRow.id.desc()).limit(1))
        seen = job and tx.get(SeenRow, job.id)
    if job is None or seen is None or job.asked != loaded.request.asked:
        return None
    before = set(seen.digests)
    if not before <= set(loaded.digests.values()):
        return None
    new = {path for path, digest in loaded.digests.items() if digest not in before}
    if new and (not isinstance(selection, Ready) or job.state is not JobState.DONE):
        return None
    if new and isinstance(selection, Ready):
        prior = loaded.request.prior
        studies = [loaded.request.study, *([prior.study] if isinstance(prior, Prior) else [])]
        annotations = (pair for study in studies for pair in read_annotations(study).items())
        drawn = [instance for instance, read in annotations if read != Annotation()]
        if any(instance.path in new for instance in (*selection.instances, *drawn)):
            return None
    return job.key or None
