"""What HL7 and FHIR messages say of a job's findings. Earlier jobs have none, and send none."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("findings", sa.Column("message_content", sa.JSON(), nullable=True))
