"""Our own results that only the PACS still knows of."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import Base, StudyId
from node.results.kinds import ResultKind


class ForgottenRow(Base):
    """One object of a result whose job the ledger lacks, as the PACS lists it."""

    __tablename__ = "forgotten_results"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True)
    pipeline: Mapped[str]
    kind: Mapped[ResultKind]
    sop_class_uid: Mapped[str]
    series_uid: Mapped[str]
    series_number: Mapped[int]
    created: Mapped[datetime | None]
    """In the study's time zone. None if the PACS does not say."""
    edition: Mapped[int]
    editions_lost: Mapped[int]
    """How far its edition was ahead of the ledger's count when it was found."""
    is_refusal: Mapped[bool]
    is_recalled: Mapped[bool] = mapped_column(default=False)
