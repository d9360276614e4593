from pipelines.alt.analysis import measure
from pipelines.alt.selection import select_inputs
from pipelines.contract import PipelineSettings, Request
from pipelines.learning.sheet import require_ready
from pipelines.regions.labels import DEFAULT_NAMES


def measure_study(study):
    selection = select_inputs(Request(study, PipelineSettings()), DEFAULT_NAMES)
    return measure(require_ready(selection).inputs)
