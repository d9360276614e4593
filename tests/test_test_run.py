"""What keeps `make test` short. Losing any of it would fail nothing else."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def output(*words, **variables):
    return subprocess.check_output(words, cwd=ROOT, env=os.environ | variables, text=True)


def test_make_lets_python_keep_its_bytecode():
    probe = "probe: ; @echo $${PYTHONDONTWRITEBYTECODE-unset}"
    assert output("make", "-s", "--eval", probe, "probe", PYTHONDONTWRITEBYTECODE="1") == "unset\n"
