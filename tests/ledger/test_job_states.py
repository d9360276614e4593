"""Whatever the order of arrivals, crashes and commands, the service's rules hold."""

from contextlib import suppress
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from node.ledger import commands
from node.ledger.jobs import leases
from node.ledger.schema.jobs import JobRow
from pipelines.contract import Need
from pipelines.errors import InputError


def test_one_current_job_and_one_standing_result(world):
    class Jobs(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.study, self.claims, self.committed = world.study(), [], []
            world.route(self.study)

        @rule(key=st.sampled_from("ab"), then_run=st.booleans())
        def route(self, key, then_run):
            world.route(self.study, key)
            if then_run:
                self.claim()

        @rule()
        def wait(self):
            world.route(self.study, "", need=Need.IMAGES, reason="images")

        @rule()
        def late_input(self):
            world.late_input(self.study)

        @rule()
        def claim(self):
            if claimed := world.claim(world.current(self.study)):
                self.claims.append(claimed)

        @precondition(lambda self: self.claims)
        @rule(which=st.sampled_from([0, -1]))
        def finish(self, which):
            claimed = self.claims.pop(which)
            if world.finish(claimed):
                assert world.current(self.study).id == claimed.id
                self.committed.append(claimed.key)

        @rule()
        def leases_expire(self):
            world.now += 100
            leases.reclaim_expired(world.ledger)

        @rule()
        def cancel(self):
            with suppress(InputError):
                world.command(commands.cancel, "admin", world.current(self.study).id)

        @invariant()
        def rules_hold(self):
            jobs = world.rows(JobRow, study_id=self.study)
            assert sum(job.is_current for job in jobs) == 1
            assert sum(job.release == "released" for job in jobs) == bool(self.committed)
            assert all(earlier != later for earlier, later in pairwise(self.committed))
            for job in jobs:
                assert job.is_current or job.state in ("done", "declined", "failed")
                assert job.reason or job.state in ("queued", "running", "done")
                assert (job.lease is not None) == (job.state == "running")
                assert job.due_at is not None or job.state not in ("queued", "running")

    run_state_machine_as_test(Jobs, settings=settings(max_examples=25, stateful_step_count=30))
