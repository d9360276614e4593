"""Reads a study, and a pipeline's request on it, from the ledger and the spool."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import select

from node.analysis import request_on
from node.ledger.database import Ledger
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState
from node.ledger.schema.studies import AskRow, InstanceRow, OriginRow, PriorRow, StudyRow
from node.route.recognising import recognise_copies
from node.route.rules import Want, wanted_pipelines
from pipelines.contract import NoPrior, Prior, Request
from pipelines.imaging.overrides import KindOverride
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Study


@dataclass(frozen=True)
class StoredStudy:
    row: StudyRow
    study: Study
    digests: dict[Path, str]
    """They name content: a copy in another encoding has the digest of the first."""


@dataclass(frozen=True)
class StoredRequest:
    request: Request[Any]
    digests: dict[Path, str]
    """Of the prior's files too."""


def load_study(ledger: Ledger, study_id: int) -> StoredStudy:
    """Any objects that have come again are first compared with what they replaced."""
    while (held := _held(ledger, study_id)) is None:
        recognise_copies(ledger, study_id)
    row, files = held
    settings = ledger.settings
    study, digests = _read(settings.spool_dir, files, settings.series_kinds, row.uid, row.issuer)
    return StoredStudy(row, study, digests)


def _held(ledger: Ledger, study_id: int) -> tuple[StudyRow, tuple[tuple[str, str], ...]] | None:
    """With each file's path and digest; None while some have yet to be compared."""
    with ledger.read() as tx:
        row = tx.get_one(StudyRow, study_id)
        query = select(InstanceRow.sop_uid, InstanceRow.path, InstanceRow.digest)
        query = query.filter_by(study_id=study_id, set_aside=None)
        instances = tx.connection().execute(query).all()
        query = select(CopyRow.sop_uid, CopyRow.digest, CopyRow.known_as)
        copies = tx.connection().execute(query.filter_by(study_id=study_id)).all()
    known_as = {copy.digest: copy.known_as for copy in copies}
    repeated = {copy.sop_uid for copy in copies}
    if not all(copy.known_as for copy in copies) or any(
        one.sop_uid in repeated and one.digest not in known_as for one in instances
    ):
        return None
    return row, tuple(sorted((one.path, known_as.get(one.digest, one.digest)) for one in instances))


# A comparison needs both studies three times over, and a spooled file never changes.
@lru_cache(maxsize=16)
def _read(
    spool: Path,
    files: tuple[tuple[str, str], ...],
    kinds: tuple[KindOverride, ...],
    uid: str,
    issuer: str,
) -> tuple[Study, dict[Path, str]]:
    digests = {spool / path: digest for path, digest in files}
    study = read_study(digests, overrides=kinds)
    patient = replace(study.patient, issuer=study.patient.issuer or issuer)
    return replace(study, uid=uid, patient=patient), digests


def forget_studies() -> None:
    """Let go of the headers that `load_study` keeps, once the work in hand is done."""
    _read.cache_clear()


def load_wants(ledger: Ledger, stored: StoredStudy) -> list[Want]:
    with ledger.read() as tx:
        origins = tx.scalars(select(OriginRow).filter_by(study_id=stored.row.id)).all()
        asked = tx.scalars(select(AskRow.pipeline).filter_by(study_id=stored.row.id)).all()
    return wanted_pipelines(
        ledger.settings,
        stored.study,
        senders={origin.calling_ae for origin in origins},
        called={origin.called_ae for origin in origins},
        asked=asked,
    )


def load_request(
    ledger: Ledger, stored: StoredStudy, pipeline: str, *, asked: bool
) -> StoredRequest:
    """With the prior, if the search for one has ended."""
    request = request_on(ledger.settings, stored.study, pipeline, asked=asked)
    with ledger.read() as tx:
        search = tx.get(PriorRow, (stored.row.id, pipeline))
        if search is None or search.revision != stored.row.revision:
            return StoredRequest(request, stored.digests)
        findings = tx.scalar(
            select(FindingsRow.entry)
            .join(JobRow)
            .filter_by(study_id=search.prior_id, pipeline=pipeline, state=JobState.DONE)
            .order_by(JobRow.id.desc())
            .limit(1)
        )
    if search.prior_id is None:
        none = NoPrior(search.reason, search.failed) if search.reason else None
        return StoredRequest(replace(request, prior=none), stored.digests)
    earlier = load_study(ledger, search.prior_id)
    if earlier.row.revision != search.prior_revision:
        # It was judged comparable, and this patient's, as it was then.
        return StoredRequest(request, stored.digests)
    prior = Prior(earlier.study, findings)
    return StoredRequest(replace(request, prior=prior), stored.digests | earlier.digests)
