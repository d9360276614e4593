"""Records what each result rests on, and what each destination has received."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    flaw = sa.Enum("rejected", "unsafe", "wrong-patient", name="flaw", native_enum=False, length=32)
    receipt = sa.Enum("none", "unknown", "stored", name="receipt", native_enum=False, length=32)
    no = sa.false()
    op.add_column("jobs", sa.Column("flaw", flaw))
    op.add_column("jobs", sa.Column("reconsider", sa.Boolean(), nullable=False, server_default=no))
    op.add_column("jobs", sa.Column("answer_at", sa.Double()))
    op.create_index(op.f("ix_jobs_flaw_release"), "jobs", ["flaw", "release"])
    op.add_column(
        "deliveries", sa.Column("receipt", receipt, nullable=False, server_default="none")
    )
    op.add_column(
        "deliveries", sa.Column("given_up", sa.Boolean(), nullable=False, server_default=no)
    )
    grounds = op.create_table(
        "grounds",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("digests", sa.JSON(), nullable=False),
        sa.Column("exact", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_grounds_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "study_uid", name=op.f("pk_grounds")),
    )
    op.create_index(op.f("ix_grounds_study_uid"), "grounds", ["study_uid"])
    _fill_deliveries()
    _fill_grounds(grounds)


def _fill_deliveries() -> None:
    # The statuses are success, the warnings, and "duplicate".
    op.execute(
        """UPDATE deliveries SET receipt = CASE
            WHEN state = 'delivered' OR status IN (0, 1, 263, 273, 278)
                OR status BETWEEN 45056 AND 49151 THEN 'stored'
            WHEN status IS NULL THEN 'unknown'
            ELSE 'none' END
        WHERE attempts > 0"""
    )
    op.execute("UPDATE deliveries SET given_up = true WHERE substr(reason, 1, 11) = 'Given up by'")


def _fill_grounds(grounds: sa.Table) -> None:
    """Which objects a job read was not kept, so it rests on all that were here when it ran."""
    connection = op.get_bind()
    standing = sa.text(
        """SELECT jobs.id, jobs.finished_at, studies.uid, findings.entry FROM jobs
        JOIN studies ON studies.id = jobs.study_id JOIN findings ON findings.job_id = jobs.id
        WHERE jobs.release <> 'replaced'"""
    ).columns(entry=sa.JSON)
    held = sa.text(
        """SELECT sop_uid, digest FROM instances JOIN studies ON studies.id = instances.study_id
        WHERE studies.uid = :uid AND received_at <= :until"""
    )
    for job_id, until, own_uid, entry in connection.execute(standing).all():
        for uid in filter(None, (own_uid, entry.get("prior_study_uid"))):
            found = connection.execute(held, {"uid": uid, "until": until})
            row = {"job_id": job_id, "study_uid": uid, "exact": False}
            connection.execute(grounds.insert(), row | {"digests": dict(map(tuple, found))})
