from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from node.admin import erase as erasing
from node.admin.detail import StudyDetail, read_study_detail
from node.admin.listing import ListedStudy, StudyFilter, list_studies
from node.ledger import commands
from node.ledger.studies import holdings
from node.monitor.api import Answer
from node.monitor.context import AdminVisit, AnyVisit, PathId
from node.monitor.fields import LARGEST_ID, Fields, Name, RowId
from pipelines.errors import InputError
from pipelines.wording import counted

router = APIRouter(tags=["Studies"])

Count = Annotated[int, Field(ge=0, le=LARGEST_ID)]
Share = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[float, Field(ge=-1e9, le=1e9)]


class Studies(Fields):
    ids: list[RowId] = Field(min_length=1, max_length=erasing.MAX_STUDIES)


class Ask(Studies):
    pipeline: Name


class Erase(Studies):
    confirm: Name = Field(description=f"The Patient ID, or `{erasing.NO_ID}` if there is none.")


class SliceRequest(Fields):
    revision: Count
    stack: Count
    index: Count


class Picture(SliceRequest):
    black: Value | None = None
    white: Value | None = None


class Caliper(SliceRequest):
    """The ends are shares of the slice's picture, from its top left."""

    x1: Share
    y1: Share
    x2: Share
    y2: Share
    pipeline: Name


@router.get("/studies", summary="Search the studies")
def studies(visit: AnyVisit, wanted: Annotated[StudyFilter, Query()]) -> list[ListedStudy]:
    with visit.ledger.read() as tx:
        found = list_studies(tx, wanted)
    visit.witness.saw_listed(visit.actor, (one.study.id for one in found))
    return found


@router.get("/studies/{study_id}", summary="A study with its jobs, results and timeline")
def study(visit: AnyVisit, study_id: PathId) -> StudyDetail:
    with visit.ledger.read() as tx:
        detail = read_study_detail(tx, study_id)
    visit.witness.saw(visit.actor, study_id)
    return detail


@router.get("/studies/{study_id}/rules", summary="Try the rules on a study", response_model=None)
def rules(visit: AnyVisit, study_id: PathId) -> object:
    from node.admin.dry_run import stored_study, try_rules

    verdicts = try_rules(visit.ledger, stored_study(visit.ledger, study_id))
    visit.witness.saw(visit.actor, study_id)
    return verdicts


@router.post("/studies/ask", summary="Run a pipeline on studies")
def ask(visit: AdminVisit, body: Ask) -> Answer:
    return _each(visit, body, f"Asked for {body.pipeline} on", commands.ask, body.pipeline)


@router.post("/studies/run-now", summary="End the quiet period and every wait, and route again")
def run_now(visit: AdminVisit, body: Studies) -> Answer:
    return _each(visit, body, "Going on at once with", commands.run_now)


@router.post("/studies/dismiss-strays", summary="Close the task about another patient's objects")
def dismiss_strays(visit: AdminVisit, body: Studies) -> Answer:
    return _each(visit, body, "Dismissed the strays of", holdings.dismiss_strays)


@router.post("/studies/erase", summary="Erase a patient's studies from this node")
def erase(visit: AdminVisit, body: Erase) -> Answer:
    from node.admin.marking import forget_images

    done = erasing.erase_patient(visit.ledger, visit.actor, body.ids, body.confirm)
    forget_images()
    visit.watcher.wake()
    files = counted(done.quarantined_files, "quarantined file")
    busy = "The ledger was busy, so its journal keeps old pages until it is next overwritten."
    message = f"Erased {counted(done.studies, 'study', 'studies')} and {files}."
    if done.files_elsewhere:
        message += f" Also {counted(done.files_elsewhere, 'file')} in other patients' studies."
    return Answer(message, [] if done.journal_cleared else [busy], "/studies")


@router.get("/studies/{study_id}/slice.png", summary="A slice, in radiological orientation")
def picture(visit: AdminVisit, study_id: PathId, at: Annotated[Picture, Query()]) -> Response:
    """The `Image-Name` header has the number that a viewer shows, such as `image 17`."""
    from node.admin.marking import StackReference, slice_name, slice_png

    window = None if at.black is None or at.white is None else (at.black, at.white)
    series = StackReference(study_id, at.revision, at.stack)
    png = slice_png(visit.ledger, series, at.index, window)
    name = slice_name(visit.ledger, series, at.index)
    visit.witness.saw(visit.actor, study_id, "images")
    return Response(png, media_type="image/png", headers={"Image-Name": name})


@router.post("/studies/{study_id}/marks", summary="Mark a lesion, and ask for a pipeline")
def mark(visit: AdminVisit, study_id: PathId, body: Caliper) -> Answer:
    from node.admin.marking import StackReference, save_mark

    series, ends = (
        StackReference(study_id, body.revision, body.stack),
        [body.x1, body.y1, body.x2, body.y2],
    )
    length_mm = save_mark(visit.ledger, visit.actor, series, body.index, ends, body.pipeline)
    message = f"Saved a {length_mm:.0f} mm mark, and asked for {body.pipeline}."
    return Answer(message, location=f"/studies/{study_id}")


@router.post("/studies/{study_id}/marks/remove", summary="Remove the marks that were drawn here")
def unmark(visit: AdminVisit, study_id: PathId) -> Answer:
    from node.admin.marking import remove_marks

    remove_marks(visit.ledger, visit.actor, study_id)
    return Answer("Removed the marks. A result that rested on them is replaced or withdrawn.")


def _each(
    visit: AdminVisit, body: Studies, did: str, command: Callable[..., None], *extra: str
) -> Answer:
    ids, problems = sorted(set(body.ids)), []
    for study_id in ids:
        try:
            with visit.ledger.write() as tx:
                command(tx, visit.actor, study_id, *extra)
        except InputError as error:
            problems.append(str(error))
    return Answer.of_many(did, len(ids), problems, "study", "studies")
