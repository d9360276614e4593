"""Only the ledger writes the ledger, and only the monitor speaks HTTP to people."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import node
from node.ledger.schema import copies, deliveries, jobs, monitor, operations, studies  # noqa: F401
from node.ledger.schema.base import Base

NODE = Path(node.__file__).parent
ROWS = {mapper.class_.__name__ for mapper in Base.registry.mappers}
COLUMNS = {name for mapper in Base.registry.mappers for name in mapper.attrs.keys()}  # noqa: SIM118
STATEMENTS = {"insert", "update", "delete", "text"}
SESSION_WRITES = {"add", "add_all", "merge", "delete", "flush"}
WEB = {"fastapi", "starlette", "uvicorn", "jinja2", "prometheus_client"}


def modules(*packages):
    for package in packages:
        for path in sorted((NODE / package).rglob("*.py")):
            yield path.relative_to(NODE), ast.parse(path.read_text())


OUTSIDE = [(path, tree) for path, tree in modules(".") if path.parts[0] != "ledger"]
FIELDS = {
    (one.name, field.target.id)
    for path, tree in OUTSIDE
    for one in tree.body
    if isinstance(one, ast.ClassDef) and path.parts[0] not in ("admin", "config", "monitor")
    for field in one.body
    if isinstance(field, ast.AnnAssign)
}


def imports(tree):
    for one in ast.walk(tree):
        if isinstance(one, ast.Import):
            yield from (alias.name for alias in one.names)
        elif isinstance(one, ast.ImportFrom):
            yield from (f"{one.module}.{alias.name}" for alias in one.names)


def is_write(one, columns):
    match one:
        case ast.ImportFrom(module=str(module)) if module.startswith("sqlalchemy"):
            return any(alias.name in STATEMENTS for alias in one.names)
        case ast.Call(func=ast.Name(id=name)):
            return name in ROWS
        case ast.Call(func=ast.Attribute(value=ast.Name(id="tx"), attr=name)):
            return name in SESSION_WRITES
        case ast.Call(func=ast.Attribute(attr="route_soon")):
            return True
        case ast.Attribute(ctx=ast.Store(), attr=name):
            return name in columns and ast.unparse(one.value) != "self"
    return False


def writes(tree):
    """Opening a transaction for the ledger's own functions, `tx.note` among them, is no write."""
    if not any(name.startswith(("node.ledger", "sqlalchemy")) for name in imports(tree)):
        return []
    # A dataclass that the module defines or imports may have a field that is named like a column.
    known = {name.rpartition(".")[2] for name in imports(tree)}
    known |= {one.name for one in tree.body if isinstance(one, ast.ClassDef)}
    own = {field for name, field in FIELDS if name in known}
    return [one for one in ast.walk(tree) if is_write(one, COLUMNS - own)]


def test_only_the_ledger_writes_the_ledger():
    found = [
        f"{path}:{one.lineno}: {ast.unparse(one)}" for path, tree in OUTSIDE for one in writes(tree)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "line",
    [
        "from sqlalchemy import select, update",
        "row = PauseRow(name='alt')",
        "tx.delete(row)",
        "study.route_at = None",
        "locked[1].attempts += 1",
        "job.state, why = answer",
        "study.route_soon(tx.now)",
    ],
)
def test_each_kind_of_write_is_seen(line):
    assert writes(ast.parse(f"from node.ledger.database import Ledger\n{line}"))


def test_the_monitor_holds_no_queries_and_imports_nothing_late():
    for path, tree in modules("monitor"):
        assert not [name for name in imports(tree) if name.startswith("sqlalchemy")], path
        anywhere = {one for one in ast.walk(tree) if isinstance(one, ast.Import | ast.ImportFrom)}
        assert anywhere <= set(tree.body), path


def test_administration_and_its_commands_load_nothing_of_the_web():
    names = [
        ".".join(("node", *path.with_suffix("").parts)) for path, _ in modules("admin", "models")
    ]
    for command in ("status", "doctor", "users"):
        (path,) = (NODE / "cli").rglob(f"{command}.py")
        names.append(".".join(path.relative_to(NODE.parent).with_suffix("").parts))
        names += (name.rpartition(".")[0] or name for name in imports(ast.parse(path.read_text())))
    script = f"import sys, {', '.join(names)}; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "node.admin.checks" in loaded
    assert not loaded & {*WEB, "node.monitor"}
