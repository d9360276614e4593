"""The `[work]` and `[retention]` tables."""

from pydantic import PositiveFloat, PositiveInt, SecretStr

from node.config.section import Section
from pipelines.parallel import PROCESSES


class WorkSettings(Section):
    """The workers, their broker, and the limits on a job."""

    broker_url: SecretStr | None = None
    """`redis://...`; None uses the embedded broker in the data folder."""
    workers: PositiveInt = PROCESSES
    pipelines: tuple[str, ...] = ()
    """The queues that this machine's workers take; empty means all."""
    attempts: PositiveInt = 3
    lease_s: PositiveFloat = 30
    time_limit_s: PositiveFloat = 900
    memory_limit_mb: PositiveInt = 6000


class RetentionSettings(Section):
    """How long images and records are kept."""

    unwanted_days: PositiveFloat = 3
    """Images of studies that gave no result."""
    finished_days: PositiveFloat = 30
    """Images of studies whose results have all been delivered, and quarantined files."""
    records_days: PositiveFloat = 730
    """Results, findings and history, which later studies and the outcome review build on."""
