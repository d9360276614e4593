import os
import re
import signal
import time
from pathlib import Path

from volumetry import Volumetry

from pipelines.contract import Need, NoPrior, Ready, Waiting
from pipelines.findings import Findings


class Unruly(Volumetry):
    """Misbehaves as the study's description says."""

    name = "unruly"

    def run(self, request, inputs):
        match request.study.description:
            case "raise":
                raise KeyError(request.study.patient.name)
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(1000)
            case "hang in native code":
                re.fullmatch(r"(a+)+", "a" * 100 + "b")
            case "eat memory":
                bytearray(20_000_000_000)
            case "dawdle":
                time.sleep(0.5)
            case "wait at the gate":
                while not Path(os.environ["TOY_GATE"]).exists():
                    time.sleep(0.05)
        return super().run(request, inputs)


class FollowUp(Volumetry):
    """Reports which prior it was given."""

    name = "follow"

    def select(self, request):
        if request.prior is None:
            return Waiting(Need.PRIOR, "It needs an earlier study.")
        earlier = () if isinstance(request.prior, NoPrior) else request.prior.study.instances
        return Ready(None, request.study.instances + earlier)

    def why_not_comparable(self, request, earlier):
        return None if earlier.description == request.study.description else "another protocol"

    def run(self, request, inputs):
        prior = request.prior
        if isinstance(prior, NoPrior):
            return Findings(summary=prior.reason, details={"failed": prior.failed})
        return Findings(
            summary=f"{prior.study.started:%Y}", details={"known": bool(prior.findings)}
        )
