"""What keeps `make test` short. Losing any of it would fail nothing else."""

import os
import subprocess
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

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
