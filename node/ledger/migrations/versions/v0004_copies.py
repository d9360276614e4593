"""Copies of objects, what each job has seen, and the time that retention trusts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# Only where nothing has arrived since the job, or its search for a prior, was last confirmed.
_CONFIRMED_JOBS = """
    SELECT jobs.id, jobs.study_id, prior.id FROM jobs
    JOIN studies ON studies.id = jobs.study_id AND studies.revision = jobs.revision
    LEFT JOIN priors ON priors.study_id = jobs.study_id AND priors.pipeline = jobs.pipeline
    LEFT JOIN studies AS prior ON prior.id = priors.prior_id
    WHERE jobs.is_current AND jobs.key <> '' AND studies.instance_count > 0
    AND (priors.study_id IS NULL OR priors.revision = studies.revision)
    AND (prior.id IS NULL OR prior.revision = priors.prior_revision)
"""


def upgrade() -> None:
    op.create_table(
        "copies",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("sop_uid", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=True),
        sa.Column("size_bytes", sa.BigInteger(), nullable=False),
        sa.Column("known_as", sa.Text(), nullable=True),
        sa.Column("is_degraded", sa.Boolean(), nullable=False),
        sa.Column("fingerprint", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_copies_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_copies")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_copies_path"), "copies", ["path"])
    op.create_index(op.f("ix_copies_study_id"), "copies", ["study_id"])
    seen = op.create_table(
        "seen",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("digests", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_seen_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name=op.f("pk_seen")),
    )
    op.create_table(
        "trusted_time",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("doubted_s", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_trusted_time")),
    )
    connection = op.get_bind()
    held = sa.text("SELECT digest FROM instances WHERE study_id IN (:study, :prior)")
    for job_id, study_id, prior_id in connection.execute(sa.text(_CONFIRMED_JOBS)).all():
        digests = connection.scalars(held, {"study": study_id, "prior": prior_id or study_id})
        connection.execute(seen.insert().values(job_id=job_id, digests=sorted(digests)))
