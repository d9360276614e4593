"""What we use of pynetdicom beyond its documented interface. Check each name on upgrading it."""

import ast
import re
from pathlib import Path

import pynetdicom

import node

NODE = Path(node.__file__).parent
FENCED = NODE / "net/dimse"
PRIVATE_NAMES = {
    "_abort_blocking",
    "_accepted_cx",
    "_config",
    "_decode_pdu",
    "_dul_ready",
    "_is_paused",
    "_kill_thread",
    "_process_recv_primitive",
    "_recv_pdu",
    "_serve_request",
    "_started_dul",
}
LOWER_LAYERS = {"acse", "dimse", "dul"}


def names_in(path):
    """The attributes, methods and imported names of a module."""
    fields = {ast.Attribute: "attr", ast.FunctionDef: "name", ast.alias: "name"}
    nodes = ast.walk(ast.parse(path.read_text()))
    return {getattr(one, fields[type(one)]) for one in nodes if type(one) in fields}


def test_the_private_names_in_use_are_listed_and_still_exist():
    theirs = "".join(path.read_text() for path in Path(pynetdicom.__file__).parent.glob("*.py"))
    private = set(re.findall(r"(?:self\.|def |import )(_[a-z]\w*)", theirs))
    assert set().union(*map(names_in, FENCED.glob("*.py"))) & private == PRIVATE_NAMES


def test_nothing_outside_the_fence_reaches_below_an_association():
    outside = (path for path in NODE.rglob("*.py") if path.parent != FENCED)
    used = {path: names_in(path) & (PRIVATE_NAMES | LOWER_LAYERS) for path in outside}
    assert {path: names for path, names in used.items() if names} == {}
