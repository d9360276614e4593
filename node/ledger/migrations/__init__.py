"""The Alembic revisions that bring a stored ledger up to this release. Never edit one."""
