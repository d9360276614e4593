"""Whether a study's outlines are analysed with another study. Its next routing sets it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    no = sa.false()
    op.add_column("studies", sa.Column("adopted", sa.Boolean(), nullable=False, server_default=no))
