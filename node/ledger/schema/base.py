"""What all tables share."""

from enum import StrEnum
from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, Double, Enum, ForeignKey, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, mapped_column

Id = Annotated[int, mapped_column(primary_key=True)]
StudyId = Annotated[int, mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))]
JobId = Annotated[int, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))]

# Ids appear in links and broker messages, so SQLite must not hand out a deleted row's id again.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Base(DeclarativeBase):
    """The base of every table, with the column types and the names of constraints."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        dict[str, Any]: JSON,
        list[Any]: JSON,
        StrEnum: Enum(
            StrEnum,
            native_enum=False,
            length=32,
            values_callable=lambda members: [member.value for member in members],
        ),
    }
