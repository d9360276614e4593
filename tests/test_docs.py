"""What the docs point at exists."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "NOTICE", *ROOT.glob("docs/*.md")]
PACKAGES = "node|pipelines|benchmarks|recipes|testbed|tests|validation"
PATH = re.compile(rf"(?<![\w/.-])(?:{PACKAGES}|deploy|docs|scripts)/[\w/.@-]*[\w/]")
# Not `[pipelines.alt]`, a table of the configuration, nor a page such as `pipelines.md`.
DOTTED = re.compile(rf"(?<![\w/.\[-])(?:{PACKAGES})(?!\.md)(?:\.\w+)+")
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")


def is_defined(dotted):
    """A module, or a name in one. Nothing is imported, since some modules need extras."""
    path = ROOT
    for part in dotted.split("."):
        if (path / part).is_dir():
            path /= part
        elif (path / f"{part}.py").is_file():
            path /= f"{part}.py"
        else:
            sources = path.glob("__init__.py*") if path.is_dir() else [path]
            return any(part in names_in(source) for source in sources)
    return True


def names_in(source):
    nodes = ast.walk(ast.parse(source.read_text()))
    return {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def missing_from(page):
    text = page.read_text()
    missing = [path for path in PATH.findall(text) if not (ROOT / path).exists()]
    missing += [name for name in DOTTED.findall(text) if not is_defined(name)]
    for name, anchor in LINK.findall(text):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            missing.append(f"{name}#{anchor}")
    return missing


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_paths_modules_and_links_exist(page):
    assert not missing_from(page)


def test_what_has_gone_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Here\n`node/cli`, `node/gone.py`, `node.errors`, `node.gone`, `pipelines.contract.Gone`,"
        " `pipelines.contract.Request`, [a](#here), [b](#gone) and [c](gone.md)."
    )
    gone = ["node/gone.py", "node.gone", "pipelines.contract.Gone", "#gone", "gone.md#"]
    assert missing_from(page) == gone
