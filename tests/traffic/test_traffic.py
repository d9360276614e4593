"""Whatever a PACS and an admin do, the PACS ends with one right result for each ask.

`TRAFFIC_EXAMPLES=200 pytest tests/traffic -k any_traffic` searches longer.
"""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.traffic.archive import REJECTIONS
from tests.traffic.site import COMMANDS, ENCODINGS, PARTS, PIPELINES

EXAMPLES = int(os.environ.get("TRAFFIC_EXAMPLES", "5"))
pipelines, parts = st.sampled_from(PIPELINES), st.sampled_from(PARTS)


def test_any_traffic_leaves_one_right_result_for_each_ask(new_site):
    class Traffic(RuleBasedStateMachine):
        @initialize(first=pipelines, both=st.booleans(), answered=st.booleans())
        def ask(self, first, both, answered):
            self.site = new_site()
            for pipeline in PIPELINES if both else [first]:
                self.site.push("study", pipeline)
            if answered:
                self.site.settle()

        @rule(part=parts, pipeline=st.none() | pipelines)
        def push(self, part, pipeline):
            self.site.push(part, pipeline)

        @rule(part=parts, encoding=st.sampled_from(ENCODINGS))
        def re_encode(self, part, encoding):
            self.site.re_encode(part, encoding)

        @rule(same_series=st.booleans())
        def stray(self, same_series):
            self.site.stray(same_series)

        @rule(ours=st.booleans())
        def forward_other_objects(self, ours):
            self.site.echo() if ours else self.site.report()

        @rule(radius_mm=st.sampled_from([7, 8, 10]), deleting=st.booleans())
        def draw(self, radius_mm, deleting):
            self.site.draw(radius_mm, deleting)

        @rule(part=st.sampled_from(PARTS[1:]), code=st.sampled_from(sorted(REJECTIONS)))
        def reject(self, part, code):
            self.site.reject(part, code)

        @rule(results_follow=st.booleans(), then=st.sampled_from(["study", "outline"]))
        def correct(self, results_follow, then):
            self.site.correct(results_follow, then)

        @rule()
        def expire(self):
            self.site.expire()

        @rule(length_s=st.sampled_from([5, 1200, 9000]))
        def outage(self, length_s):
            self.site.outage(length_s)

        @rule(name=st.sampled_from(COMMANDS), pipeline=pipelines)
        def command(self, name, pipeline):
            self.site.command(name, pipeline)

        @rule(steps=st.integers(1, 4))
        def get_part_of_the_way(self, steps):
            service = self.site.service
            service.now += 11
            for step in (service.schedule, service.schedule, service.work, service.deliver)[:steps]:
                step()

        @rule()
        def settle(self):
            self.site.settle()

        def teardown(self):
            if hasattr(self, "site"):
                self.site.settle()

    run_state_machine_as_test(
        Traffic,
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=8,
            phases=[Phase.generate],  # shrinking would take many minutes
            suppress_health_check=list(HealthCheck),
        ),
    )
