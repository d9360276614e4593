"""`coread inspect`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from node.cli.options import Config, DataDir
from pipelines.errors import InputError
from pipelines.wording import sentence

if TYPE_CHECKING:
    from node.analysis.run import Selection
    from node.config import Settings
    from pipelines.imaging.study import Skipped, Stack, Study

app = typer.Typer(add_completion=False)


@app.command()
def inspect(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files or folders.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="List the stacks as JSON; skipped files go to stderr.")
    ] = False,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Also decode each stack and give its range of values.")
    ] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show the stacks in DICOM files, and why each pipeline takes or leaves them."""
    from node.config import load_settings
    from pipelines.imaging.reading import read_files

    settings = load_settings(config, data_dir=data_dir)
    reading = read_files(paths, overrides=settings.series_kinds)
    rows = []
    for study in reading.studies:
        own = [_row(study, stack, pixels) for stack in study.stacks]
        if as_json:
            rows += own
            _show(_skipped_lines(study.skipped), sys.stderr)
        else:
            _show(_study_lines(study, own), sys.stdout)
            _show(_pipeline_lines(settings, study), sys.stdout)
    _show(_skipped_lines(reading.strays), sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(rows, indent=1))
    elif reading.results:
        print(f"Left out {len(reading.results)} of coread's own results")
    if not reading.studies:
        raise InputError("No DICOM study was found")


def _row(study: Study, stack: Stack, pixels: bool) -> dict[str, Any]:
    grid, acquired = stack.grid, stack.acquisition.acquired
    return {
        "series_uid": stack.series_uid,
        "kind": stack.kind,
        "b_value": None if stack.b_value is None else round(stack.b_value),
        "slices": len(stack.frames),
        "study_uid": study.uid,
        "study_conflict": study.conflict,
        "series_number": stack.series_number,
        "description": stack.description,
        "modality": stack.modality,
        "kind_reason": stack.kind_reason,
        "fat_suppressed": stack.fat_suppressed,
        "contrast": stack.contrast,
        "contrast_reason": stack.contrast_reason,
        "phase": stack.phase + 1,
        "phases": stack.phases,
        "volumes": len(stack.all_frames),
        "computed": stack.computed,
        "echo_time_ms": stack.acquisition.echo_time_ms,
        "acquired": acquired and acquired.isoformat(),
        "plane": grid.plane,
        "rows": grid.rows,
        "columns": grid.columns,
        "spacing_mm": [round(mm, 4) for mm in grid.spacing_mm],
        "origin_mm": grid.origins_mm[0].tolist(),
        "tilt_deg": round(grid.tilt_deg, 1),
        "missing_after_slices": [at + 1 for at in stack.gaps],
    } | (_values(stack) if pixels else {})


def _values(stack: Stack) -> dict[str, Any]:
    try:
        values = stack.load().values
    except InputError as error:
        return {"pixel_error": str(error)}
    return {"value_range": [float(values.min()), float(values.max())]}


def _study_lines(study: Study, rows: list[dict[str, Any]]) -> Iterator[str]:
    day = f"{study.started:%Y-%m-%d}" if study.started else "no date"
    yield f"Study {study.uid}"
    yield "  " + ", ".join(filter(None, [day, study.description, "phantom" * study.is_phantom]))
    if study.conflict:
        yield f"  {study.conflict}"
    for stack, row in zip(study.stacks, rows, strict=True):
        depth_mm, row_mm, column_mm = stack.grid.spacing_mm
        number = "" if stack.series_number is None else f" {stack.series_number}"
        yield f"  Series{number} {stack.description!r}: {stack.label}"
        yield (
            f"      {row['slices']} {row['plane']} slices of {row['rows']} x {row['columns']}, "
            f"{row_mm:.3g} x {column_mm:.3g} x {depth_mm:.3g} mm"
            + f", tilted {row['tilt_deg']} degrees" * (row["tilt_deg"] >= 1)
            + f", the trace of {row['volumes']} volumes" * bool(stack.repeats)
        )
        yield f"      kind: {stack.kind_reason}"
        yield f"      contrast: {stack.contrast}, {stack.contrast_reason}"
        if stack.gaps:
            yield f"      missing slices after: {', '.join(map(str, row['missing_after_slices']))}"
        if "value_range" in row:
            yield "      values: {:.4g} to {:.4g}".format(*row["value_range"])
        if "pixel_error" in row:
            yield f"      values: {row['pixel_error']}"
    if study.annotations:
        kinds = sorted({instance.modality for instance in study.annotations})
        yield f"  Annotations: {len(study.annotations)} ({', '.join(kinds)})"
    if study.photographs:
        yield f"  Photographs: {len(study.photographs)}"
    yield from (f"  {line}" for line in _skipped_lines(study.skipped))


def _skipped_lines(skipped: Iterable[Skipped]) -> Iterator[str]:
    for item in skipped:
        more = f" and {len(item.paths) - 1} more" if len(item.paths) > 1 else ""
        yield f"Left out {item.paths[0]}{more}: {item.reason}"


def _pipeline_lines(settings: Settings, study: Study) -> Iterator[str]:
    from node.analysis.rules import wanted_pipelines, why_unwanted
    from node.analysis.run import request_on, select
    from pipelines.registry import load_pipeline, pipeline_names

    wants = {want.pipeline: want for want in wanted_pipelines(settings, study)}
    if not wants:
        yield f"  {why_unwanted(settings, study)}"
    for name in pipeline_names():
        want = wants.get(name)
        yield f"  Pipeline {name}: " + (f"wanted, as {want.because}" if want else "not asked for")
        cases = {"as it arrived": want.asked} if want else {}
        if not (want and want.asked):
            cases[f"if sent to {settings.ae_title_of(name)}"] = True
        for when, asked in cases.items():
            request = request_on(settings, study, name, asked=asked)
            selection = select(load_pipeline(name), request)
            yield f"      {when}: {_verdict(selection, asked)}"
        for choice in selection.choices:
            verb = "takes" if choice.chosen else "leaves"
            yield f"        {verb} {choice.description}: {choice.reason}"
    yield ""


def _verdict(selection: Selection, asked: bool) -> str:
    from pipelines.contract import Ready, Waiting

    if isinstance(selection, Ready):
        return "runs" if asked else "runs, for measurements only"
    verb = "waits" if isinstance(selection, Waiting) else "declines"
    return f"{verb}. {sentence(selection.reason)} {selection.advice}".rstrip()


def _show(lines: Iterable[str], stream: TextIO) -> None:
    """Headers and file names may hold a terminal's control characters."""
    for line in lines:
        print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=stream)
