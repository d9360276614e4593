"""Pipelines whose summary differs whenever what they read does."""

from pipelines.contract import Need, NoPrior, Pipeline, PipelineSettings, Prior, Ready, Waiting
from pipelines.findings import Findings
from pipelines.regions.lesions import LesionSources, find_lesions
from pipelines.regions.outlining import outline_lesions

ENTRY_POINTS = f"""[coread.pipelines]
sum = {__name__}:Sum
change = {__name__}:Change
marks = {__name__}:Marks
"""
MARKER = "Checksum"


def _checksum(stack):
    return f"{len(stack.instances)} slices, {stack.load().values.sum(dtype=float):.0f} HU"


class Sum(Pipeline):
    """Reads the images and the outline."""

    name, title, version, settings_type = "sum", "Sum", "1", PipelineSettings

    def select(self, request):
        if not request.study.stacks:
            return Waiting(Need.SERIES, "The study has no series.")
        stack, sources = request.study.stacks[0], find_lesions(request, self.name)
        if not isinstance(sources, LesionSources):
            return sources
        return Ready((stack, sources), stack.instances + sources.instances)

    def run(self, request, inputs):
        stack, sources = inputs
        lesions = outline_lesions(sources, stack, stack.load()).lesions
        volumes = sorted(round(lesion.mask.volume_ml, 2) for lesion in lesions)
        return Findings(summary=f"{MARKER} of sum: {_checksum(stack)}, {volumes} ml.")

    def write_phantom(self, folder, seed):
        raise NotImplementedError


class Change(Sum):
    """Reads the images of this study and of the one before."""

    name, title = "change", "Change"

    def select(self, request):
        if not request.study.stacks:
            return Waiting(Need.SERIES, "The study has no series.")
        if request.prior is None:
            return Waiting(Need.PRIOR, "It needs an earlier study.")
        earlier = () if isinstance(request.prior, NoPrior) else request.prior.study.stacks[:1]
        stacks = (request.study.stacks[0], *earlier)
        return Ready(stacks, tuple(one for stack in stacks for one in stack.instances))

    def why_not_comparable(self, request, earlier):
        return None if earlier.stacks else "it has no series"

    def run(self, request, inputs):
        return Findings(summary=f"{MARKER} of change: {' after '.join(map(_checksum, inputs))}.")


class Marks(Sum):
    """Counts the marks of this study and, if there is a marked one, of the one before."""

    name, title = "marks", "Marks"

    def select(self, request):
        if not request.study.stacks:
            return Waiting(Need.SERIES, "The study has no series.")
        studies = [request.study]
        if isinstance(request.prior, Prior):
            studies.append(request.prior.study)
        read = tuple(one for study in studies for one in study.instances)
        return Ready(studies, read, wants_prior=True)

    def why_not_comparable(self, request, earlier):
        return None if earlier.stacks and earlier.annotations else "it has no mark"

    def run(self, request, inputs):
        counts = (str(len(study.annotations)) for study in inputs)
        return Findings(summary=f"Marks: {' after '.join(counts)}.")
