"""Fills a ledger with the past of a busy site: records only, with no files behind them."""

import random
from datetime import date, datetime

from sqlalchemy import func, insert, select, text

from node.ledger.names import search_name
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow

PIPELINES = ("alt", "cno", "habitat", "liver", "skin")
USUAL_STATES = {"done": 930, "declined": 60, "failed": 2, "waiting": 8}
_FAMILIES = ("ALDER", "BIRCH", "CEDAR", "ELM", "HAZEL", "LARCH", "MAPLE", "ROWAN", "WILLOW", "YEW")


def fill_history(ledger, jobs, *, days=30, states=USUAL_STATES, seed=0):
    """One study for each job, and two objects, two deliveries and two events for each result."""
    draw, now = random.Random(seed), ledger.clock()
    tables = {table: [] for table in (StudyRow, JobRow, ResultRow, DeliveryRow, EventRow)}
    with ledger.read() as tx:
        first = 1 + max(tx.scalar(select(func.max(table.id))) or 0 for table in tables)
    times = sorted(now - 60 - draw.random() * days * 86_400 for _ in range(jobs))
    for number, at in enumerate(times, first):
        state = draw.choices(list(states), list(states.values()))[0]
        tables[StudyRow].append(
            {
                "id": number,
                "uid": f"2.25.{number}",
                "patient_id": f"PHANTOM-{number:06}",
                "patient_name": (name := f"PHANTOM^{draw.choice(_FAMILIES)} {number}"),
                "search_name": search_name(name),
                "birth_date": date(1970, 1, 1),
                "accession_number": f"A{number:07}",
                "description": "Phantom",
                "started": datetime.fromtimestamp(at),
                "modalities": "MR RTSTRUCT",
                "first_received_at": at,
                "last_received_at": at,
                "pushed": True,
            }
        )
        ended = state in ("done", "declined", "failed")
        tables[JobRow].append(
            {
                "id": number,
                "study_id": number,
                "pipeline": draw.choice(PIPELINES),
                "key": f"{draw.getrandbits(256):064x}",
                "revision": 1,
                "asked": True,
                "state": state,
                "reason": "" if state in ("done", "queued") else "The study has no fitting series.",
                "choices": [_CHOICE] * 6,
                "release": "released" if state == "done" else None,
                "created_at": at,
                "queued_at": at,
                "finished_at": at + min(draw.lognormvariate(1, 0.4), 50) if ended else None,
            }
        )
        for result, kind in enumerate(("sr", "seg") if state == "done" else (), 2 * number):
            uids = dict.fromkeys(("sop_class_uid", "series_uid", "sop_uid"), f"2.25.8.{result}")
            tables[ResultRow].append(
                uids | {"id": result, "job_id": number, "kind": kind, "path": "none"}
            )
            sent = dict.fromkeys(("due_at", "created_at", "delivered_at"), at)
            where = {"destination": "pacs", "state": "delivered", "attempts": 1}
            tables[DeliveryRow].append(sent | where | {"result_id": result})
            tables[EventRow].append({"at": at, "study_id": number, "action": "delivered"})
    with ledger.write() as tx:
        for table, rows in tables.items():
            if rows:
                tx.execute(insert(table.__table__), rows)
            if rows and ledger.engine.dialect.name == "postgresql":
                name = table.__tablename__
                tx.execute(text(f"SELECT setval('{name}_id_seq', (SELECT max(id) FROM {name}))"))


_CHOICE = {"series_uid": "2.25.9", "description": "T1", "chosen": False, "reason": "It is thicker."}
