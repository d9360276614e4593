"""Trouble that passes leaves no trace in the answer."""

import errno
import os

from node.ledger.results import files as results
from node.ledger.schema.jobs import JobRow
from tests.support.parts import rows


def test_a_full_disk_costs_a_job_no_attempts(new_site, monkeypatch):
    site, write = new_site(), results.write_durably
    written = []

    def write_only_the_first(path, content):
        if any(earlier.exists() for earlier in written):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(path)
        write(path, content)

    site.push("study", "sum")
    with monkeypatch.context() as full:
        full.setattr(results, "write_durably", write_only_the_first)
        site.service.run_for(11, *[20] * 6)
    (job,) = rows(site.ledger, JobRow)
    assert (job.state, job.attempts) == ("queued", 0) and "No space left" in job.reason
    assert len(written) > 5 and not any(path.exists() for path in written)
    site.settle()
