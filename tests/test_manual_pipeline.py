"""The example pipeline, copied out of the clone and used as the manual says."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from testbed.cli import coread

ROOT = Path(__file__).resolve().parents[1]
MANUAL = (ROOT / "docs" / "pipelines.md").read_text()


@pytest.fixture
def outside(tmp_path):
    """The options of `subprocess.run` for a folder that has the example installed."""
    shutil.copytree(ROOT / "examples" / "density", tmp_path, dirs_exist_ok=True)
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    info = tmp_path / "density-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: density\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\ndensity = {entries['density']}\n")
    own = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    return {"cwd": tmp_path, "env": os.environ | own}


def test_its_commands_train_a_model_that_then_scores_a_new_phantom(outside, tmp_path):
    for line in re.search(r"```sh\n(.*?)```", MANUAL, re.S)[1].splitlines():
        coread(*shlex.split(line)[1:], **outside)
    metrics = json.loads((tmp_path / "evaluation" / "metrics.json").read_text())
    assert metrics["auc"] > 0.9 and metrics["class_counts"] == {"solid": 12, "cyst": 12}
    (entry,) = json.loads((tmp_path / "results" / "findings.json").read_text())
    assert (entry["model"]["name"], entry["model"]["provenance"]) == ("density-site", "phantom")
    assert entry["regions"][0]["probabilities"]["solid"] > 0.5
    assert len(entry["files"]) == 3


def test_it_passes_the_shipped_suite(outside):
    command = [sys.executable, "-m", "pytest", "-q", "test_density.py"]
    done = subprocess.run(command, capture_output=True, text=True, **outside)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
