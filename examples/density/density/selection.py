"""Chooses the inputs from headers alone.

`WantedSeries` chooses a stack, finds the outlines and marks, and chooses again among the stacks
that show them.
"""

from typing import Any

from pipelines.contract import Declined, Ready, Request, Waiting
from pipelines.imaging import COMPLETE, THINNEST, Kind, of_kind
from pipelines.regions import MarkedStack, WantedSeries

NAME = "density"
CT = WantedSeries(name="CT", criteria=(of_kind(Kind.CT),), tie_breakers=(COMPLETE, THINNEST))


def select_inputs(request: Request[Any]) -> Ready[MarkedStack] | Waiting | Declined:
    absent = request.without_series("CT", "The study has no CT series")
    return CT.select(request, NAME, absent=absent)
