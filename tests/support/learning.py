"""Small models and tables for the tests of training."""

import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from node.cli import main
from pipelines.learning.card import Card, Performance
from pipelines.learning.sheet import Case
from pipelines.tables import read_table, write_table

QUICK = ("--folds", 3, "--k", 2, "--trees", 20, "--burn-in", 30, "--draws", 60)


def coread_here(*arguments):
    """Run a command in this process and on one core, which saves starting Python each time.

    Returns the message that it stopped with, or None.
    """
    with (
        patch.object(sys, "argv", ["coread", *map(str, arguments)]),
        patch.dict("os.environ", LOKY_MAX_CPU_COUNT="1"),
    ):
        try:
            main()
        except SystemExit as stop:
            return stop.code or None
    return None


def good_card(**changes):
    """A card that activation accepts, given the right preprocessing."""
    fields = {
        "pipeline": "alt",
        "name": "good",
        "provenance": "site-data",
        "cases": 60,
        "class_counts": {"ALT": 30, "lipoma": 30},
        "performance": [Performance(metric="AUC", value=0.8, interval=(0.7, 0.9), chance=0.5)],
    }
    return Card(**fields | changes)


def signal(cases, features, seed):
    """Noise in which only the first two columns tell the classes apart."""
    random = np.random.default_rng(seed)
    positive = np.arange(cases) % 2 == 1
    values = random.normal(size=(cases, features))
    values[:, :2] += 1.8 * positive[:, None]
    return values, positive


def write_columns(path, **columns):
    write_table(path, list(columns), zip(*columns.values(), strict=True))
    return path


def anonymised(task, monkeypatch):
    """The task with a column of ids, and with studies that all read as one patient's."""
    studies, table = Case.studies, read_table(task.data)

    def as_one(case):
        return [replace(s, patient=replace(s.patient, id="ANON")) for s in studies(case)]

    monkeypatch.setattr(Case, "studies", as_one)
    sheet = task.data.with_name("anonymised.csv")
    rows = ([*cells, f"id-{row}"] for row, cells in enumerate(table.cells.tolist()))
    write_table(sheet, [*table.columns, "patient_id"], rows)
    return replace(task, data=sheet)
