"""Lists a study's marks, and tries and saves a caliper as a viewer would have drawn it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
from sqlalchemy import select

from node.admin.marking.slices import (
    StackReference,
    loaded,
    mark_path,
    outline_paths,
    stack_with,
    study_at,
)
from node.analysis import run
from node.ledger import commands
from node.ledger.database import Ledger
from node.ledger.schema.monitor import MarkRow
from node.ledger.studies.marks import add_mark
from node.receive.receiver import store_object
from node.results.drawing.slices import Orientation
from node.spool.incoming import InstanceOrigin
from node.spool.scratch import scratch_dir
from pipelines.answers import awaits_prior
from pipelines.contract import Ready
from pipelines.errors import InputError
from pipelines.imaging import Stack
from pipelines.imaging.objects import read_object
from pipelines.imaging.study import Instance
from pipelines.regions.marks import Mark, Shape
from pipelines.regions.placing import place
from pipelines.regions.readers.annotations import read_annotations
from pipelines.regions.saving import write_presentation_state
from pipelines.registry import load_pipeline
from pipelines.wording import sentence

SHORTEST_MM = 2.0


@dataclass(frozen=True)
class DrawnLine:
    """A line on a slice, and the pipeline that it asks for."""

    series: StackReference
    index: int
    ends: Sequence[float]
    """x, y, x, y as shares of the picture."""
    pipeline: str


@dataclass(frozen=True, kw_only=True)
class SavedMark:
    """A mark that a study has, and where it lies."""

    sop_uid: str
    drawn_here: bool
    """Any other came from a viewer, and is deleted there."""
    label: str
    where: str
    stack: int
    index: int
    path: str


@dataclass(frozen=True)
class MarkPreview:
    """The outline that a line would grow into."""

    outlines: dict[int, str]
    """An SVG path for each slice that it reaches, in millimetres from the top left."""
    problem: str | None
    """Why the outline is not to be trusted."""


def saved_marks(ledger: Ledger, study_id: int, revision: int) -> list[SavedMark]:
    """List the marks that lie in a slice of a study, oldest first."""
    study = study_at(ledger, study_id, revision)
    with ledger.read() as tx:
        ours = set(tx.scalars(select(MarkRow.sop_uid).filter_by(study_id=study_id)))
    drawings = [one for item in read_annotations(study).values() for one in item.drawings]
    return [
        SavedMark(
            sop_uid=drawing.instance.sop_uid,
            drawn_here=drawing.instance.sop_uid in ours,
            label=drawing.label,
            where=_where(placed.mark, stack, index),
            stack=study.stacks.index(stack),
            index=index,
            path=mark_path(placed.mark, stack),
        )
        for drawing, placed in place(sorted(drawings, key=lambda one: one.created), study).items()
        if placed
        and (stack := placed.stack or placed.lies_in)
        and (index := placed.mark.slice_on(stack.grid)) is not None
    ]


def preview_mark(ledger: Ledger, line: DrawnLine) -> MarkPreview:
    """Grow a line as its pipeline would, and store nothing."""
    # It loads what would hold up the service's start.
    from pipelines.regions.growing.estimate import method_for
    from pipelines.regions.growing.grow import Growth, grow

    with _accepted(ledger, line) as (mark, stack, _):
        volume = loaded(stack)[0]
    own = load_pipeline(line.pipeline).outline_caliper(mark.points_mm, volume)
    growth = grow(mark, volume, method_for(stack.modality)) if own is None else Growth(own)
    problem = "Nothing at the line stands out" if growth.mask.is_empty else growth.problem
    return MarkPreview(outline_paths(growth.mask), problem and sentence(problem))


def save_mark(ledger: Ledger, actor: str, line: DrawnLine) -> float:
    """Store a line in its study, ask for its pipeline, and give its length."""
    with _accepted(ledger, line) as (mark, stack, saved):
        content = saved.path.read_bytes()
    store_object(ledger, content, InstanceOrigin("MONITOR", ledger.settings.receive.ae_title))
    with ledger.write() as tx:
        commands.ask(tx, actor, line.series.study_id, line.pipeline)
        add_mark(tx, actor, line.series.study_id, saved.sop_uid, _where(mark, stack, line.index))
    return mark.length_mm


@contextmanager
def _accepted(ledger: Ledger, line: DrawnLine) -> Iterator[tuple[Mark, Stack, Instance]]:
    """Write a line to a scratch file, unless its pipeline would send the PACS a refusal."""
    pipeline, series = load_pipeline(line.pipeline), line.series
    stack = stack_with(ledger, series, line.index)
    pixels = Orientation.of(stack.grid).to_pixels(np.reshape(line.ends, (2, 2)))
    mark = Mark.on_slice(stack.grid, line.index, Shape.LINE, pixels, f"coread {pipeline.name}")
    if mark.length_mm < SHORTEST_MM:
        raise InputError(f"Draw a line across the lesion, at least {SHORTEST_MM:g} mm long.")
    with tempfile.TemporaryDirectory(dir=scratch_dir(ledger.settings)) as folder:
        path = write_presentation_state(Path(folder, "mark"), stack, [mark], created=datetime.now())
        saved, study = (
            read_object(path).instance,
            study_at(ledger, series.study_id, series.revision),
        )
        assert saved
        marked = replace(
            study, instances=(*study.instances, saved), annotations=(*study.annotations, saved)
        )
        request = run.request_on(ledger.settings, marked, pipeline.name, asked=True)
        answer = run.select(pipeline, request)
        if not (isinstance(answer, Ready) or awaits_prior(answer)):
            raise InputError(f"{pipeline.name} cannot use this mark. {sentence(answer.reason)}")
        yield mark, stack, saved


def _where(mark: Mark, stack: Stack, index: int) -> str:
    size = "A point" if mark.shape is Shape.POINT else f"{mark.length_mm:.0f} mm"
    return f"{size} on {stack.image_name(index)} of series {stack.series_number}"
