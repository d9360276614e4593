"""Logins by single sign-on, and which lines of the audit trail syslog has yet to get."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "sso_logins",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("group_names", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_sso_logins")),
    )
    op.add_column("events", sa.Column("forward_at", sa.Double(), nullable=True, server_default="0"))
    unsent = sa.text("actor IS NOT NULL AND forward_at IS NOT NULL")
    op.create_index("audit_unsent", "events", ["id"], sqlite_where=unsent, postgresql_where=unsent)
