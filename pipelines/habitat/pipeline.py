"""The sarcoma habitat pipeline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.contract import Declined, Need, NoPrior, Pipeline, Prior, Ready, Request, Waiting
from pipelines.errors import InputError
from pipelines.findings import Findings
from pipelines.habitat.comparing import protocol_differences, why_other_site
from pipelines.habitat.selection import StudyInputs, select_visit
from pipelines.habitat.series import delay_s
from pipelines.habitat.settings import NAME, HabitatSettings

if TYPE_CHECKING:
    from pipelines.habitat.training.trainer import HabitatTrainer
    from pipelines.imaging.study import Study
    from pipelines.learning.bundle import Bundle


@dataclass(frozen=True)
class HabitatInputs:
    now: StudyInputs
    before: StudyInputs | NoPrior


class Habitat(Pipeline[HabitatSettings, HabitatInputs]):
    name = NAME
    title = "Sarcoma habitats"
    version = "1"
    settings_type = HabitatSettings

    def select(
        self, request: Request[HabitatSettings]
    ) -> Ready[HabitatInputs] | Waiting | Declined:
        if not request.asked:
            return Declined("Habitats are mapped only when asked for")
        now, prior = select_visit(request.study, request.settings), request.prior
        if not isinstance(now, StudyInputs):
            return now
        if prior is None:
            return Waiting(Need.PRIOR, "Looking for a prior study", choices=now.choices)
        before = _earlier_visit(request, now, prior.study) if isinstance(prior, Prior) else prior
        if isinstance(before, str):
            before = NoPrior(f"The earlier study is not comparable: {before}.")
        instances = now.instances + (before.instances if isinstance(before, StudyInputs) else ())
        return Ready(HabitatInputs(now, before), tuple(dict.fromkeys(instances)), now.choices)

    def why_not_comparable(self, request: Request[HabitatSettings], earlier: Study) -> str | None:
        now = select_visit(request.study, request.settings)
        before = (
            _earlier_visit(request, now, earlier) if isinstance(now, StudyInputs) else now.reason
        )
        return before if isinstance(before, str) else None

    def run(self, request: Request[HabitatSettings], inputs: HabitatInputs) -> Findings:
        from pipelines.habitat.analysis import analyse
        from pipelines.habitat.model import NaiveBayes, rule_model
        from pipelines.habitat.report import PriorSummary, report
        from pipelines.habitat.response import Followed, follow
        from pipelines.learning.bundle import fitting_model

        settings, prior, before = request.settings, request.prior, inputs.before
        studies = [request.study, *([prior.study] if isinstance(prior, Prior) else [])]
        is_phantom = all(study.is_phantom for study in studies)
        bundle = fitting_model(request.model, is_phantom=is_phantom) or rule_model()
        model = NaiveBayes.of(bundle)
        analysis = analyse(inputs.now, model, settings)
        if isinstance(before, StudyInputs):
            # The prior is analysed afresh, so that no change comes of another model or setting.
            try:
                earlier = analyse(before, model, settings).tumours
            except InputError as error:
                before = NoPrior(f"The earlier study could not be analysed: {error}.")
        if isinstance(before, NoPrior):
            followed = [Followed(one, one.lesion.tracking_uid) for one in analysis.tumours]
            return report(analysis, followed, PriorSummary.without(before), bundle.evidence())
        assert isinstance(prior, Prior)
        grave, slight = protocol_differences(inputs.now.series, before.series, settings)
        followed = follow(analysis.tumours, earlier, prior.findings, grave)
        comparison = PriorSummary.with_prior(prior.study, followed, earlier, slight)
        return report(analysis, followed, comparison, bundle.evidence())

    def shipped_model(self) -> Bundle:
        from pipelines.habitat.model import rule_model

        return rule_model()

    def trainer(self, settings: HabitatSettings) -> HabitatTrainer:
        from pipelines.habitat.training.trainer import HabitatTrainer

        return HabitatTrainer(settings)

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.habitat.phantom import write_patient

        return write_patient(folder, seed)

    def warm(self) -> None:
        from pipelines.habitat import analysis
        from pipelines.regions import outlining

        import_module("pipelines.habitat.report")
        outlining.warm()
        analysis.warm()


def _earlier_visit(
    request: Request[HabitatSettings], now: StudyInputs, earlier: Study
) -> StudyInputs | str:
    """Or why there is none. Of its contrast phases, the one most like the present is taken."""
    settings = request.settings
    delay = {"contrast_delay_s": delay_s(now.series.post) or settings.contrast_delay_s}
    before = select_visit(earlier, settings.model_copy(update=delay))
    if isinstance(before, StudyInputs):
        return why_other_site(request.study, now, earlier, before) or before
    if isinstance(before, Waiting) and before.need is Need.MARK:
        return "its tumour is not outlined or marked"
    reason = before.reason.replace("The study has", "it has")
    return reason[0].lower() + reason[1:]
