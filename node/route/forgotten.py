"""Finds results of ours that the PACS lists and the ledger lacks, as after a restore.

They are known by their UIDs and descriptions, so nothing is fetched.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pydicom import uid
from sqlalchemy import select

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.results.forgotten import ListedObject, known_series, record_forgotten
from node.ledger.routing.checks import HAS_JOB
from node.ledger.schema.studies import StudyRow
from node.net.archive import archive_at
from node.net.query_retrieve import Archive, FoundSeries
from node.results.kinds import ResultKind
from node.results.wording import PREFIX, REFUSAL, series_description
from pipelines.dicom.charsets import valid_text
from pipelines.identity import is_result_uid
from pipelines.registry import load_pipeline, pipeline_names

_PATIENCE_S = 2
_BY_MODALITY = {
    "SEG": (ResultKind.SEG, uid.SegmentationStorage),
    "SR": (ResultKind.SR, uid.Comprehensive3DSRStorage),
    "OT": (ResultKind.KEY_IMAGE, uid.SecondaryCaptureImageStorage),
    "PR": (ResultKind.PRESENTATION_STATE, uid.GrayscaleSoftcopyPresentationStateStorage),
    "KO": (ResultKind.KEY_OBJECTS, uid.KeyObjectSelectionDocumentStorage),
}
_MAP = (ResultKind.PARAMETRIC_MAP, uid.ParametricMapStorage)
"""It has the modality of its source."""


class _Result(NamedTuple):
    pipeline: str
    edition: int
    is_refusal: bool


def ask_for_forgotten(ledger: Ledger, study: StudyRow) -> None:
    """Ask briefly before a study's first job. If the PACS is silent, a later check asks."""
    with ledger.read() as tx:
        was_checked = tx.scalar(select(StudyRow.id).filter_by(id=study.id).where(HAS_JOB))
    if was_checked or (pacs := ledger.settings.queried_pacs) is None:
        return
    impatient = pacs.model_copy(update={"timeout_s": min(pacs.timeout_s, _PATIENCE_S)})
    archive = archive_at(impatient, ledger.settings.receive.ae_title)
    with suppress(TryAgainError, NeverWorksError):
        find_forgotten(ledger, study, archive, archive.find_series(study.uid))


def find_forgotten(
    ledger: Ledger, study: StudyRow, archive: Archive, listed: Sequence[FoundSeries]
) -> None:
    """Record those of a study's `listed` series that are results which the ledger lacks."""
    if not (ours := [series for series in listed if is_result_uid(series.uid)]):
        return
    with ledger.read() as tx:
        known = known_series(tx, study.id)
    objects: dict[str, list[ListedObject]] = defaultdict(list)
    for series in ours:
        if series.uid in known or (result := _described_by(series.description)) is None:
            continue
        kind, usual_class = _BY_MODALITY.get(series.modality, _MAP)
        objects[result.pipeline] += [
            ListedObject(
                sop_uid=sop_uid,
                kind=kind,
                sop_class_uid=sop_class_uid or str(usual_class),
                series_uid=series.uid,
                series_number=series.number,
                created=series.created,
                edition=result.edition,
                is_refusal=result.is_refusal,
            )
            for sop_uid, sop_class_uid in archive.find_classes(study.uid, series.uid).items()
        ]
    for pipeline, found in objects.items():
        record_forgotten(ledger, study.id, pipeline, found)


def _described_by(description: str) -> _Result | None:
    """None for what takes a result back, and for a pipeline that is not installed."""
    revision = re.match(rf"{PREFIX} rev (\d{{1,6}}) ", description)
    edition = int(revision[1]) if revision else 1
    for name in pipeline_names():
        try:
            title = load_pipeline(name).title
        except ImportError:
            continue
        refusal, note, beginning = (
            valid_text(series_description(title, words, edition)).strip()
            for words in (REFUSAL, "rejection note", "")
        )
        if description == refusal:
            return _Result(name, edition, is_refusal=True)
        if description.startswith(beginning) and description != note:
            return _Result(name, edition, is_refusal=False)
    return None
