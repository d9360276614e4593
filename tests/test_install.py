"""Plain pip, outside the checkout, with only the declared dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.identity import VERSION
from pipelines.registry import pipeline_names

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.timeout(800)
def test_a_wheel_and_a_git_url_install_and_run_the_demo(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*words):
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip, coread = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/coread"
    run(sys.executable, "-m", "venv", "venv")
    run(pip, "wheel", "--no-deps", ROOT)
    wheel = tmp_path / f"coread-{VERSION}-py3-none-any.whl"
    run(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    run(tmp_path / "venv/bin/python", "-c", "import coread; coread.analyze, coread.features")
    assert next((tmp_path / "venv").glob("lib/*/site-packages/coread/py.typed"))
    printed = run(coread, "demo", "--out", "demo")
    for name in pipeline_names():
        assert f"{name} (phantom): " in printed
        assert (tmp_path / "demo" / f"{name}-1.png").stat().st_size > 10_000

    run(pip, "install", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}")
    analysed = run(coread, "analyze", "demo/phantoms/skin", "--pipeline", "skin", "--out", "out")
    assert analysed.startswith("skin: done")
