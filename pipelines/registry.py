"""Finds the installed pipelines through their entry points."""

from functools import cache
from typing import Any

from pipelines.contract import Pipeline
from pipelines.errors import InputError
from pipelines.identity import pipeline_entry_points

AnyPipeline = Pipeline[Any, Any]


def pipeline_names() -> list[str]:
    """The names of the installed pipelines, sorted."""
    return sorted(pipeline_entry_points().names)


@cache
def load_pipeline(name: str) -> AnyPipeline:
    """The one instance of the installed pipeline of that name."""
    if name not in pipeline_entry_points().names:
        raise InputError(f"No pipeline is named {name!r}. Installed: {', '.join(pipeline_names())}")
    pipeline: AnyPipeline = pipeline_entry_points()[name].load()()
    return pipeline
