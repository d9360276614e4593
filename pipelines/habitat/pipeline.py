"""The sarcoma habitat pipeline."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pipelines.contract import Declined, NoPrior, Pipeline, Prior, Ready, Request, Waiting
from pipelines.errors import InputError
from pipelines.findings import Findings
from pipelines.habitat.selection import HabitatInputs, select_inputs, why_not_comparable
from pipelines.habitat.series import StudyInputs
from pipelines.habitat.settings import NAME, HabitatSettings
from pipelines.imaging import Study
from pipelines.learning import Bundle, Trainer


class Habitat(Pipeline[HabitatSettings, HabitatInputs]):
    """Divides a sarcoma into habitats, and compares them with the prior study's."""

    name = NAME
    title = "Sarcoma habitats"
    version = "3"
    settings_type = HabitatSettings

    def select(
        self, request: Request[HabitatSettings]
    ) -> Ready[HabitatInputs] | Waiting | Declined:
        return select_inputs(request)

    def why_not_comparable(self, request: Request[HabitatSettings], earlier: Study) -> str | None:
        return why_not_comparable(request, earlier)

    def run(self, request: Request[HabitatSettings], inputs: HabitatInputs) -> Findings:
        from pipelines.habitat.analysis import analyse
        from pipelines.habitat.following.change import change_between
        from pipelines.habitat.following.response import Followed, follow
        from pipelines.habitat.model import NaiveBayes
        from pipelines.habitat.report import PriorSummary, findings_of

        settings, prior, before = request.settings, request.prior, inputs.before
        bundle = request.model or self.shipped_model()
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
            return findings_of(analysis, followed, PriorSummary.without(before), bundle.evidence())
        assert isinstance(prior, Prior)
        compare = partial(change_between, model=model, settings=settings)
        followed = follow(analysis.tumours, earlier, prior.findings, compare)
        comparison = PriorSummary.with_prior(prior.study, followed, earlier)
        return findings_of(analysis, followed, comparison, bundle.evidence())

    def shipped_model(self) -> Bundle:
        from pipelines.habitat.model import shipped_model

        return shipped_model()

    def trainer(self, settings: HabitatSettings) -> Trainer[Any]:
        from pipelines.habitat.training.trainer import HabitatTrainer

        return HabitatTrainer(settings)

    def write_phantom(self, folder: Path, seed: int) -> Mapping[str, Any]:
        from pipelines.habitat.phantom import write_phantom

        return write_phantom(folder, seed)

    def warm(self) -> None:
        from pipelines.habitat import analysis
        from pipelines.regions import outlining

        import_module("pipelines.habitat.report")
        outlining.warm()
        analysis.warm()
