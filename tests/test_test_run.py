"""What keeps `make test` short. Losing any of it would fail nothing else."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from tests.conftest import SLOW_FILES

ROOT = Path(__file__).resolve().parents[1]


def output(*words, **variables):
    return subprocess.check_output(words, cwd=ROOT, env=os.environ | variables, text=True)


def test_make_lets_python_keep_its_bytecode():
    probe = "probe: ; @echo $${PYTHONDONTWRITEBYTECODE-unset}"
    assert output("make", "-s", "--eval", probe, "probe", PYTHONDONTWRITEBYTECODE="1") == "unset\n"


def test_linear_algebra_has_one_thread():
    np.linalg.inv(np.eye(2))
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    assert {pool["num_threads"] for pool in pools} == {1}


def test_a_slow_file_is_handed_out_before_one_with_more_tests():
    quick, slow = "tests/test_config.py", "tests/test_install.py"
    planning = ("--setup-plan", "-v", "--numprocesses", "1", "--dist", "loadfile")
    plan = output(sys.executable, "-m", "pytest", *planning, quick, slow)
    assert list(dict.fromkeys(re.findall(r"(tests/\w+\.py)::", plan))) == [slow, quick]
    assert [name for name in SLOW_FILES if not (ROOT / name).exists()] == []
