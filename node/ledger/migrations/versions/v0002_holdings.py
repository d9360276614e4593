"""What is set aside from a study, the PACS's rejections, and when the PACS is asked again."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("events", sa.Column("objects", sa.Integer()))
    op.add_column("studies", sa.Column("check_at", sa.Double()))
    op.add_column("studies", sa.Column("refetched_for", sa.Text()))
    op.create_index(op.f("ix_studies_check_at"), "studies", ["check_at"])
    op.add_column("instances", sa.Column("set_aside", sa.String(32)))
    some = sa.text("set_aside IS NOT NULL")
    op.create_index(
        "instances_set_aside",
        "instances",
        ["set_aside", "study_id"],
        sqlite_where=some,
        postgresql_where=some,
    )
    _table_of_study("rejections", "sop_uid", sa.Column("reason", sa.String(32), nullable=False))
    _table_of_study("pacs_marks", "sop_uid", sa.Column("series_uid", sa.Text(), nullable=False))
    _table_of_study("other_patients", "patient_id")
    op.create_index(op.f("ix_other_patients_patient_id"), "other_patients", ["patient_id"])


def _table_of_study(name: str, key: str, *columns: sa.Column[str]) -> None:
    op.create_table(
        name,
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column(key, sa.Text(), nullable=False),
        *columns,
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f(f"fk_{name}_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", key, name=op.f(f"pk_{name}")),
    )
