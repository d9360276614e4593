from fastapi import APIRouter, Response

from node.logs import describe
from node.monitor.context import AnyVisit, PipelineName
from pipelines.errors import InputError
from pipelines.registry import pipeline_names

router = APIRouter()


@router.get("/models")
def models(visit: AnyVisit) -> Response:
    from node.models.status import read_shelf

    shelves, faults = [], {}
    for name in pipeline_names():
        try:
            shelves.append(read_shelf(visit.ledger, name))
        except (ImportError, InputError, OSError) as error:
            faults[name] = describe(error)
    return visit.page("models", shelves=shelves, faults=faults)


@router.get("/models/{pipeline}")
def model(visit: AnyVisit, pipeline: PipelineName) -> Response:
    from node.models.outcomes import classes
    from node.models.status import read_shelf

    shelf = read_shelf(visit.ledger, pipeline)
    visit.watcher.wake()
    return visit.page("model", shelf=shelf, classes=classes(visit.settings, pipeline))
