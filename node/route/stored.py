"""Reads a study, and a pipeline's request on it, from the ledger and the spool."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import select

from node.analysis.rules import RoutingMatch, wanted_pipelines
from node.analysis.run import request_on
from node.ledger.database import Ledger
from node.ledger.outline_studies import outline_studies_beside
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState
from node.ledger.schema.studies import AskRow, InstanceRow, OriginRow, PriorRow, StudyRow
from node.ledger.studies.recognising import recognise_copies
from pipelines.contract import NoPrior, Prior, Request
from pipelines.imaging import Study, read_study
from pipelines.imaging.classify.overrides import KindOverride


@dataclass(frozen=True)
class StoredStudy:
    """A study read from the spool, with its row and the digests of its files."""

    row: StudyRow
    study: Study
    digests: dict[Path, str]
    """They name content: a copy in another encoding has the digest of the first."""
    outline_studies: tuple[int, ...] = ()
    """The patient's other studies whose outlines were drawn on this one, and are read with it."""


@dataclass(frozen=True)
class StoredRequest:
    """A pipeline's request on a stored study, with the digests of its files."""

    request: Request[Any]
    digests: dict[Path, str]
    """Of the prior's files too."""


def load_study(ledger: Ledger, study_id: int) -> StoredStudy:
    """Read a study, with any outlines that were drawn on it and saved under another Study UID."""
    row, files = _files(ledger, study_id)
    with ledger.read() as tx:
        others = outline_studies_beside(tx, row)
    beside = {other.id: _files(ledger, other.id)[1] for other in others}
    spool, kinds = ledger.settings.spool_dir, ledger.settings.series_kinds
    study, digests = _read(spool, files, tuple(chain(*beside.values())), kinds, row.uid, row.issuer)
    used = (key for key, own in beside.items() if any(spool / path in digests for path, _ in own))
    return StoredStudy(row, study, digests, tuple(used))


def _files(ledger: Ledger, study_id: int) -> tuple[StudyRow, tuple[tuple[str, str], ...]]:
    """Any objects that have come again are first compared with what they replaced."""
    while (held := _held(ledger, study_id)) is None:
        recognise_copies(ledger, study_id)
    return held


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
    beside: tuple[tuple[str, str], ...],
    kinds: tuple[KindOverride, ...],
    uid: str,
    issuer: str,
) -> tuple[Study, dict[Path, str]]:
    digests = {spool / path: digest for path, digest in files}
    others = {spool / path: digest for path, digest in beside}
    study = read_study(digests, overrides=kinds, beside=others)
    digests |= {one.path: others[one.path] for one in study.annotations if one.path in others}
    patient = replace(study.patient, issuer=study.patient.issuer or issuer)
    return replace(study, uid=uid, patient=patient), digests


def forget_studies() -> None:
    """Let go of the headers that `load_study` keeps, once the work in hand is done."""
    _read.cache_clear()


def load_wants(ledger: Ledger, stored: StoredStudy) -> list[RoutingMatch]:
    """The pipelines that a study's senders, asks and routing rules call for."""
    with ledger.read() as tx:
        ids = (stored.row.id, *stored.outline_studies)
        origins = tx.scalars(select(OriginRow).where(OriginRow.study_id.in_(ids))).all()
        asked = tx.scalars(select(AskRow.pipeline).where(AskRow.study_id.in_(ids))).all()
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
    """Make a pipeline's request on a study, with the prior if the search for one has ended."""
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
