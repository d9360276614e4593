"""The API for studies: searching, asking, marking and erasing."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from node.admin import erase as erasing
from node.admin.actions import Command, apply_to_each
from node.admin.detail import StudyDetail, read_study_detail
from node.admin.dry_run import DryRunResult, stored_study, try_rules
from node.admin.fields import LARGEST_ID, Fields, Name, RowId, Words
from node.admin.holdups import pauses_on_pipelines
from node.admin.intake import forget_files
from node.admin.listing import ListedStudy, StudyFilter, list_studies
from node.admin.marking.marks import DrawnLine, MarkPreview, preview_mark, save_mark
from node.admin.marking.slices import StackReference, forget_images, slice_name, slice_png
from node.ledger import commands
from node.ledger.studies import holdings
from node.ledger.studies.erasure import NO_ID
from node.ledger.studies.marks import remove_marks
from node.monitor.api.answer import Answer, DocumentedRoute
from node.monitor.context import AdminContext, Context, PathId, ReaderContext, RequestContext
from pipelines.wording import counted

router = APIRouter(tags=["Studies"], route_class=DocumentedRoute)

Count = Annotated[int, Field(ge=0, le=LARGEST_ID)]
Share = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[float, Field(ge=-1e9, le=1e9)]


class Studies(Fields):
    """The studies to act on."""

    ids: list[RowId] = Field(min_length=1, max_length=erasing.MAX_STUDIES)


class Ask(Studies):
    """A pipeline, and the studies to run it on."""

    pipeline: Name


class DismissStrays(Studies):
    """The studies, and the state in which their strays were seen."""

    revision: Count | None = Field(None, description="A study at any other is refused.")


class Erase(Studies):
    """The studies to erase, and the confirmation."""

    confirm: Name = Field(description=f"The Patient ID, or `{NO_ID}` if there is none.")
    keep_studies: bool = Field(False, description="Only that patient's files in others' studies.")


class SliceRequest(Fields):
    """One slice of a stack, at one revision of its study."""

    revision: Count
    stack: Count
    index: Count


class Picture(SliceRequest):
    """A slice, and the values to draw black and white."""

    black: Value | None = None
    white: Value | None = None


class Caliper(SliceRequest):
    """A line on a slice. Its ends are shares of the picture, from its top left."""

    x1: Share
    y1: Share
    x2: Share
    y2: Share
    pipeline: Name

    def in_study(self, study_id: int) -> DrawnLine:
        series = StackReference(study_id, self.revision, self.stack)
        return DrawnLine(series, self.index, (self.x1, self.y1, self.x2, self.y2), self.pipeline)


class Unmark(Fields):
    """The mark to remove."""

    sop_uid: Words | None = Field(None, description="Without it, all that were drawn here.")


@router.get("/studies")
def studies(ctx: Context, wanted: Annotated[StudyFilter, Query()]) -> list[ListedStudy]:
    """Search the studies."""
    found = ctx.read(list_studies, wanted)
    ctx.audit.saw_listed(ctx.actor, (one.study.id for one in found))
    return found


@router.get("/studies/{study_id}")
def study(ctx: Context, study_id: PathId) -> StudyDetail:
    """A study with its jobs, results and timeline."""
    detail = ctx.read(read_study_detail, study_id)
    ctx.audit.saw(ctx.actor, study_id)
    return detail


@router.get("/studies/{study_id}/rules")
def rules(ctx: Context, study_id: PathId) -> list[DryRunResult]:
    """Try the rules on a study."""
    results = try_rules(ctx.ledger, stored_study(ctx.ledger, study_id))
    ctx.audit.saw(ctx.actor, study_id)
    return results


@router.post("/studies/ask")
def ask(ctx: ReaderContext, body: Ask) -> Answer:
    """Run a pipeline on studies."""
    command = partial(commands.ask, pipeline=body.pipeline)
    answer = _each(ctx, body, f"Asked for {body.pipeline} on", command)
    return answer.held_by(ctx.read(pauses_on_pipelines, [body.pipeline]))


@router.post("/studies/run-now")
def run_now(ctx: AdminContext, body: Studies) -> Answer:
    """End the quiet period and every wait, and route again."""
    return _each(ctx, body, "Going on at once with", commands.run_now)


@router.post("/studies/dismiss-strays")
def dismiss_strays(ctx: AdminContext, body: DismissStrays) -> Answer:
    """Close the task about another patient's objects."""
    command = partial(holdings.dismiss_strays, revision=body.revision)
    return _each(ctx, body, "Dismissed the strays of", command)


@router.post("/studies/erase")
def erase(ctx: AdminContext, body: Erase) -> Answer:
    """Erase a patient's studies from this node."""
    done = erasing.erase_patient(
        ctx.ledger, ctx.actor, body.ids, body.confirm, keep_studies=body.keep_studies
    )
    forget_images()
    forget_files()
    ctx.model_monitor.wake()
    files = counted(done.quarantined_files, "quarantined file")
    busy = "The ledger was busy, so its journal keeps old pages until it is next overwritten."
    message = f"Erased {counted(done.studies, 'study', 'studies')} and {files}."
    if done.files_elsewhere:
        message += f" Also {counted(done.files_elsewhere, 'file')} in other patients' studies."
    problems = [] if done.journal_cleared else [busy]
    if done.spared_files:
        problems.append(
            f"Kept {counted(done.spared_files, 'file')} with that Patient ID, in quarantine or in "
            "another study, that may belong with a namesake or a study that you did not choose."
        )
    return Answer(message, problems, "/studies")


@router.get("/studies/{study_id}/slice.png")
def picture(ctx: ReaderContext, study_id: PathId, at: Annotated[Picture, Query()]) -> Response:
    """A slice, in radiological orientation.

    The `Image-Name` header has the number that a viewer shows, such as `image 17`.
    """
    window = None if at.black is None or at.white is None else (at.black, at.white)
    series = StackReference(study_id, at.revision, at.stack)
    png = slice_png(ctx.ledger, series, at.index, window)
    name = slice_name(ctx.ledger, series, at.index)
    ctx.audit.saw(ctx.actor, study_id, "images")
    return Response(png, media_type="image/png", headers={"Image-Name": name})


@router.post("/studies/{study_id}/marks")
def mark(ctx: ReaderContext, study_id: PathId, body: Caliper) -> Answer:
    """Mark a lesion, and ask for a pipeline."""
    length_mm = save_mark(ctx.ledger, ctx.actor, body.in_study(study_id))
    message = f"Saved a {length_mm:.0f} mm mark, and asked for {body.pipeline}."
    answer = Answer(message, location=f"/studies/{study_id}")
    return answer.held_by(ctx.read(pauses_on_pipelines, [body.pipeline]))


@router.post("/studies/{study_id}/marks/preview")
def preview(ctx: ReaderContext, study_id: PathId, body: Caliper) -> MarkPreview:
    """Grow a mark into its outline without saving it."""
    ctx.audit.saw(ctx.actor, study_id, "images")
    return preview_mark(ctx.ledger, body.in_study(study_id))


@router.post("/studies/{study_id}/marks/remove")
def unmark(ctx: ReaderContext, study_id: PathId, body: Unmark | None = None) -> Answer:
    """Remove a mark that was drawn here."""
    remove_marks(ctx.ledger, ctx.actor, study_id, body.sop_uid if body else None)
    return Answer("Removed. A result that rested on it is replaced or withdrawn.")


def _each(ctx: RequestContext, body: Studies, did: str, command: Command) -> Answer:
    refusals = apply_to_each(ctx.ledger, ctx.actor, command, ids := set(body.ids))
    return Answer.of_many(did, len(ids), refusals, "study", "studies")
