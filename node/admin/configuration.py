"""The configuration in force, defaults included and secrets masked."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from node.config import Settings
from pipelines.registry import pipeline_names


def in_force(settings: Settings) -> dict[str, Any]:
    """Give the settings as JSON values, with each pipeline's defaults filled in."""
    values = settings.model_dump(mode="json")
    for name in pipeline_names():
        with suppress(ImportError):  # the checks report it
            values["pipelines"][name] = settings.for_pipeline(name).model_dump(mode="json")
    return values


def by_table(settings: Settings) -> dict[str, list[tuple[str, str]]]:
    """Each table's keys, with their values as text."""
    tables: dict[str, list[tuple[str, str]]] = {}
    for path, value in _leaves((), in_force(settings)):
        depth = 2 if path[0] in ("pipelines", "destinations", "rules") else 1
        depth = min(depth, len(path) - 1)
        text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
        tables.setdefault(".".join(path[:depth]), []).append((".".join(path[depth:]), text))
    return tables


def _leaves(path: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves((*path, str(key)), inner)
    else:
        yield path, value
