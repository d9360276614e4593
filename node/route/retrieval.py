"""Fetches the parts of a study that the PACS has and we do not."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.holdings import MARKS
from node.ledger.studies.receiving import note_left_out
from node.net.query_retrieve import Archive, CappedError, LeftOut
from node.receive.fetching import fetch
from pipelines.identity import is_result_uid

ANNOTATION_MODALITIES = MARKS | {"KO"}
"""Rejection notes are among them."""
NO_IMAGES = ANNOTATION_MODALITIES | {"OT", "DOC"}


def fetch_missing(
    ledger: Ledger, archive: Archive, study_uid: str, modalities: Collection[str] | None
) -> None:
    """Fetch the objects of a study that we lack, of some modalities or, with None, of all."""
    held: dict[str, set[str]] = defaultdict(set)
    with ledger.read() as tx:
        stored = select(InstanceRow.series_uid, InstanceRow.sop_uid).join(StudyRow)
        for series_uid, sop_uid in tx.execute(stored.where(StudyRow.uid == study_uid)):
            held[series_uid].add(sop_uid)
    left_out = LeftOut()
    for series in archive.find_series(study_uid):
        if is_result_uid(series.uid) or (modalities and series.modality not in modalities):
            continue
        if series.uid not in held:
            left_out += fetch(ledger, archive, study_uid, series.uid)
        elif series.instance_count != len(held[series.uid]):
            try:
                missing = set(archive.find_instances(study_uid, series.uid)) - held[series.uid]
            except CappedError:
                left_out += fetch(ledger, archive, study_uid, series.uid)
                continue
            if missing:
                left_out += fetch(ledger, archive, study_uid, series.uid, tuple(sorted(missing)))
    note_left_out(ledger, study_uid, left_out)
