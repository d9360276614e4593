"""The manual's trainable pipeline, copied out of it and used outside the clone as it says."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from testbed.cli import coread

MANUAL = (Path(__file__).resolve().parents[1] / "docs" / "pipelines.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]


@pytest.fixture
def outside(tmp_path):
    """The options of `subprocess.run` for a folder that has the example installed."""
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    ((group, entries),) = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    info = tmp_path / "density-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: density\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\ndensity = {entries['density']}\n")
    own = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    return {"cwd": tmp_path, "env": os.environ | own}


def test_its_commands_train_a_model_that_then_scores_a_new_phantom(outside, tmp_path):
    for line in block("sh").splitlines():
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
