"""The habitat pipeline run as the node runs it."""

from dataclasses import replace

from pipelines.contract import NoPrior, Request, with_fitting_model
from pipelines.habitat.phantom import HabitatProtocol
from pipelines.habitat.pipeline import Habitat
from pipelines.habitat.settings import HabitatSettings

NO_PRIOR = NoPrior("No earlier study of this patient was found.")
COARSE = HabitatProtocol(
    t2_mm=(4, 2, 2), diffusion_mm=(5, 3, 3), dixon_mm=(5, 3, 3), t1_mm=(5, 3, 3)
)
"""Quick to write, for tests that do not measure accuracy."""


def select(study, prior=NO_PRIOR, **options):
    return Habitat().select(Request(study, HabitatSettings(**options), prior=prior))


def findings(study, prior=NO_PRIOR, model=None, **options):
    request = Request(study, HabitatSettings(**options), model=model, prior=prior)
    return Habitat().run(with_fitting_model(Habitat(), request), Habitat().select(request).inputs)


def with_stacks(study, change):
    """The study with each stack replaced by `change(stack)`, or dropped if that is None."""
    return replace(study, stacks=tuple(filter(None, map(change, study.stacks))))


def rescanned(stack, **acquisition):
    return replace(stack, acquisition=replace(stack.acquisition, **acquisition))
