"""Describes a pipeline's selection as the ledger needs it to weigh one answer against another."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select

from node.analysis.run import Selection
from node.ledger.database import Ledger
from node.ledger.results.standing import Basis, ResultInput, last_answer
from node.ledger.schema.jobs import GroundsRow
from node.ledger.schema.studies import InstanceRow
from node.route.stored import StoredRequest, StoredStudy
from pipelines.contract import Need, NoPrior, Prior, Ready, Waiting
from pipelines.dicom.source import read_only
from pipelines.imaging.refiling import OUTLINE_MODALITIES
from pipelines.imaging.study import Instance, Study

_DATES = ("Content", "StructureSet", "PresentationCreation", "InstanceCreation")


def basis_of(
    ledger: Ledger, stored: StoredStudy, pipeline: str, loaded: StoredRequest, selection: Selection
) -> Basis:
    """Describe the objects that the answer to a selection would rest on."""
    request, study = loaded.request, loaded.request.study
    read = set(selection.instances) if isinstance(selection, Ready) else set()
    if isinstance(selection, Ready):
        telling = [one for one in study.annotations if one in read]
    elif isinstance(selection, Waiting) and selection.need is Need.MARK:
        telling = list(study.annotations)  # any of them may have taken the lesion back
    else:
        telling = [one for one in study.annotations if one.modality in OUTLINE_MODALITIES]

    def source(of: Study) -> ResultInput:
        return ResultInput(
            uid=of.uid,
            at_hand={one.sop_uid: loaded.digests[one.path] for one in of.instances},
            read={one.sop_uid: loaded.digests[one.path] for one in of.instances if one in read},
        )

    return Basis(
        own=source(study),
        prior=source(request.prior.study) if isinstance(request.prior, Prior) else None,
        no_prior=isinstance(request.prior, NoPrior),
        asked=request.asked,
        refuses=not isinstance(selection, Ready),
        conflict=bool(study.conflict),
        annotated_at=_annotated_at(ledger, stored, pipeline, telling),
    )


def _annotated_at(
    ledger: Ledger, stored: StoredStudy, pipeline: str, annotations: Collection[Instance]
) -> float:
    """When the newest of them came, leaving out those that the last answer knew."""
    with ledger.read() as tx:
        if not annotations or (standing := last_answer(tx, stored.row.id, pipeline)) is None:
            return 0
        grounds = tx.get(GroundsRow, (standing.id, stored.row.uid))
        times = select(InstanceRow.sop_uid, InstanceRow.received_at)
        rows = tx.execute(
            times.where(InstanceRow.study_id.in_((stored.row.id, *stored.outline_studies)))
        )
        came = {row.sop_uid: row.received_at for row in rows}
    known = grounds.digests if grounds else {}
    new = [one for one in annotations if one.sop_uid not in known]
    # With no record of what the answer rests on, only its date tells a new mark from a resent one.
    return max(
        ((None if known else _drawn_at(one)) or came.get(one.sop_uid, 0) for one in new), default=0
    )


def _drawn_at(annotation: Instance) -> float | None:
    header = read_only(
        annotation.path, *(f"{of}{part}" for of in _DATES for part in ("Date", "Time"))
    )
    for of in _DATES:
        day, time = str(header.get(f"{of}Date") or ""), str(header.get(f"{of}Time") or "235959")
        try:
            return datetime.strptime(day + time[:6].ljust(6, "0"), "%Y%m%d%H%M%S").timestamp()
        except ValueError:
            continue
    return None
