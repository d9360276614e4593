"""What a study's objects have held, which outlasts their files."""

from typing import Any

from sqlalchemy import JSON, BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id, StudyId


class CopyRow(Base):
    """One encoding of an object that came more than once, or that has left the spool."""

    __tablename__ = "copies"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    study_id: Mapped[StudyId] = mapped_column(index=True)
    sop_uid: Mapped[str]
    digest: Mapped[str]
    path: Mapped[str | None] = mapped_column(index=True)
    """Set while its file is spare: no longer the study's, but not yet deleted."""
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    known_as: Mapped[str | None]
    """The digest of the first copy with this content. None until they have been compared."""
    is_degraded: Mapped[bool] = mapped_column(default=False)
    """Whether it is a lossy copy of that first one."""
    fingerprint: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
