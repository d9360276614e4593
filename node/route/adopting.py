"""Hands outlines that were saved under their own Study UID to the study they were drawn on.

The files stay in their own study, and `pipelines.imaging.refiling` decides which belong.
"""

from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.results.standing import inputs_rejected
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.route.stored import StoredStudy, load_study
from pipelines.imaging.refiling import OUTLINE_MODALITIES, uids_named_in
from pipelines.imaging.study import Instance

ADOPTED = "Its outline was drawn on another study of the patient, and is analysed there."
OTHER_PATIENT = "Its outline names the images of another study, whose patient is not the same."

_MAX_UIDS = 10_000
"""In one query."""


def hand_over_outlines(ledger: Ledger, stored: StoredStudy) -> str | None:
    """If this study holds only outlines of another, route that one and say what came of it."""
    for study_id in stored.outline_studies:
        # It came before its images, and has yet to say where its outline went.
        with ledger.write() as tx:
            if (study := tx.lock_study(study_id)) and study.pushed and study.reason != ADOPTED:
                study.route_soon(tx.now)
    outlines = [one for one in stored.study.annotations if one.modality in OUTLINE_MODALITIES]
    if stored.study.stacks or not outlines:
        return None
    adopted = {
        study_id: stored.row.id in scan.outline_studies
        for study_id in _studies_named(ledger, stored.row, outlines)
        if (scan := load_study(ledger, study_id)).study.stacks
    }
    for study_id, is_adopted in adopted.items():
        with ledger.write() as tx:
            if (study := tx.lock_study(study_id)) and is_adopted:
                _take_as_input(study, stored.row, tx.now)
            elif study:
                # It may have been used there before its patient was corrected.
                own = select(InstanceRow.sop_uid).filter_by(study_id=study_id)
                foreign = {one.sop_uid for one in outlines}.difference(tx.scalars(own))
                inputs_rejected(tx, study, foreign)
    return ADOPTED if any(adopted.values()) else OTHER_PATIENT if adopted else None


def _studies_named(ledger: Ledger, row: StudyRow, outlines: list[Instance]) -> list[int]:
    uids = sorted({uid for one in outlines for uid in uids_named_in(one.path)})[:_MAX_UIDS]
    holding = select(InstanceRow.study_id).join(StudyRow).distinct()
    holding = holding.where(StudyRow.id != row.id, InstanceRow.set_aside.is_(None))
    # Series UIDs have no index, so they are sought only in the patient's own studies.
    of_patient = holding.where(StudyRow.patient_id == row.patient_id)
    with ledger.read() as tx:
        by_image = tx.scalars(holding.where(InstanceRow.sop_uid.in_(uids))).all()
        return sorted({*by_image, *tx.scalars(of_patient.where(InstanceRow.series_uid.in_(uids)))})


def _take_as_input(scan: StudyRow, outlines: StudyRow, now: float) -> None:
    scan.pushed, scan.urgent = True, scan.urgent or outlines.urgent
    if scan.last_received_at < outlines.last_received_at:
        scan.last_received_at = outlines.last_received_at
        scan.revision += 1
    scan.route_soon(now)
