"""Names as a search reads them, kept-back results, and what outlasts an erasure or a cancel."""

import sqlalchemy as sa
from alembic import op

from node.ledger.names import search_name

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("studies", sa.Column("search_name", sa.Text(), nullable=False, server_default=""))
    connection = op.get_bind()
    names = connection.execute(sa.text("SELECT id, patient_name FROM studies"))
    if rows := [{"id": row.id, "name": search_name(row.patient_name)} for row in names]:
        connection.execute(sa.text("UPDATE studies SET search_name = :name WHERE id = :id"), rows)
    op.add_column("jobs", sa.Column("input_key", sa.Text(), nullable=False, server_default=""))
    op.execute(
        "UPDATE jobs SET release = 'kept-back' WHERE release = 'silent' "
        "AND id IN (SELECT job_id FROM events WHERE action = 'not approved')"
    )
    op.add_column("events", sa.Column("erased_study_id", sa.Integer(), nullable=True))
    op.create_index(op.f("ix_events_erased_study_id"), "events", ["erased_study_id"])
    op.create_table(
        "outcome_imports",
        sa.Column("pipeline", sa.Text(), nullable=False),
        sa.Column("imported_by", sa.Text(), nullable=False),
        sa.Column("imported_at", sa.Double(), nullable=False),
        sa.Column("stored", sa.Integer(), nullable=False),
        sa.Column("left_out", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("pipeline", name=op.f("pk_outcome_imports")),
    )
