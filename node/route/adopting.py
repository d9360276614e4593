"""Hands outlines that were saved under their own Study UID to the study they were drawn on.

The files stay in their own study, and `pipelines.imaging.refiling` decides which belong.
"""

from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.routing import settling
from node.ledger.routing.settling import Adoption
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.route.stored import StoredStudy, load_study
from pipelines.imaging.refiling import OUTLINE_MODALITIES, uids_named_in
from pipelines.imaging.study import Instance

_MAX_UIDS = 10_000
"""In one query."""


def hand_over_outlines(ledger: Ledger, stored: StoredStudy) -> Adoption | None:
    """If this study holds only outlines of another, route that one and say what came of it."""
    for study_id in stored.outline_studies:
        settling.route_unless_adopted(ledger, study_id)
    outlines = [one for one in stored.study.annotations if one.modality in OUTLINE_MODALITIES]
    if stored.study.stacks or not outlines:
        return None
    adopted = {
        study_id: stored.row.id in scan.outline_studies
        for study_id in _studies_named(ledger, stored.row, outlines)
        if (scan := load_study(ledger, study_id)).study.stacks
    }
    for study_id, is_adopted in adopted.items():
        if is_adopted:
            settling.adopt_outlines(ledger, study_id, stored.row)
        else:  # they may have been used there before their patient was corrected
            settling.disown_outlines(ledger, study_id, {one.sop_uid for one in outlines})
    if not adopted:
        return None
    return Adoption.ADOPTED if any(adopted.values()) else Adoption.OTHER_PATIENT


def _studies_named(ledger: Ledger, row: StudyRow, outlines: list[Instance]) -> list[int]:
    uids = sorted({uid for one in outlines for uid in uids_named_in(one.path)})[:_MAX_UIDS]
    holding = select(InstanceRow.study_id).join(StudyRow).distinct()
    holding = holding.where(StudyRow.id != row.id, InstanceRow.set_aside.is_(None))
    # Series UIDs have no index, so they are sought only in the patient's own studies.
    of_patient = holding.where(StudyRow.patient_id == row.patient_id)
    with ledger.read() as tx:
        by_image = tx.scalars(holding.where(InstanceRow.sop_uid.in_(uids))).all()
        return sorted({*by_image, *tx.scalars(of_patient.where(InstanceRow.series_uid.in_(uids)))})
